"""The training loop that the PyTorch models share."""

from __future__ import annotations

import argparse
import json
import os
import time
from collections.abc import Callable

import torch
from torch import distributed


def parse_arguments(description: str | None, models: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("model", choices=models)
    parser.add_argument("--size", choices=["tiny", "full"], default="tiny")
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--batch-per-device", type=int, default=2)
    parser.add_argument("--learning-rate", type=float, default=1e-3)
    return parser.parse_args()


def join() -> torch.device:
    """Join the other ranks, one for each device, and return this one's."""
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    return device


def log_steps(update: Callable[[], torch.Tensor], steps: int) -> None:
    for step in range(1, steps + 1):
        started = time.perf_counter()
        loss = update().item()  # Waits for the device.
        record = {"step": step, "loss": loss, "step_time": time.perf_counter() - started}
        print(json.dumps(record), flush=True)
