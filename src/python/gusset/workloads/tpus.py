"""TPU types, as GKE schedules them."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from gusset.errors import GussetError, choices

_CHIPS_PER_HOST = 4
_FLAT = ("1x1", "2x2", "2x4", "4x4", "4x8", "8x8", "8x16", "16x16")
_CUBIC = (
    *("2x2x1", "2x2x2", "2x2x4", "2x4x4", "4x4x4", "4x4x8"),
    *("4x8x8", "8x8x8", "8x8x16", "8x16x16", "16x16x16"),
)
# GKE's label, what a chip counts for in the type's name, JAX devices on a chip, and topologies.
_FAMILIES = {
    "v4": ("tpu-v4-podslice", 2, 1, _CUBIC),
    "v5p": ("tpu-v5p-slice", 2, 1, _CUBIC),
    "v5litepod": ("tpu-v5-lite-podslice", 1, 1, _FLAT),
    "v6e": ("tpu-v6e-slice", 1, 1, _FLAT),
    "tpu7x": ("tpu7x", 2, 2, _CUBIC),
}


@dataclass(frozen=True)
class Slice:
    name: str
    label: str
    topology: str
    hosts: int
    chips_per_host: int
    devices_per_chip: int


def slice_of(name: str, hosts: int = 0) -> Slice:
    """`hosts` is for the topologies that also exist on larger hosts, such as 2x4 on one."""
    known = {
        f"{family}-{per_chip * _chips(topology)}": (label, topology, devices)
        for family, (label, per_chip, devices, topologies) in _FAMILIES.items()
        for topology in topologies
    }
    if name not in known:
        family = re.sub(r"^v5e$", "v5litepod", name.partition("-")[0])
        related = [each for each in known if each.startswith(f"{family}-")]
        options = choices(name, related) if related else f"Families: {', '.join(_FAMILIES)}."
        raise GussetError(f"{name!r} is no TPU type. {options}")
    label, topology, devices = known[name]
    chips = _chips(topology)
    hosts = hosts or max(chips // _CHIPS_PER_HOST, 1)
    if chips % hosts or chips // hosts > 2 * _CHIPS_PER_HOST:
        raise GussetError(f"the {chips} chips of {name} cannot be on {hosts} hosts.")
    return Slice(name, label, topology, hosts, chips // hosts, devices)


def _chips(topology: str) -> int:
    return math.prod(map(int, topology.split("x")))
