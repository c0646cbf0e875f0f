"""Finding the repository's `python_project`s, and the files of each. Nothing here builds one."""

from __future__ import annotations

import glob
import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pants.backend.python.target_types import PythonSourceField
from pants.engine.internals.native_engine import FilespecMatcher
from pants.engine.process import ProcessCacheScope
from pants.engine.rules import rule
from pants.engine.target import AllTargets, Target
from pants.option.global_options import GlobalOptions
from pants.util.frozendict import FrozenDict

from gusset.backend import engine, processes
from gusset.backend.patterns import Patterns
from gusset.backend.targets.fields import LockSourcesField
from gusset.backend.targets.projects import BuildField, MetadataFilesField, PythonProject
from gusset.backend.versions import Get
from gusset.backend.working_tree import WorkingTree
from gusset.errors import GussetError
from gusset.inference import data, projects
from gusset.inference.paths import ancestors, is_within, parent, within
from gusset.model import sandboxes
from gusset.model.mentions import Declaration, DeclarationRequest
from gusset.model.projects import Project, ProjectTree
from gusset.model.stacks.pins import canonical_name
from gusset.model.stacks.stack import Lockable
from gusset.model.toolchains import RUST_TOOLCHAIN_FILES


@dataclass(frozen=True)
class OwnProject:
    """A project, and what the text of its declaration suggests."""

    spec: Project
    is_built: bool
    metadata_globs: tuple[str, ...]
    declaration: Declaration
    linked: tuple[str, ...]  # The directories elsewhere that its links lead to.

    def always_read(self, paths: Sequence[str]) -> list[str]:
        """Choose its declaration and its `metadata_files`."""
        own = self.spec.directory
        declared = {posixpath.join(own, name) for name in projects.DECLARATIONS}
        for directory in (own, *ancestors(own)):
            declared.update(posixpath.join(directory, name) for name in RUST_TOOLCHAIN_FILES)
        listed = FilespecMatcher(self.metadata_globs, []).matches(paths)
        return [*declared.intersection(paths), *listed]


@dataclass(frozen=True)
class Projects:
    by_directory: FrozenDict[str, OwnProject]

    @property
    def built(self) -> list[OwnProject]:
        return [each for each in self.by_directory.values() if each.is_built]

    def holding(self, path: str) -> OwnProject | None:
        """Find the nearest project above a file."""
        return next(filter(None, map(self.by_directory.get, ancestors(path))), None)

    def installed_with(self, closure: Iterable[Target]) -> list[OwnProject]:
        """Find the projects whose metadata goes with these targets."""
        found = set[str]()
        for target in closure if self.by_directory else ():
            if isinstance(target, PythonProject):
                found.add(target.spec().directory)
            elif target.has_field(PythonSourceField) and (
                project := self.holding(target[PythonSourceField].file_path)
            ):
                found.add(project.spec.directory)
        return [each for each in self.built if each.spec.directory in found]

    def with_siblings(self, project: OwnProject) -> list[OwnProject]:
        """List a project and the others that it names, at any depth, as pip would install them."""
        found = [project]
        for each in found:  # It grows meanwhile.
            names = set(map(canonical_name, each.declaration.names))
            found += (
                other
                for other in self.built
                if canonical_name(other.spec.name) in names and other not in found
            )
        return found


async def all_projects() -> Projects:
    return await Get(Projects)


async def tree_of(project: Project) -> ProjectTree:
    return await Get(ProjectTree, Project, project)


@dataclass(frozen=True)
class _LinkedDirectories:
    pairs: tuple[tuple[str, str], ...]


@rule
def find_linked_directories(tree: WorkingTree) -> _LinkedDirectories:
    return _LinkedDirectories(
        tuple(pair for pair in tree.links.items() if pair[1] in tree.directories)
    )


async def _described(target: PythonProject, links: _LinkedDirectories) -> OwnProject:
    directory, is_built = target.spec().directory, target[BuildField].value
    paths = [posixpath.join(directory, name) for name in projects.DECLARATIONS]
    files = await engine.contents(await engine.globbed(map(glob.escape, paths))) if is_built else {}
    if is_built and files.keys().isdisjoint(paths[:2]):
        raise GussetError(
            f"{target.address} has no pyproject.toml or setup.py beside it. Move the target to "
            "the BUILD file that has, or give it build=False."
        )
    declaration = Declaration()
    if files:
        declaration = await processes.run(
            DeclarationRequest(tuple(files)),
            f"Read the declaration of {target.address}",
            inputs=await engine.created(files),
            cache_scope=ProcessCacheScope.SUCCESSFUL,
        )
    globs = (posixpath.join(directory, each) for each in target[MetadataFilesField].value)
    linked = (
        to for at, to in links.pairs if is_within(at, directory) and not is_within(to, directory)
    )
    return OwnProject(
        target.spec(), is_built, tuple(map(posixpath.normpath, globs)), declaration, tuple(linked)
    )


@rule
async def find_projects(targets: AllTargets, links: _LinkedDirectories) -> Projects:
    found: dict[str, OwnProject] = {}
    for target in targets:
        if isinstance(target, PythonProject):
            if other := found.get(target.spec().directory):
                raise GussetError(
                    f"{other.spec.address} and {target.address} are the same project. Remove one."
                )
            found[target.spec().directory] = await _described(target, links)
    return Projects(FrozenDict(sorted(found.items())))


@dataclass(frozen=True)
class OwnFiles:
    """The repository's files, sorted, without BUILD files, locks and Gusset itself."""

    paths: tuple[str, ...]


@dataclass(frozen=True)
class _Locks:
    directories: tuple[str, ...]  # Each with a slash at its end.


@rule
def find_locks(targets: AllTargets, known: Projects) -> _Locks:
    addresses = (each.address for each in targets if each.has_field(LockSourcesField))
    owners = [Lockable(each.spec_path, each.target_name) for each in addresses]
    owners += (sandboxes.lockable(), *(each.spec for each in known.built))
    return _Locks(tuple(f"{owner.lock_directory}/" for owner in owners))


@rule
def list_own_files(tree: WorkingTree, locks: _Locks, options: GlobalOptions) -> OwnFiles:
    astray = set(tree.unfollowable_links) - tree.links.keys()
    paths = [
        path
        for path in tree.files
        if not (data.is_gussets_own(path) or path.startswith(locks.directories) or path in astray)
    ]
    return OwnFiles(tuple(sorted(Patterns(options.build_patterns).unmatched(paths))))


@rule
def list_project_files(
    project: Project, known: Projects, files: OwnFiles, tree: WorkingTree
) -> ProjectTree:
    """List a project's files, what its links lead to, and those of the directories above it."""
    above = set(ancestors(project.directory))
    paths = set(within(files.paths, project.directory))
    for link in paths & tree.links.keys():
        paths.update(within(files.paths, tree.links[link]), tree.files.keys() & {tree.links[link]})
    paths.update(path for path in files.paths if parent(path) in above)
    paths.update(known.by_directory[project.directory].always_read(files.paths))
    return ProjectTree(project, tuple(sorted(paths)))
