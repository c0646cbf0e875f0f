"""First-party code with its data: as it lies in the repository for tests, and as it is shipped."""

import glob
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pants.backend.python.target_types import PythonSourceField
from pants.base.build_root import BuildRoot
from pants.engine.fs import EMPTY_DIGEST, Digest, FileContent
from pants.engine.rules import rule
from pants.engine.target import Target

from gusset.backend import engine
from gusset.backend.data_files import DataAt, DataRequest, data_at
from gusset.backend.inference import uses_of
from gusset.backend.notices import post
from gusset.backend.project_builds import BuiltProject, built_for
from gusset.backend.targets.projects import PythonProject
from gusset.backend.versions import Get, MultiGet
from gusset.files import size_text
from gusset.inference.data import Anchor
from gusset.inference.paths import ancestors, is_within, parent
from gusset.model import limits

_TOO_LARGE = (
    "Left out of tests or packages, as data above Gusset's limits "
    f"({size_text(limits.DATA_FILE.value)} a file; {size_text(limits.DATA_IN_A_DIRECTORY.value)} "
    f"or {limits.DATA_FILES_IN_A_DIRECTORY.value:,} files a directory). To have it, put a files() "
    "or resources() target in `dependencies`. To do without, match it in `exclude_data`:"
)
_NOT_SHIPPED = (
    "Warning: the wheels of these projects have modules that an image or PEX file did not get. "
    "Run ./pants tailor ::, or name their directories in the project's `packages`:"
)
_NEEDLESS = re.compile(r".*/(tests?/.*|(__init__|conftest|tests|test_\w*|\w*_test)\.py)")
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
    globbed, read = list(map(glob.escape, data.markers)), []
    for file in data.files:
        if file.visible and not file.path.startswith("!"):
            globbed.append(glob.escape(file.path))
        else:
            path = Path(root.path, file.real)
            read.append(
                FileContent(file.path, path.read_bytes(), bool(path.stat().st_mode & 0o100))
            )
    return DataDigest(
        await engine.merged(await engine.globbed(globbed), await engine.written(read))
    )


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


async def _warn_of_missing_modules(project: BuiltProject, given: frozenset[str]) -> None:
    absent = (path for path in project.modules if path not in given)
    if missing := [path for path in absent if not _NEEDLESS.fullmatch(f"/{path}")]:
        more = f" and {len(missing) - 1:,} more" if missing[1:] else ""
        await post(_NOT_SHIPPED, f"- {project.project.address}: {missing[0]}{more}")


async def for_shipping(closure: Sequence[Target], excluded: tuple[str, ...]) -> OwnCode:
    """Gather code without its source roots, and only the data within its own packages."""
    sources = await engine.python_sources(closure)
    declared = frozenset(sources.source_files.snapshot.files)
    by_root: dict[str, set[Anchor]] = {}
    for target, uses in (await uses_of(closure)).items():
        above = ancestors(target[PythonSourceField].file_path)
        depth = next(
            (n for n, each in enumerate(above) if (each or ".") in sources.source_roots), 0
        )
        if depth:
            within = (each for each in uses.anchors if is_within(each.path, above[depth - 1]))
            by_root.setdefault(above[depth], set()).update(within)
    digests, shipped = [(await engine.without_source_roots(sources)).digest], set[str]()
    for project in await built_for(closure):
        digests.append(project.generated)
        if any(isinstance(t, PythonProject) and t.spec() == project.project for t in closure):
            await _warn_of_missing_modules(project, declared)
    for root, anchors in sorted(by_root.items()):
        data, paths, _ = await _data(anchors, excluded, declared)
        digests.append(await engine.unprefixed(data, root) if root else data)
        shipped |= paths
    return OwnCode(await engine.merged(*digests), (), declared, tuple(sorted(shipped)))


def data_lines(paths: Sequence[str], summary: str) -> list[str]:
    """List the shipped data files, for the output of `package`."""
    if not paths:
        return []
    more = [f"  and {len(paths) - 5 * _SHOWN:,} more, in {summary}"] if paths[5 * _SHOWN :] else []
    heading = "Data from within your packages, which `exclude_data` can leave out:"
    return [heading, *(f"  {path}" for path in paths[: 5 * _SHOWN]), *more]
