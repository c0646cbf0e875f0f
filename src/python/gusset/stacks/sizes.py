"""The sizes of pinned files: from the store, or else from their index, without their bodies."""

from functools import partial

from gusset.errors import GussetError
from gusset.model.queries import Size, SizesRequest
from gusset.model.stacks.pins import Package
from gusset.store import parallel
from gusset.store.context import Context


def measure(context: Context, request: SizesRequest) -> tuple[Size, ...]:
    return tuple(parallel.each(partial(_size, context), request.packages))


def _size(context: Context, package: Package) -> Size:
    if package.source:
        return Size(problem=f"it is built from the source {package.source}")
    if context.store.holds("blobs", package.sha256):
        return Size(context.store.blob(package.sha256).stat().st_size)
    try:
        size = context.client.size(context.locate(package))
    except GussetError as error:
        return Size(problem=error.problem.cause)
    return Size(problem="its index does not say") if size is None else Size(size)
