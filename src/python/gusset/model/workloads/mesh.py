"""Degrees of parallelism, and how they divide between fast and slow links."""

import math
from collections.abc import Mapping

from gusset.errors import GussetError, choices

# In the order in which they take the fast links.
AXES = ("tensor", "fsdp", "data", "pipeline")
_INFERRED = -1


def split(declared: Mapping[str, int], islands: int, per_island: int) -> dict[str, int]:
    """Give each axis's degree, and split it into `ici_AXIS` in a node or slice and `dcn_AXIS`.

    An axis set to -1 is inferred; otherwise the first of data, fsdp and tensor that is left out.
    """
    for axis, degree in declared.items():
        if axis not in AXES:
            raise GussetError(f"{axis!r} is no axis. {choices(axis, AXES)}")
        if type(degree) is not int or (degree < 1 and degree != _INFERRED):
            raise GussetError(
                f"{axis} is {degree!r}. Give a whole number from 1, or -1 to infer it."
            )
    asked = [axis for axis, degree in declared.items() if degree == _INFERRED]
    if len(asked) > 1:
        raise GussetError(f"only one axis can be inferred. Give {' or '.join(asked)} a degree.")
    left_out = (axis for axis in ("data", "fsdp", "tensor") if axis not in declared)
    inferred = asked[0] if asked else next(left_out, None)
    degrees = {axis: max(declared.get(axis, 1), 1) for axis in AXES}
    total, covered = islands * per_island, math.prod(degrees.values())
    if total % covered or (covered != total and not inferred):
        product = " x ".join(f"{axis} {n}" for axis, n in declared.items() if n != _INFERRED)
        raise GussetError(
            f"{product} is {covered}, which does not {'divide' if inferred else 'equal'} the "
            f"{total} devices ({islands} x {per_island}). Change a degree, or the devices."
        )
    if inferred:
        degrees[inferred] = total // covered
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
