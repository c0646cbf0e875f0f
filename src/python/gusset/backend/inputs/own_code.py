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
from gusset.backend.targets.tests import AcceleratorFileTest, TestSourceField
from gusset.backend.versions import Get, MultiGet
from gusset.inference.data import PYTHON, Anchor
from gusset.inference.paths import parent


@dataclass(frozen=True)
class DataDigest:
    digest: Digest


@dataclass(frozen=True)
class OwnCode:
    digest: Digest = EMPTY_DIGEST
    source_roots: tuple[str, ...] = ()
    sources: frozenset[str] = frozenset()  # The files that targets own, from the build root.
    anchors: tuple[Anchor, ...] = ()


@rule
async def read_data(data: DataAt, root: BuildRoot) -> DataDigest:
    markers = await engine.globbed(map(glob.escape, data.markers))
    return DataDigest(await engine.merged(markers, await read_files(root.path, data.files)))


async def for_tests(closure: Sequence[Target], excluded: tuple[str, ...] = ()) -> OwnCode:
    sources = await engine.python_sources(closure)
    snapshot = sources.source_files.snapshot
    anchors = {anchor for uses in (await uses_of(closure)).values() for anchor in uses.anchors}
    found = await data_at(DataRequest(anchor, excluded) for anchor in sorted(anchors))
    read = await MultiGet(Get(DataDigest, DataAt, data) for data in found)
    not_python = (each for each in closure if isinstance(each, AcceleratorFileTest))
    tests = await engine.globbed(glob.escape(t[TestSourceField].file_path) for t in not_python)
    digest = await engine.merged(snapshot.digest, tests, *(data.digest for data in read))
    # The targets that own such files will own the next one too.
    declared = {parent(path) for path in snapshot.files if not path.endswith(PYTHON)} - {""}
    anchors.update(Anchor(directory, whole=True) for directory in declared)
    return OwnCode(digest, sources.source_roots, frozenset(snapshot.files), tuple(sorted(anchors)))


def source_roots(of_code: Iterable[str], projects: Iterable[BuiltProject]) -> tuple[str, ...]:
    """Add the roots of projects' modules, since code may import only the generated ones."""
    return tuple(sorted(set(of_code).union(*(each.source_roots for each in projects))))


async def with_builds(code: OwnCode, projects: Collection[BuiltProject]) -> OwnCode:
    digest = await with_generated_files(code.digest, projects)
    return replace(code, digest=digest, source_roots=source_roots(code.source_roots, projects))
