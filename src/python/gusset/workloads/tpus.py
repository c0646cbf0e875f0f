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
    """By its size or its topology. `hosts` is for 2x4, which also exists on one larger host."""
    known = {
        f"{family}-{per_chip * _chips(topology)}": (label, topology, devices)
        for family, (label, per_chip, devices, topologies) in _FAMILIES.items()
        for topology in topologies
    }
    family, _, size = name.partition("-")
    if _exists(family, size):
        known[name] = (_FAMILIES[family][0], size, _FAMILIES[family][2])
    if name not in known:
        family = re.sub(r"^v5e$", "v5litepod", family)
        related = [each for each in known if each.startswith(f"{family}-")]
        options = choices(name, related) if related else f"Families: {', '.join(_FAMILIES)}."
        other = f" Or give a topology, as in {family}-4x4x12." if _is_cubic(family) else ""
        raise GussetError(f"{name!r} is no TPU type. {options}{other}")
    label, topology, devices = known[name]
    chips = _chips(topology)
    usual = max(chips // _CHIPS_PER_HOST, 1)
    hosts = hosts or usual
    if hosts != usual and (topology, hosts) != ("2x4", 1):
        raise GussetError(
            f"the {chips} chips of {name} are on {usual} hosts, not {hosts}. Remove `tpu_hosts`."
        )
    return Slice(name, label, topology, hosts, chips // hosts, devices)


def _is_cubic(family: str) -> bool:
    return family in _FAMILIES and _FAMILIES[family][3] is _CUBIC


def _exists(family: str, topology: str) -> bool:
    """Large slices are put together from cubes of 4x4x4."""
    if _is_cubic(family) and re.fullmatch(r"([1-9][0-9]{0,2}x){2}[1-9][0-9]{0,2}", topology):
        return topology in _CUBIC or all(int(side) % 4 == 0 for side in topology.split("x"))
    return family in _FAMILIES and topology in _FAMILIES[family][3]


def _chips(topology: str) -> int:
    return math.prod(map(int, topology.split("x")))
