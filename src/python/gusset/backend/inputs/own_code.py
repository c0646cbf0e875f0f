"""First-party code with its data, as it lies in the repository for tests."""

import glob
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from pants.base.build_root import BuildRoot
from pants.engine.fs import EMPTY_DIGEST, Digest
from pants.engine.rules import rule
from pants.engine.target import Target

from gusset.backend import engine
from gusset.backend.inputs.data_files import DataAt, DataRequest, data_at, read_files
from gusset.backend.inputs.generated_files import with_generated_files
from gusset.backend.inputs.inference import uses_of
from gusset.backend.inputs.project_builds import BuiltProject
from gusset.backend.notices import post
from gusset.backend.versions import Get, MultiGet
from gusset.files import size_text
from gusset.inference.data import Anchor
from gusset.inference.paths import parent
from gusset.model import limits

_TOO_LARGE = (
    "Left out of tests, as data above Gusset's limits "
    f"({size_text(limits.DATA_FILE.value)} a file; {size_text(limits.DATA_IN_A_DIRECTORY.value)} "
    f"or {limits.DATA_FILES_IN_A_DIRECTORY.value:,} files a directory). To have it, put a files() "
    "or resources() target in `dependencies`. To do without, match it in `exclude_data`:"
)
_SHOWN = 10


@dataclass(frozen=True)
class DataDigest:
    digest: Digest


@dataclass(frozen=True)
class OwnCode:
    digest: Digest = EMPTY_DIGEST
    source_roots: tuple[str, ...] = ()
    sources: frozenset[str] = frozenset()  # The files that targets own, from the build root.
    data: tuple[str, ...] = ()  # The others.
    left_out: tuple[str, ...] = ()  # For their size, or by `exclude_data`.


@rule
async def read_data(data: DataAt, root: BuildRoot) -> DataDigest:
    markers = await engine.globbed(map(glob.escape, data.markers))
    return DataDigest(await engine.merged(markers, await read_files(root.path, data.files)))


async def _data(
    anchors: Iterable[Anchor], excluded: tuple[str, ...], declared: frozenset[str]
) -> tuple[Digest, set[str], list[str]]:
    """Gather data files. Returns their digest, their paths, and the paths that were left out."""
    found = await data_at(DataRequest(anchor, excluded) for anchor in sorted(anchors))
    paths = {file.path for each in found for file in each.files}
    by_directory: dict[str, list[str]] = {}
    for path in sorted({path for each in found for path in each.too_large} - paths - declared):
        by_directory.setdefault(parent(path), []).append(path)
    for left_out in by_directory.values():
        more = f" and {len(left_out) - _SHOWN:,} more beside them" if left_out[_SHOWN:] else ""
        await post(_TOO_LARGE, f"- {', '.join(left_out[:_SHOWN])}{more}")
    absent = [path for each in found for path in (*each.too_large, *each.excluded)]
    read = await MultiGet(Get(DataDigest, DataAt, each) for each in found)
    return await engine.merged(*(each.digest for each in read)), paths - declared, absent


async def for_tests(closure: Sequence[Target], excluded: tuple[str, ...] = ()) -> OwnCode:
    sources = await engine.python_sources(closure)
    snapshot = sources.source_files.snapshot
    declared = frozenset(snapshot.files)
    uses = await uses_of(closure)
    if not (anchors := {anchor for each in uses.values() for anchor in each.anchors}):
        return OwnCode(snapshot.digest, sources.source_roots, declared)
    data, paths, left_out = await _data(anchors, excluded, declared)
    digest = await engine.merged(snapshot.digest, data)
    return OwnCode(digest, sources.source_roots, declared, tuple(sorted(paths)), tuple(left_out))


def source_roots(of_code: Iterable[str], projects: Iterable[BuiltProject]) -> tuple[str, ...]:
    """Add the roots of projects' modules, since code may import only the generated ones."""
    return tuple(sorted(set(of_code).union(*(each.source_roots for each in projects))))


async def with_builds(code: OwnCode, projects: Collection[BuiltProject]) -> OwnCode:
    digest = await with_generated_files(code.digest, projects)
    return replace(code, digest=digest, source_roots=source_roots(code.source_roots, projects))
