"""Trains the decoder on synthetic data, sharded over all devices, and logs each step as JSON.

Run it as `python -m models.train`.
"""

from __future__ import annotations

import argparse
import json
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from models import cluster
from models.llama import Config, Llama

PROFILED_STEP = 3


@dataclass(frozen=True)
class Step:
    step: int
    loss: float
    step_time: float  # In seconds. The first step includes compilation.
    tokens_per_second: float


def batches(size: int, length: int, vocabulary: int, seed: int) -> Iterator[np.ndarray]:
    """Walks through one random permutation, so that each token follows from the one before."""
    random = np.random.default_rng(seed)
    successor = random.permutation(vocabulary)
    while True:
        columns = [random.integers(vocabulary, size=size)]
        for _ in range(length):
            columns.append(successor[columns[-1]])
        yield np.stack(columns, axis=1).astype(np.int32)


def sharded(mesh: Mesh, array: jax.ShapeDtypeStruct) -> NamedSharding:
    """Split a matrix's rows over `fsdp` and its columns over `tensor`, where they divide."""
    axes = zip(("fsdp", "tensor"), array.shape) if array.ndim == 2 else ()
    names = (
        axis if axis in mesh.shape and size % mesh.shape[axis] == 0 else None for axis, size in axes
    )
    return NamedSharding(mesh, PartitionSpec(*names))


class Trainer:
    def __init__(self, config: Config, mesh: Mesh, *, seed: int = 0) -> None:
        self._model = Llama(config)
        self._optimizer = optax.adamw(3e-3)
        self._rows = NamedSharding(
            mesh, PartitionSpec(tuple(a for a in mesh.axis_names if a != "tensor"))
        )
        key = jax.random.key(seed)
        shardings = jax.tree.map(partial(sharded, mesh), jax.eval_shape(self._start, key))
        self.state = jax.jit(self._start, out_shardings=shardings)(key)
        outputs = (shardings, NamedSharding(mesh, PartitionSpec()))
        self._step = jax.jit(self._update, out_shardings=outputs, donate_argnums=0)

    def train(self, data: Iterator[np.ndarray], steps: int) -> Iterator[Step]:
        for number, batch in zip(range(1, steps + 1), data):
            started = time.perf_counter()
            rows = jax.make_array_from_callback(batch.shape, self._rows, batch.__getitem__)
            self.state, loss = self._step(self.state, rows)
            value = float(loss)  # Waits for the device.
            elapsed = time.perf_counter() - started
            yield Step(number, value, elapsed, batch[:, 1:].size / elapsed)

    def _start(self, key: jax.Array) -> Any:
        parameters = self._model.init(key, np.zeros((1, 1), np.int32))
        return parameters, self._optimizer.init(parameters)

    def _loss(self, parameters: Any, batch: jax.Array) -> Any:
        logits = self._model.apply(parameters, batch[:, :-1])
        return optax.softmax_cross_entropy_with_integer_labels(logits, batch[:, 1:]).mean()

    def _update(self, state: Any, batch: jax.Array) -> Any:
        parameters, moments = state
        loss, gradients = jax.value_and_grad(self._loss)(parameters, batch)
        updates, moments = self._optimizer.update(gradients, moments, parameters)
        return (optax.apply_updates(parameters, updates), moments), loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--batch-per-device", type=int, default=8)
    parser.add_argument("--sequence-length", type=int, default=32)
    parser.add_argument("--layers", type=int, default=Config.layers)
    parser.add_argument("--width", type=int, default=Config.width)
    parser.add_argument("--seed", type=int, default=0)
    degrees = "the degrees of data, FSDP and tensor parallelism"
    parser.add_argument("--ici", type=int, nargs=3, help=f"{degrees} within a node (FSDP alone)")
    parser.add_argument("--dcn", type=int, nargs=3, default=[1, 1, 1], help=f"{degrees} across")
    parser.add_argument("--profile", metavar="DIRECTORY", help="where rank 0 profiles one step to")
    arguments = parser.parse_args()
    if arguments.width % (2 * Config.heads):
        parser.error(f"--width must be a multiple of {2 * Config.heads}")

    cluster.join()
    config = Config(width=arguments.width, layers=arguments.layers)
    mesh = cluster.mesh(arguments.ici or [1, jax.device_count(), 1], arguments.dcn)
    size = arguments.batch_per_device * mesh.size
    data = batches(size, arguments.sequence_length, config.vocabulary, arguments.seed)
    steps = Trainer(config, mesh, seed=arguments.seed).train(data, arguments.steps)
    for number in range(1, arguments.steps + 1):
        profiled = arguments.profile and number == PROFILED_STEP and jax.process_index() == 0
        with jax.profiler.trace(arguments.profile) if profiled else nullcontext():
            step = next(steps)
        print(json.dumps({**asdict(step), "backend": jax.default_backend()}), flush=True)


if __name__ == "__main__":
    main()
