"""Trains the decoder with DeepSpeed's ZeRO-2. Rank 0 logs each step as JSON.

Run it as `torchrun --nproc-per-node=N -m torch_models.train_zero`.
"""

from __future__ import annotations

from itertools import islice

import deepspeed
import torch
from torch import distributed

from torch_models.decoder import Decoder, batches
from torch_models.train import LEARNING_RATE, parse_arguments, timed


def main() -> None:
    arguments = parse_arguments(__doc__)
    torch.manual_seed(arguments.seed)
    model = Decoder()
    engine, *_ = deepspeed.initialize(
        model=model,
        optimizer=torch.optim.AdamW(model.parameters(), LEARNING_RATE),
        config={
            "train_micro_batch_size_per_gpu": arguments.batch_per_device,
            "gradient_clipping": 0,
            # The default buckets take gigabytes, whatever the size of the model.
            "zero_optimization": {"stage": 2, "reduce_bucket_size": 1_000_000},
        },
    )
    rank, ranks = distributed.get_rank(), distributed.get_world_size()

    def update(batch: torch.Tensor) -> torch.Tensor:
        loss = engine(batch.chunk(ranks)[rank].to(engine.device))
        engine.backward(loss)
        engine.step()
        mean: torch.Tensor = loss.detach() / ranks
        distributed.all_reduce(mean)
        return mean

    data = batches(arguments.batch_per_device * ranks, arguments.seed)
    for step in timed(update, islice(data, arguments.steps)):
        if rank == 0:
            step.log()
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
