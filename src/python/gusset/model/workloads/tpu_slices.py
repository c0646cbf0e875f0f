"""TPU types, as GKE schedules them."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from gusset.errors import GussetError, choices

_CHIPS_PER_HOST = 4
_FLAT = ("1x1", "2x2", "2x4", "4x4", "4x8", "8x8", "8x16", "16x16")
_CUBIC = (
    *("2x2x1", "2x2x2", "2x2x4", "2x4x4", "4x4x4", "4x4x8"),
    *("4x8x8", "8x8x8", "8x8x16", "8x16x16", "16x16x16"),
)


class _Family(NamedTuple):
    label: str  # GKE's.
    units_per_chip: int  # What a chip counts for in the type's name.
    devices_per_chip: int  # As JAX counts them.
    topologies: tuple[str, ...]


_FAMILIES = {
    "v4": _Family("tpu-v4-podslice", 2, 1, _CUBIC),
    "v5p": _Family("tpu-v5p-slice", 2, 1, _CUBIC),
    "v5litepod": _Family("tpu-v5-lite-podslice", 1, 1, _FLAT),
    "v6e": _Family("tpu-v6e-slice", 1, 1, _FLAT),
    "tpu7x": _Family("tpu7x", 2, 2, _CUBIC),
}


@dataclass(frozen=True)
class TpuSlice:
    name: str
    label: str
    topology: str
    hosts: int
    chips_per_host: int
    devices_per_chip: int


def slice_of(name: str, hosts: int = 0) -> TpuSlice:
    """Find a TPU type by size or topology. `hosts` is for 2x4, which can be on one large host."""
    prefix, _, size = name.partition("-")
    prefix = "v5litepod" if prefix == "v5e" else prefix  # Only to suggest the right name.
    if not (family := _FAMILIES.get(prefix)):
        raise GussetError(f"{name!r} is no TPU type. Families: {', '.join(_FAMILIES)}.")
    known = {f"{prefix}-{family.units_per_chip * _chips(each)}": each for each in family.topologies}
    is_cubic = family.topologies is _CUBIC
    if name.startswith(prefix) and (size in family.topologies or (is_cubic and _is_of_cubes(size))):
        known[name] = size
    if name not in known:
        other = f" Or give a topology, as in {prefix}-4x4x12." if is_cubic else ""
        raise GussetError(f"{name!r} is no TPU type. {choices(name, known)}{other}")
    topology = known[name]
    chips = _chips(topology)
    usual = max(chips // _CHIPS_PER_HOST, 1)
    hosts = hosts or usual
    if hosts != usual and (topology, hosts) != ("2x4", 1):
        raise GussetError(
            f"the {chips} chips of {name} are on {usual} hosts, not {hosts}. Remove `tpu_hosts`."
        )
    return TpuSlice(name, family.label, topology, hosts, chips // hosts, family.devices_per_chip)


def _is_of_cubes(topology: str) -> bool:
    """Check the topology of a large slice, which is put together from cubes of 4x4x4."""
    has_three_sides = re.fullmatch(r"([1-9][0-9]{0,2}x){2}[1-9][0-9]{0,2}", topology)
    return bool(has_three_sides) and all(int(side) % 4 == 0 for side in topology.split("x"))


def _chips(topology: str) -> int:
    return math.prod(map(int, topology.split("x")))
