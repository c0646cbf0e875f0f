"""Trains the decoder on one device, and logs each step as JSON.

Run it as `python -m torch_models.train`. It uses XLA if the stack has torch_xla, else a GPU if
there is one, else the CPU.
"""

from __future__ import annotations

import argparse
import json
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from itertools import islice

import torch

from torch_models.decoder import LENGTH, Decoder, batches

try:
    import torch_xla
except ImportError:
    torch_xla = None

LEARNING_RATE = 3e-3


@dataclass(frozen=True)
class Step:
    step: int
    loss: float
    step_time: float  # In seconds.
    tokens_per_second: float
    backend: str

    def log(self) -> None:
        print(json.dumps(asdict(self)), flush=True)


def default_device() -> torch.device:
    if torch_xla:
        return torch.device(torch_xla.device())
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def timed(
    update: Callable[[torch.Tensor], torch.Tensor], data: Iterable[torch.Tensor]
) -> Iterator[Step]:
    for number, batch in enumerate(data, start=1):
        started = time.perf_counter()
        loss = update(batch)
        value = loss.item()  # Waits for the device.
        elapsed = time.perf_counter() - started
        yield Step(number, value, elapsed, len(batch) * LENGTH / elapsed, loss.device.type)


def train(device: torch.device, steps: int, batch_size: int = 8, seed: int = 0) -> Iterator[Step]:
    torch.manual_seed(seed)
    model = Decoder().to(device)
    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE)

    def update(batch: torch.Tensor) -> torch.Tensor:
        optimizer.zero_grad()
        loss: torch.Tensor = model(batch.to(device))
        torch.autograd.backward(loss)
        optimizer.step()
        if device.type == "xla":
            torch_xla.sync()
        return loss

    return timed(update, islice(batches(batch_size, seed), steps))


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--batch-per-device", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments(__doc__)
    for step in train(
        default_device(), arguments.steps, arguments.batch_per_device, arguments.seed
    ):
        step.log()


if __name__ == "__main__":
    main()
