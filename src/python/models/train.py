"""Trains the decoder on synthetic data, sharded over all devices, and logs each step as JSON.

Run it as `python -m models.train`.
"""

from __future__ import annotations

import argparse
import json
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from models.llama import Config, Llama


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


def fully_sharded(mesh: Mesh, array: jax.ShapeDtypeStruct) -> NamedSharding:
    """Split a matrix's rows over the mesh where they divide, and replicate everything else."""
    divides = array.ndim == 2 and array.shape[0] % mesh.size == 0
    return NamedSharding(mesh, PartitionSpec("fsdp") if divides else PartitionSpec())


class Trainer:
    def __init__(self, config: Config, mesh: Mesh, *, seed: int = 0) -> None:
        self._model = Llama(config)
        self._optimizer = optax.adamw(3e-3)
        self._rows = NamedSharding(mesh, PartitionSpec("fsdp"))
        key = jax.random.key(seed)
        shardings = jax.tree.map(partial(fully_sharded, mesh), jax.eval_shape(self._start, key))
        self.state = jax.jit(self._start, out_shardings=shardings)(key)
        outputs = (shardings, NamedSharding(mesh, PartitionSpec()))
        self._step = jax.jit(self._update, out_shardings=outputs, donate_argnums=0)

    def train(self, data: Iterator[np.ndarray], steps: int) -> Iterator[Step]:
        for number, batch in zip(range(1, steps + 1), data):
            started = time.perf_counter()
            self.state, loss = self._step(self.state, jax.device_put(batch, self._rows))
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
    arguments = parser.parse_args()
    if arguments.width % (2 * Config.heads):
        parser.error(f"--width must be a multiple of {2 * Config.heads}")

    config = Config(width=arguments.width, layers=arguments.layers)
    mesh = Mesh(jax.devices(), ("fsdp",))
    size = arguments.batch_per_device * mesh.size
    data = batches(size, arguments.sequence_length, config.vocabulary, arguments.seed)
    for step in Trainer(config, mesh, seed=arguments.seed).train(data, arguments.steps):
        print(json.dumps({**asdict(step), "backend": jax.default_backend()}), flush=True)


if __name__ == "__main__":
    main()
