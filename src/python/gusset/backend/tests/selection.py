"""What `--changed-since` selects: Pants's choice, and whatever else may have another key now."""

import glob
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pants.backend.python.goals.coverage_py import CoverageSubsystem
from pants.backend.python.subsystems.pytest import PyTest
from pants.backend.python.target_types import PythonSourceField
from pants.build_graph.address import Address
from pants.engine.environment import EnvironmentName
from pants.engine.fs import EMPTY_DIGEST
from pants.engine.rules import QueryRule, rule
from pants.engine.target import AllTargets, Target
from pants.option.global_options import GlobalOptions
from pants.source.source_root import SourceRootConfig
from pants.vcs.changed import DependentsOption

from gusset.backend import engine
from gusset.backend.beside_pants import BesidePants
from gusset.backend.execution.needs import WrittenNeeds
from gusset.backend.inputs import pytest_config
from gusset.backend.inputs.closures import dependents_of
from gusset.backend.inputs.inference import FirstParty, mentions_of
from gusset.backend.inputs.project_builds import built
from gusset.backend.inputs.projects import OwnProject, Projects
from gusset.backend.patterns import Patterns
from gusset.backend.stacks.declarations import NamedFiles
from gusset.backend.targets.fields import StackField, is_gussets
from gusset.backend.targets.images import RepositoryFilesField
from gusset.backend.targets.projects import PythonProject
from gusset.backend.targets.tests import InputsField, SkipTestsField, TestSourceField
from gusset.backend.tests.batches import batches
from gusset.backend.tests.changes import Changes
from gusset.errors import GussetError
from gusset.files import directories_of
from gusset.inference import data
from gusset.inference.data import FileIndex
from gusset.inference.misses import Repository
from gusset.inference.paths import ancestors, is_within, parent, within
from gusset.inference.projects import is_readme
from gusset.model import sandboxes

_DOCUMENTS = (".md", ".rst", ".png", ".svg")
_SANDBOX_LOCK = f"/{sandboxes.lockable().lock_directory}/"


@dataclass(frozen=True)
class SelectionRequest:
    dependents: DependentsOption
    may_build: bool  # Projects, to learn what their builds read.


@dataclass(frozen=True)
class Selection:
    addresses: tuple[Address, ...]
    files: tuple[str, ...]
    reason_for_all: str = ""  # The file because of which every test is selected.
    adds_to_pants: bool = False  # Only Gusset's targets are here, and Pants selects the others.


@dataclass(frozen=True)
class _Settings:
    """The files that Pants's options name."""

    build_patterns: tuple[str, ...]
    globs: tuple[str, ...]


@dataclass(frozen=True)
class _Users:
    """The targets that use a stack."""

    targets: tuple[Target, ...]
    batches: tuple[frozenset[Address], ...]


@rule
def find_settings(
    options: GlobalOptions, pytest: PyTest, coverage: CoverageSubsystem, roots: SourceRootConfig
) -> _Settings:
    named = (*options.pants_config_files, pytest.config, coverage.config, ".coveragerc")
    paths = (posixpath.relpath(path) for path in named if path)
    globs = (*options.build_file_prelude_globs, *(glob.escape(p) for p in paths if p[:3] != "../"))
    return _Settings(
        tuple(options.build_patterns), (*(f"/{each}" for each in globs), *roots.marker_filenames)
    )


@rule
def find_users(everything: AllTargets) -> _Users:
    targets = tuple(t for t in everything if t.has_field(StackField) or t.has_field(SkipTestsField))
    groups = (group for group in batches(targets, at_widest=True) if len(group) > 1)
    return _Users(targets, tuple(frozenset(test.address for test in group) for group in groups))


def _matching(patterns: Iterable[str], paths: Sequence[str]) -> list[str]:
    return sorted(set(paths) - set(Patterns(patterns).unmatched(list(paths))))


def _untraceable(
    changes: Changes, settings: _Settings, layout: FileIndex, ours: FirstParty
) -> Iterator[str]:
    """The changes whose effects today's graph does not show."""
    yield from sorted(changes.untraceable)
    yield from _matching([*settings.globs, ".gitignore", _SANDBOX_LOCK], changes.paths)
    # What depended on a deleted file no longer does.
    yield from (path for path in sorted(changes.deleted) if not path.endswith(_DOCUMENTS))
    python = sorted(layout.python)
    for path in _matching(settings.build_patterns, changes.paths):
        # Nor does what imported a file that has lost its target.
        unowned = set(within(python, parent(path))) - ours.owners.keys()
        if unowned and path not in changes.added:
            yield path
    for path in sorted(changes.added):
        # Its neighbours were importable by their own names, and are now a package's.
        if path.endswith("/__init__.py") and set(within(python, parent(path))) - changes.added:
            yield path


def _through_links(paths: Iterable[str], layout: FileIndex) -> list[str]:
    found = set(paths)
    for link, real in layout.links:
        found |= {link + path[len(real) :] for path in found if is_within(path, real)}
    return sorted(found)


async def _code_with_other_data(
    paths: Sequence[str], changes: Changes, layout: FileIndex, everything: AllTargets
) -> list[Address]:
    changed = {path for path in paths if not path.endswith(data.PYTHON) and data.may_travel(path)}
    changed.intersection_update({*layout.data, *changes.deleted})
    rearranged = set[str]()
    for path in paths:
        # An __init__.py travels with data, and a directory's first code takes its data over.
        is_first = path in changes.added and changes.added.issuperset(
            each
            for each in layout.python
            if parent(each) == parent(path) and "__init__" not in each
        )
        if path.endswith("__init__.py") or (path.endswith(".py") and is_first):
            rearranged.update(within(layout.data, parent(path)))
    if not (changed or rearranged):
        return []
    by_place: dict[str, list[str]] = {}
    for path in changed | rearranged:
        for place in (path, *ancestors(path)):
            by_place.setdefault(place, []).append(path)
    files = [each for each in everything if each.has_field(PythonSourceField)]
    parsed = await mentions_of(each[PythonSourceField] for each in files)
    return [
        file.address
        for file, each in zip(files, parsed)
        if any(
            path in rearranged or layout.reaches(anchor, path)
            for anchor in layout.possible_anchors(file[PythonSourceField].file_path, each)
            for path in by_place.get(anchor.path, ())
        )
    ]


async def _below_changed_files(
    paths: Sequence[str], changes: Changes, settings: _Settings, everything: AllTargets
) -> list[Address]:
    """Find the targets below a changed file that acts on its whole directory."""
    builds = _matching(settings.build_patterns, paths)
    contents = await engine.contents(await engine.globbed(map(glob.escape, builds)))
    directories = {
        parent(path)
        for path in paths
        if posixpath.basename(path) in ("__init__.py", "__init__.pyi")
        or path in changes.with_defaults
        or b"__defaults__" in contents.get(path, b"")
    }
    configured = {parent(p) for p in paths if posixpath.basename(p) in pytest_config.NAMES}
    return [
        target.address
        for target in (everything if directories or configured else ())
        for above in [ancestors(posixpath.join(target.residence_dir, "_"))]
        if directories.intersection(above)
        or (configured.intersection(above) and target.has_field(TestSourceField))
    ]


async def _effects(
    project: OwnProject, paths: set[str], added: frozenset[str]
) -> tuple[bool, bool]:
    """Say whether changes can alter what a project's build makes, and what it copies."""
    directory, lock = project.spec.directory, project.spec.lock_directory
    settings = (p for p in paths if is_within(p, lock) or (parent(p) == directory and "BUILD" in p))
    if project.always_read(sorted(paths)) or any(settings):
        return True, True
    try:
        (build,) = await built([project], None)
    except GussetError:  # Its tests will say why.
        return True, True
    read, copied = set(build.contents.read), {path for _, path in build.contents.code}
    makes = (
        # A README gives only the long description, which is in no key.
        not all(map(is_readme, paths & read))
        or any(
            f"{each}/" in read for path in added for each in (*ancestors(path)[:-1], parent(path))
        )
        # It may generate a file from the names of others.
        or (build.generated != EMPTY_DIGEST and bool(added & copied))
    )
    return makes, bool(paths & copied)


async def _in_changed_projects(
    paths: Sequence[str], changes: Changes, projects: Projects, everything: AllTargets
) -> list[Address]:
    """Find each project whose wheel may have changed, and all its code if the build may have."""
    found = [each.address for each in everything if each.get(RepositoryFilesField).value]
    for project in projects.built:
        makes, copies = await _effects(project, set(paths), changes.added)
        found += (
            target.address
            for target in (everything if makes or copies else ())
            if (isinstance(target, PythonProject) and target.spec() == project.spec)
            or (
                makes
                and target.has_field(PythonSourceField)
                and any(
                    is_within(target.residence_dir, each)
                    for each in (project.spec.directory, *project.linked)
                )
            )
        )
    return found


def _with_changed_inputs(
    paths: Iterable[str],
    changes: Changes,
    affected: set[Address],
    users: _Users,
    written: WrittenNeeds,
) -> list[Address]:
    """Find the tests whose `test_needs` changed, or match a file that changed or imports one."""
    changed = Repository(frozenset(paths))
    # A glob that matches a directory sees only whether that exists.
    visible = changed.files | directories_of(changes.added | changes.deleted)
    return [
        test.address
        for test in users.targets
        for needs in (*written.targets_for(test), *([test] if test.has_field(InputsField) else []))
        if needs.address in affected or visible & changed.matching_any(needs[InputsField].value)
    ]


@rule
async def select(
    request: SelectionRequest,
    changes: Changes,
    settings: _Settings,
    layout: FileIndex,
    ours: FirstParty,
    users: _Users,
    named: NamedFiles,
    projects: Projects,
    everything: AllTargets,
    beside: BesidePants,
    written: WrittenNeeds,
) -> Selection:
    # Pants takes each path for a glob.
    paths = _through_links(changes.paths, layout)
    plain = tuple(path for path in paths if not (glob.has_magic(path) or path.startswith("!")))
    selected = set(await engine.changed_addresses(plain, request.dependents))

    def selection(reason_for_all: str = "") -> Selection:
        if beside.value:
            selected.intersection_update(each.address for each in everything if is_gussets(each))
        return Selection(tuple(sorted(selected)), plain, reason_for_all, beside.value)

    if request.dependents is not DependentsOption.TRANSITIVE or not paths:
        return selection()

    causes = [
        *_untraceable(changes, settings, layout, ours),
        *sorted(named.paths.intersection(paths)),
        *sorted(set(paths).difference(plain)),
    ]
    if causes:
        selected.update(target.address for target in users.targets)
        return selection(causes[0])
    affected = set(selected)
    if seeds := [
        *await _code_with_other_data(paths, changes, layout, everything),
        *await _below_changed_files(paths, changes, settings, everything),
        *(
            await _in_changed_projects(paths, changes, projects, everything)
            if request.may_build
            else ()
        ),
        *(selected if beside.value else ()),
    ]:
        affected |= await dependents_of(seeds)
    changed = [*paths, *(ours.paths[at] for at in affected if at in ours.paths)]
    affected.update(_with_changed_inputs(changed, changes, affected, users, written))
    selected.update(target.address for target in users.targets if target.address in affected)
    for batch in users.batches:
        if not batch.isdisjoint(selected):
            selected |= batch
    return selection()


EXTRA_RULES = [QueryRule(Selection, [SelectionRequest, EnvironmentName])]
