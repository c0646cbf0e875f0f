"""Checks and times four collectives over all devices, and logs bus bandwidth in GB/s as JSON.

Run it as `python -m models.collectives`.
"""

from __future__ import annotations

import argparse
import json
import time
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, PartitionSpec

from models import cluster

AXIS = "devices"


@dataclass(frozen=True)
class Collective:
    run: Callable[[jax.Array], jax.Array]
    # What device `i` must end with, given what any device starts with.
    expected: Callable[[int, Callable[[int], np.ndarray]], np.ndarray]
    # Bytes over the busiest link for each byte of the larger buffer, as nccl-tests counts them.
    bus_factor: float


def collectives(n: int) -> dict[str, Collective]:
    def broadcast(x: jax.Array) -> jax.Array:
        """The devices that have the data double in each round."""
        for have in (2**round_ for round_ in range((n - 1).bit_length())):
            received = lax.ppermute(x, AXIS, [(i, i + have) for i in range(min(have, n - have))])
            x = jnp.where(lax.axis_index(AXIS) < have, x, received)
        return x

    def total(start: Callable[[int], np.ndarray]) -> np.ndarray:
        return np.asarray(sum(map(start, range(n))))

    return {
        "all_reduce": Collective(
            lambda x: lax.psum(x, AXIS), lambda _, start: total(start), 2 * (n - 1) / n
        ),
        "all_gather": Collective(
            lambda x: lax.all_gather(x[: len(x) // n], AXIS, tiled=True),
            lambda _, start: np.concatenate([np.split(start(i), n)[0] for i in range(n)]),
            (n - 1) / n,
        ),
        "reduce_scatter": Collective(
            lambda x: lax.psum_scatter(x, AXIS, tiled=True),
            lambda i, start: np.split(total(start), n)[i],
            (n - 1) / n,
        ),
        "broadcast": Collective(broadcast, lambda _, start: start(0), 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=1, help="on each device")
    parser.add_argument("--steps", type=int, default=10)
    arguments = parser.parse_args()
    cluster.join()
    devices = jax.devices()
    n, mesh, split = len(devices), Mesh(devices, (AXIS,)), PartitionSpec(AXIS)
    length = n * max(int(arguments.megabytes * 1e6 / 4 / n), 1)

    def start(device: int) -> np.ndarray:
        """Small whole numbers, whose sums are exact."""
        return (np.arange(length) % 251 + device).astype(np.float32)

    sharding = jax.NamedSharding(mesh, split)
    local = [jax.device_put(start(devices.index(each)), each) for each in jax.local_devices()]
    data = jax.make_array_from_single_device_arrays((n * length,), sharding, local)
    compiled = {}
    for name, collective in collectives(n).items():
        run = jax.jit(
            jax.shard_map(
                collective.run, mesh=mesh, in_specs=split, out_specs=split, check_vma=False
            )
        )
        for shard in run(data).addressable_shards:
            expected = collective.expected(devices.index(shard.device), start)
            np.testing.assert_array_equal(shard.data, expected, err_msg=name)
        print(f"{name} is correct on {n} devices", flush=True)
        compiled[name] = (run, collective.bus_factor)

    for step in range(1, arguments.steps + 1):
        bandwidths = {}
        for name, (run, factor) in compiled.items():
            started = time.perf_counter()
            run(data).block_until_ready()
            bandwidths[name] = factor * 4 * length / (time.perf_counter() - started) / 1e9
        print(json.dumps({"step": step, **bandwidths}), flush=True)


if __name__ == "__main__":
    main()
