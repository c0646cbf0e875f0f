"""Holding what a cluster's node really has against the cluster's `hardware`."""

from __future__ import annotations

import re

from gusset.devices import placement
from gusset.errors import GussetError
from gusset.model.hardware import Device, Inventory, Need
from gusset.model.workloads.workload import Cluster, SlurmCluster
from gusset.vendors.registry import KINDS

_MOST_SPARE_MEMORY = 1.15  # An "80GB" card has 85 or 86.


def suitable_devices(cluster: Cluster, need: Need, count: int, found: Inventory) -> list[Device]:
    """Choose a node's devices, or raise if results from them would be cached under a wrong name."""
    if not need.devices:
        return []
    placed = placement.on_a_node(need, found, cluster)
    if placed.shortfall:
        raise GussetError(f"A test {placed.shortfall}. Check how the cluster gives out devices.")
    if placed.problem:
        raise GussetError(placed.problem.removeprefix(f"{cluster.address}: "))
    devices = placement.candidates(need, found)
    has = f"A node has {len(devices)} x {placement.describe(devices[0])}"
    if len(devices) < count:
        raise GussetError(f"{has}, but {count} were asked for. Check the cluster's `test_devices`.")
    if missing := contradiction(cluster.hardware, devices[0]):
        field = "sbatch_args" if isinstance(cluster, SlurmCluster) else "node_selector"
        raise GussetError(
            f"{has} with driver {devices[0].driver or 'unknown'}, but {cluster.address} declares "
            f'hardware="{cluster.hardware}", under which passes are cached. Put "{missing}" in '
            f"that name, or keep tests off such nodes with `{field}`."
        )
    return devices[:count]


def contradiction(name: str, device: Device) -> str | None:
    """Give the words that a name lacks. It must have the model, and may have a memory or driver."""
    words = re.findall(r"[^\W_]+", device.model)
    model = next((word for word in words if re.search(r"\d", word)), words[-1])
    for word in (model, "MIG") if device.partition else (model,):
        if not re.search(rf"(?i)(?<![a-wyz0-9]){word}(?![a-z0-9])", name):  # As in "8xH100".
            return word
    sizes = [int(size) for size in re.findall(r"(?i)(\d+) ?Gi?B\b", name)]
    fits = (
        size <= device.memory_gb < size * _MOST_SPARE_MEMORY or f"{size}GB" in words
        for size in sizes
    )
    if (sizes or not KINDS[device.kind].marks_partitions) and device.memory_gb and not any(fits):
        return f"{int(device.memory_gb * 1e9 / 2**30 + 0.5)}GB"
    drivers = re.findall(r"(?i)driver[ -]?(\d+(?:\.\d+)*)", name)
    if drivers and not any(f"{device.driver}.".startswith(f"{driver}.") for driver in drivers):
        return f"driver {device.driver.partition('.')[0]}"
    return None
