"""Trains a language model with ZeRO-2 through Accelerate. Start a rank for each device."""

from __future__ import annotations

import torch
from accelerate import Accelerator, DeepSpeedPlugin

from library_models import language
from library_models.steps import join, log_steps, parse_arguments


def main() -> None:
    arguments = parse_arguments(__doc__, ["llama"])
    device = join()
    settings = {
        "train_micro_batch_size_per_gpu": arguments.batch_per_device,
        "bf16": {"enabled": arguments.size == "full"},
        "zero_optimization": {
            "stage": 2,
            "reduce_bucket_size": 10**6 if arguments.size == "tiny" else 10**8,
        },
    }
    accelerator = Accelerator(deepspeed_plugin=DeepSpeedPlugin(hf_ds_config=settings))
    torch.manual_seed(0)
    model = language.build(arguments.model, arguments.size)
    vocabulary = model.config.vocab_size
    engine, optimizer = accelerator.prepare(
        model, torch.optim.AdamW(model.parameters(), arguments.learning_rate)
    )
    print(f"ZeRO-{engine.zero_optimization_stage()} on {engine.world_size} ranks", flush=True)
    torch.manual_seed(engine.global_rank)
    shape = (arguments.batch_per_device, language.LENGTHS[arguments.size])
    batch = torch.randint(vocabulary, shape, device=device)

    def update() -> torch.Tensor:
        loss: torch.Tensor = engine(batch, labels=batch).loss
        accelerator.backward(loss)
        optimizer.step()
        return loss

    log_steps(update, arguments.steps)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
