"""Degrees of parallelism, and how they divide between fast and slow links."""

from __future__ import annotations

import math
from collections.abc import Mapping

from gusset.errors import GussetError, choices

# In the order in which they take the fast links.
AXES = ("tensor", "fsdp", "data", "pipeline")
_INFERRED = -1


def split(declared: Mapping[str, int], islands: int, per_island: int) -> dict[str, int]:
    """Each axis's degree, also as `ici_AXIS` within a node or TPU slice and `dcn_AXIS` across.

    An axis set to -1 is inferred; otherwise the first of data, fsdp and tensor that is left out.
    """
    for axis, degree in declared.items():
        if axis not in AXES:
            raise GussetError(f"{axis!r} is no axis. {choices(axis, AXES)}")
        if type(degree) is not int or (degree < 1 and degree != _INFERRED):
            raise GussetError(
                f"{axis} is {degree!r}. Give a whole number from 1, or -1 to infer it."
            )
    open_axes = [axis for axis, degree in declared.items() if degree == _INFERRED]
    if len(open_axes) > 1:
        raise GussetError(f"only one axis can be inferred. Give {' or '.join(open_axes)} a degree.")
    open_axes = open_axes or [a for a in ("data", "fsdp", "tensor") if a not in declared][:1]
    degrees = {axis: max(declared.get(axis, 1), 1) for axis in AXES}
    total, covered = islands * per_island, math.prod(degrees.values())
    if total % covered or (covered != total and not open_axes):
        product = " x ".join(f"{axis} {n}" for axis, n in declared.items() if n != _INFERRED)
        raise GussetError(
            f"{product} is {covered}, which does not {'divide' if open_axes else 'equal'} the "
            f"{total} devices ({islands} x {per_island}). Change a degree, or the devices."
        )
    degrees.update(dict.fromkeys(open_axes, total // covered))
    if per_island % degrees["tensor"]:
        raise GussetError(
            f"tensor parallelism must stay within a node or slice, but {degrees['tensor']} does "
            f"not divide the {per_island} devices of one. Lower it."
        )
    values, left = dict(degrees), per_island
    for axis in AXES:
        inside = math.gcd(degrees[axis], left)
        values.update({f"ici_{axis}": inside, f"dcn_{axis}": degrees[axis] // inside})
        left //= inside
    return values
