"""Giving a test more of the repository than its imports lead to, and finding out what it missed."""

from __future__ import annotations

import glob
import stat
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pants.build_graph.address import Address
from pants.engine.fs import Digest, Directory, Snapshot
from pants.engine.rules import rule
from pants.engine.target import Target

from gusset.backend import engine, watches
from gusset.backend.inputs import own_code
from gusset.backend.inputs.closures import closure_of
from gusset.backend.inputs.data_files import file_at, read_files
from gusset.backend.inputs.inference import FirstParty
from gusset.backend.inputs.own_code import OwnCode
from gusset.backend.inputs.project_builds import BuiltProject, built_for
from gusset.backend.patterns import Patterns
from gusset.backend.versions import Get
from gusset.backend.working_tree import WorkingTree
from gusset.files import directories_of
from gusset.inference.misses import Given, Missed, Repository, find_misses
from gusset.inference.paths import ancestors, within
from gusset.inference.repository_files import is_named_like_a_credential
from gusset.model import limits
from gusset.model.execution.findings import Lookups
from gusset.model.stacks.stack import Stack


@dataclass(frozen=True)
class RepositoryRequest:
    excluded: tuple[str, ...]  # By `exclude_data`.


@dataclass(frozen=True)
class WiderRequest:
    inputs: tuple[str, ...]
    excluded: tuple[str, ...]
    source_roots: tuple[str, ...]


@dataclass(frozen=True)
class Wider:
    """What some globs add to a test."""

    digest: Digest
    modules: tuple[Address, ...]  # Whose imports come too.
    source_roots: tuple[str, ...]


@dataclass(frozen=True)
class EverythingRequest:
    excluded: tuple[str, ...]


@dataclass(frozen=True)
class Everything:
    digest: Digest


@dataclass(frozen=True)
class Reach:
    """All that is needed to tell whether an attempt missed something."""

    digest: Digest
    given: Given
    excluded: tuple[str, ...]


@dataclass(frozen=True)
class MissRequest:
    lookups: Lookups
    reach: Reach


@dataclass(frozen=True)
class TestFiles:
    code: OwnCode
    closure: tuple[Target, ...]
    projects: tuple[BuiltProject, ...]
    reach: Reach


@rule
def list_repository(request: RepositoryRequest, tree: WorkingTree, ours: FirstParty) -> Repository:
    # A fresh clone would not have these, and a test's output may be uploaded.
    private = set(filter(is_named_like_a_credential, tree.untracked))
    sizes = {
        path: status.size
        for path, status in tree.files.items()
        if stat.S_ISREG(status.mode) and path not in private
    }
    plain = sorted(sizes) if tree.links else []
    for link, real in tree.links.items():
        for path in [real] if real in sizes else within(plain, real):
            sizes[link + path[len(real) :]] = sizes[path]
    files = Patterns(request.excluded).outside(sizes) if request.excluded else sizes
    large = frozenset(path for path in files if sizes[path] > limits.DATA_FILE.value)
    fits = sum(map(sizes.__getitem__, large)) <= limits.LARGE_DATA.value
    repository = Repository(
        frozenset(files), large, ours.modules.source_roots, frozenset() if fits else large
    )
    watches.repositories[request.excluded] = repository
    return repository


async def _read(paths: Iterable[str]) -> Digest:
    tree = await Get(WorkingTree)
    return await read_files(tree.root, [file_at(tree, path) for path in paths])


@rule
async def find_wider(request: WiderRequest, ours: FirstParty) -> Wider:
    repository = await Get(Repository, RepositoryRequest(request.excluded))
    matched = repository.matching_any(request.inputs)
    digest = await engine.written(map(Directory, sorted(matched - repository.files)))
    if files := sorted(matched & repository.files):
        digest = await engine.merged(digest, await _read(files))
    modules, roots = [], set[str]()
    for path in (path for path in files if path.endswith(".py")):
        root = (
            next((each for each in ancestors(path) if each in repository.source_roots), "") or "."
        )
        # A wide glob must not put other projects on the path, where they could hide this one.
        if root in request.source_roots or glob.escape(path) in request.inputs:
            roots.add(root)
            if path in ours.owners and not ours.modules.is_for_tests(path):
                modules.append(ours.owners[path])
    return Wider(digest, tuple(modules), tuple(sorted(roots)))


@rule
async def read_everything(request: EverythingRequest) -> Everything:
    repository = await Get(Repository, RepositoryRequest(request.excluded))
    directories = await engine.written(map(Directory, sorted(directories_of(repository.withheld))))
    return Everything(
        await engine.merged(directories, await _read(repository.files - repository.withheld))
    )


def _paths(snapshot: Snapshot) -> tuple[str, ...]:
    return (*snapshot.files, *snapshot.dirs)


@rule
async def find_missed(request: MissRequest) -> Missed:
    reach = request.reach
    snapshot = await engine.snapshot(reach.digest)
    repository = await Get(Repository, RepositoryRequest(reach.excluded))
    return find_misses(request.lookups, reach.given, _paths(snapshot), repository)


async def missed_by(lookups: Lookups, reach: Reach) -> Missed:
    return await Get(Missed, MissRequest(lookups, reach))


async def watch(name: str, reach: Reach) -> None:
    """Let the attempt that is about to run ask whether it has missed something."""
    snapshot = await engine.snapshot(reach.digest)
    watches.checks[name] = lambda lookups: find_misses(
        lookups, reach.given, _paths(snapshot), watches.repositories[reach.excluded]
    )


async def files_for(
    tests: Sequence[Address],
    stack: Stack,
    given: Given,
    settings: Digest,
    excluded: tuple[str, ...],
    *,
    everything: bool,
) -> TestFiles:
    """Gather some tests' code, its data, and what the globs in `given` add."""
    closure = await closure_of(tests)
    code = await own_code.for_tests(closure, excluded)
    wider = await Get(Wider, WiderRequest(given.inputs, excluded, code.source_roots))
    own_roots = code.source_roots
    if wider.modules:
        closure = tuple(dict.fromkeys((*closure, *await closure_of(wider.modules))))
        code = await own_code.for_tests(closure, excluded)
    projects = await built_for(closure, stack)
    on_the_path = own_code.source_roots((), projects)
    empty = await engine.written(Directory(root) for root in on_the_path if root != ".")
    digest = await engine.merged(code.digest, settings, wider.digest, empty)
    code = await own_code.with_builds(replace(code, digest=digest), projects)
    roots = code.source_roots
    if given.inputs:  # A test's own roots stay first.
        roots = tuple(dict.fromkeys((*own_roots, *roots, *wider.source_roots)))
    reach = Reach(code.digest, replace(given, source_roots=roots, anchors=code.anchors), excluded)
    if everything:
        digest = await engine.merged(
            digest, (await Get(Everything, EverythingRequest(excluded))).digest
        )
        code = await own_code.with_builds(replace(code, digest=digest), projects)
    return TestFiles(replace(code, source_roots=roots), closure, projects, reach)


async def without_implied(inputs: tuple[str, ...]) -> tuple[str, ...]:
    """Drop the modules that come anyway, because others of them import those."""
    ours, kept = await Get(FirstParty), set(inputs)
    for path in inputs if inputs[1:] else ():
        if path in kept and path in ours.owners and not ours.modules.is_for_tests(path):
            closure = await closure_of([ours.owners[path]])
            kept -= {ours.paths.get(target.address) for target in closure} - {path}
    return tuple(sorted(kept))
