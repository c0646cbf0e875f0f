"""Finding the repository's `python_project`s, and the files of each. Nothing here builds one."""

from __future__ import annotations

import glob
import os
import posixpath
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from pants.backend.python.target_types import PythonSourceField
from pants.base.build_root import BuildRoot
from pants.engine.env_vars import CompleteEnvironmentVars
from pants.engine.fs import PathGlobs
from pants.engine.internals.native_engine import FilespecMatcher
from pants.engine.rules import _uncacheable_rule, rule
from pants.engine.target import AllTargets, Target
from pants.option.global_options import GlobalOptions
from pants.util.frozendict import FrozenDict

from gusset.backend import engine
from gusset.backend.targets.projects import BuildField, MetadataFilesField, PythonProject
from gusset.backend.versions import Get
from gusset.backend.working_tree import Patterns
from gusset.errors import GussetError
from gusset.files import decode_text
from gusset.git import GitError, git_paths
from gusset.inference import data, projects
from gusset.inference.paths import ancestors, is_within, parent
from gusset.model.pins import canonical_name
from gusset.model.projects import Project, ProjectTree

_GUSSETS_OWN = ("pants", "gusset", "pants.toml", "3rdparty/gusset.zip")


@dataclass(frozen=True)
class OwnProject:
    """A project, and what the text of its declaration suggests."""

    spec: Project
    is_built: bool
    metadata_globs: tuple[str, ...]
    words: frozenset[str]
    entry_point_modules: frozenset[str]
    may_ask_git: bool

    def read_by_its_build(self, paths: Iterable[str]) -> list[str]:
        directory = self.spec.directory
        near = [p for p in paths if is_within(p, directory) or is_within(directory, parent(p))]
        listed = set(FilespecMatcher(self.metadata_globs, []).matches(near))
        return [
            path
            for path in near
            if path in listed
            or projects.may_be_read(posixpath.relpath(path, directory or "."), self.words)
        ]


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
                found.add(target.address.spec_path)
            elif target.has_field(PythonSourceField) and (
                project := self.holding(target[PythonSourceField].file_path)
            ):
                found.add(project.spec.directory)
        return [each for each in self.built if each.spec.directory in found]

    def with_siblings(self, project: OwnProject) -> list[OwnProject]:
        """List a project and the others that it names, at any depth, as pip would install them."""
        found = [project]
        for each in found:  # It grows meanwhile.
            names = {canonical_name(posixpath.basename(word)) for word in each.words}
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
class _ReleaseRequest:
    project: Project


async def release_tree_of(project: Project) -> ProjectTree:
    """List the files for a wheel and sdist, with those that git tracks and Pants ignores."""
    return await Get(ProjectTree, _ReleaseRequest(project))


async def _described(target: PythonProject) -> OwnProject:
    directory, is_built = target.address.spec_path, target[BuildField].value
    paths = [posixpath.join(directory, name) for name in projects.DECLARATIONS]
    files = await engine.contents(await engine.globbed(map(glob.escape, paths))) if is_built else {}
    if is_built and files.keys().isdisjoint(paths[:2]):
        raise GussetError(
            f"{target.address} has no pyproject.toml or setup.py beside it. Move the target to "
            "the BUILD file that has, or give it build=False."
        )
    texts = list(map(decode_text, files.values()))
    globs = (posixpath.join(directory, each) for each in target[MetadataFilesField].value)
    return OwnProject(
        target.spec(),
        is_built,
        tuple(map(posixpath.normpath, globs)),
        projects.words_in(texts),
        frozenset(projects.entry_point_modules(texts)),
        projects.may_ask_git(texts),
    )


@rule
async def find_projects(targets: AllTargets) -> Projects:
    found: dict[str, OwnProject] = {}
    for target in targets:
        if isinstance(target, PythonProject):
            if other := found.get(target.address.spec_path):
                raise GussetError(
                    f"{other.spec.address} and {target.address} are the same project. Remove one."
                )
            found[target.address.spec_path] = await _described(target)
    return Projects(FrozenDict(sorted(found.items())))


def _tree(
    project: Project, paths: Iterable[str], known: Projects, options: GlobalOptions
) -> ProjectTree:
    """Drop the files of projects within this one, and Gusset's own."""
    inner = {each for each in known.by_directory if not is_within(project.directory, each)}
    own = [p for p in paths if p not in _GUSSETS_OWN and inner.isdisjoint(ancestors(p))]
    return ProjectTree(
        project, tuple(sorted(Patterns(options.build_patterns).unmatched(data.without_locks(own))))
    )


@rule
async def list_project_files(
    project: Project, known: Projects, options: GlobalOptions
) -> ProjectTree:
    """List a project's files, and those of the directories above it, such as a shared licence."""
    above = [posixpath.join(glob.escape(each), "*") for each in ancestors(project.directory)]
    below = posixpath.join(glob.escape(project.directory), "**")
    (found,) = await engine.matching_paths([PathGlobs([below, *above])])
    return _tree(project, found.files, known, options)


@_uncacheable_rule
async def list_release_files(
    request: _ReleaseRequest,
    known: Projects,
    options: GlobalOptions,
    root: BuildRoot,
    environ: CompleteEnvironmentVars,
) -> ProjectTree:
    project = request.project
    paths = set((await tree_of(project)).paths)
    with suppress(GitError):
        tracked = git_paths(
            root.path, environ, "ls-files", "--", f":(literal){project.directory or '.'}"
        )
        paths.update(path for path in tracked if os.path.isfile(f"{root.path}/{path}"))
    return _tree(project, paths, known, options)
