"""Trains a language model on torch_xla, with its weights and its batch split over all devices."""

from __future__ import annotations

import numpy as np
import torch
import torch_xla
from torch_xla import runtime
from torch_xla.distributed import spmd

from library_models import language
from library_models.steps import log_steps, parse_arguments


def main() -> None:
    arguments = parse_arguments(__doc__, ["llama", "mixtral"])
    runtime.use_spmd()
    count = runtime.global_runtime_device_count()
    mesh = spmd.Mesh(np.arange(count), (count,), ("fsdp",))
    torch.manual_seed(0)
    # Shapes must not depend on which experts a batch chooses, or XLA compiles at every step.
    experts = {"experts_implementation": "batched_mm"} if arguments.model == "mixtral" else {}
    dtype = torch.float32 if arguments.size == "tiny" else torch.bfloat16
    model = language.build(arguments.model, arguments.size, dtype=dtype, **experts)
    shape = (arguments.batch_per_device * count, language.LENGTHS[arguments.size])
    batch = torch.randint(model.config.vocab_size, shape).to(torch_xla.device())
    model.to(torch_xla.device())
    for tensor in (batch, *model.parameters()):
        if tensor.ndim > 1:
            spmd.mark_sharding(tensor, mesh, (*[None] * (tensor.ndim - 2), "fsdp", None))
    optimizer = torch.optim.AdamW(model.parameters(), arguments.learning_rate, capturable=True)

    def update() -> torch.Tensor:
        optimizer.zero_grad()
        loss: torch.Tensor = model(batch, labels=batch).loss
        torch.autograd.backward(loss)
        optimizer.step()
        torch_xla.sync()
        return loss

    print(f"Training on {count} {runtime.device_type()} devices", flush=True)
    log_steps(update, arguments.steps)


if __name__ == "__main__":
    main()
