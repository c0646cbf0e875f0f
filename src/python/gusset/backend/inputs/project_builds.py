"""Building a `python_project`'s wheel: again whenever a file changes that its build reads."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations
from pathlib import Path

from packaging.version import Version
from pants.backend.python.target_types import PythonSourceField
from pants.base.build_root import BuildRoot
from pants.engine.env_vars import CompleteEnvironmentVars
from pants.engine.fs import Digest
from pants.engine.process import ProcessCacheScope
from pants.engine.rules import _uncacheable_rule, rule
from pants.engine.target import Target
from pants.source.source_root import AllSourceRoots
from pants.util.logging import LogLevel

from gusset import git
from gusset.backend import engine, processes
from gusset.backend.inputs.build_setups import Setup, setups_of
from gusset.backend.inputs.projects import OwnProject, all_projects, tree_of
from gusset.backend.stacks.builds import Installable
from gusset.backend.stacks.locks import LockedStack
from gusset.backend.versions import Get, MultiGet
from gusset.backend.working_tree import Status, WorkingTree
from gusset.errors import GussetError
from gusset.inference.paths import ancestors, is_within, within
from gusset.inference.projects import DECLARATIONS
from gusset.model import codec
from gusset.model.codec import Pairs
from gusset.model.platforms import Platform, host_platform
from gusset.model.projects import (
    GENERATED,
    HISTORY,
    TAGS,
    WHEEL,
    Project,
    ProjectWheel,
    ProjectWheelRequest,
    fingerprint,
    shared_module_error,
)
from gusset.model.stacks.pins import REQUIRED, Environment, Package, canonical_name
from gusset.model.stacks.project_pins import RULE, chosen_requirements
from gusset.model.stacks.stack import Stack
from gusset.quoting import first_few

_ABI = re.compile(r"\.cpython-[\w-]+(?=\.so$)")  # pip may have built for another Python.
# These count as untracked even without git.
_OF_SETUPTOOLS = re.compile(r"(^|/)build/(lib|(lib|temp|bdist)\.[^/]+)/|\.egg-info/")


@dataclass(frozen=True)
class Build:
    contents: ProjectWheel
    pin: Package
    wheel: Digest  # Of the members that are not among the code.
    generated: Digest  # By their paths from the build root.


@dataclass(frozen=True)
class BuiltProject(Build):
    project: Project
    leftovers: frozenset[str]  # What other builds, such as pip's, left in the working tree.
    # The tracked __init__.py files that its wheel leaves out, by their names there.
    namespaces: Pairs

    @cached_property
    def members(self) -> frozenset[str]:
        return frozenset(name for name, _ in self.contents.code)

    @cached_property
    def packages(self) -> set[str]:
        """The paths of its wheel's outermost packages and modules."""
        return {
            path.removesuffix(name) + name.partition("/")[0] for name, path in self.contents.code
        }

    @cached_property
    def source_roots(self) -> set[str]:
        return {path.removesuffix(name).rstrip("/") or "." for name, path in self.contents.code}


@dataclass(frozen=True)
class _BuildRequest:
    request: ProjectWheelRequest
    wheels: Digest


@dataclass(frozen=True)
class _ProjectRequest:
    own: OwnProject
    setup: Setup


@dataclass(frozen=True)
class History:
    nearest_tags: str
    is_shallow: bool


@_uncacheable_rule
def read_history(project: Project, root: BuildRoot, environ: CompleteEnvironmentVars) -> History:
    directory = posixpath.join(root.path, project.directory)
    tags = git.nearest_tags(directory, environ)
    is_shallow = git.answer(directory, environ, "rev-parse", "--is-shallow-repository")
    return History(tags, is_shallow == "true")


async def _directory(outputs: Digest, name: str) -> Digest:
    return await engine.unprefixed(await engine.subset(outputs, [f"{name}/**"]), name)


@rule(desc="Build a project", level=LogLevel.DEBUG)
async def run_build(asked: _BuildRequest) -> Build:
    request = asked.request
    call = await processes.prepare(
        request,
        f"Build the wheel of {request.tree.project.address}",
        wheels=asked.wheels,
        output_directories=[WHEEL, GENERATED],
        cache_scope=ProcessCacheScope.SUCCESSFUL,
    )
    contents, outputs = await processes.run_for_files(call)
    wheel = await _directory(outputs, WHEEL)
    sha256 = (await engine.file_digests(wheel))[contents.filename].fingerprint
    name, version, *_ = contents.filename.split("-")
    pin = Package(canonical_name(name), version, contents.filename, sha256, (REQUIRED,))
    return Build(contents, pin, wheel, await _directory(outputs, GENERATED))


@lru_cache(maxsize=100_000)
def _of_file(root: str, path: str, _: Status) -> str:
    return fingerprint(Path(root, path))


async def _reading(
    request: ProjectWheelRequest, paths: Iterable[str], tree: WorkingTree
) -> ProjectWheelRequest:
    """Add some paths, as they are now, to the key of a request."""
    inputs = dict(request.inputs)
    for path in set(paths) - inputs.keys():
        if path == HISTORY:
            inputs[path] = (await Get(History, Project, request.tree.project)).nearest_tags
        elif path.endswith("/"):
            start = path.lstrip("/")
            below = (each[len(start) :] for each in within(tree.tracked, start.rstrip("/")))
            inputs[path] = codec.digest(sorted({each.partition("/")[0] for each in below}))
        else:
            inputs[path] = _of_file(tree.root, path, tree.files[path]) if path in tree.files else ""
    return replace(request, inputs=tuple(sorted(inputs.items())))


def _without(request: ProjectWheelRequest, paths: Collection[str]) -> ProjectWheelRequest:
    kept = tuple(path for path in request.tree.paths if path not in paths)
    inputs = tuple(each for each in request.inputs if each[0] not in paths)
    return replace(request, tree=replace(request.tree, paths=kept), inputs=inputs)


async def _leftovers(
    request: ProjectWheelRequest, wheels: Digest, untracked: set[str]
) -> frozenset[str]:
    """Find the untracked files that a build of the tracked ones would make itself."""
    failure, created = None, set[str]()
    try:
        contents = (await Get(Build, _BuildRequest(request, wheels))).contents
        if untracked.isdisjoint((*contents.read, *(path for _, path in contents.code))):
            return frozenset()
    except GussetError as error:
        failure = error
    directory = request.tree.project.directory
    if {posixpath.join(directory, name) for name in DECLARATIONS} & {
        *request.tree.paths
    } - untracked:
        with suppress(GussetError):  # Then it needs an untracked file.
            clean = await Get(Build, _BuildRequest(_without(request, untracked), wheels))
            created.update(_ABI.sub("", path) for path in clean.contents.created)
    found = frozenset(p for p in untracked if created & {_ABI.sub("", p), *ancestors(p)})
    if failure and not found:
        raise failure
    return found


def _namespaces(code: Pairs, paths: Iterable[str]) -> Pairs:
    markers = {
        (f"{package}/__init__.py", f"{path.removesuffix(name)}{package}/__init__.py")
        for name, path in code
        if name.endswith(".py")
        for package in ancestors(name)[:-1]
    }
    shipped, tracked = dict(code), set(paths)
    return tuple(sorted(each for each in markers if each[0] not in shipped and each[1] in tracked))


@rule
async def build_project(
    asked: _ProjectRequest, tree: WorkingTree, roots: AllSourceRoots
) -> BuiltProject:
    own, setup = asked.own, asked.setup
    project, files = own.spec, await tree_of(own.spec)
    near = (
        root
        for root in ("" if each.path == "." else each.path for each in roots)
        if is_within(root, project.directory) or is_within(project.directory, root)
    )
    request = ProjectWheelRequest(
        files,
        (),
        setup.environment,
        tuple(sorted(near, reverse=True)),
        tree.is_in_git,
        setup.toolchain,
        setup.sandbox,
    )
    links = filter(tree.links.__contains__, files.paths)
    request = await _reading(request, (*own.always_read(files.paths), *links), tree)
    leftovers = frozenset[str]()
    if untracked := {p for p in files.paths if p in tree.untracked or _OF_SETUPTOOLS.search(p)}:
        leftovers = await _leftovers(request, setup.wheels, untracked)
        request = _without(request, leftovers)
    while True:
        build = await Get(Build, _BuildRequest(request, setup.wheels))
        if (wider := await _reading(request, build.contents.read, tree)) == request:
            namespaces = _namespaces(build.contents.code, files.paths)
            return BuiltProject(
                **vars(build), project=project, leftovers=leftovers, namespaces=namespaces
            )
        request = wider


async def built(projects: Iterable[OwnProject], stack: Stack | None) -> tuple[BuiltProject, ...]:
    """With no stack, each is built for its `build_stack`."""
    wanted = list(projects)
    setups = await setups_of((each.spec for each in wanted), stack)
    return await MultiGet(Get(BuiltProject, _ProjectRequest(*each)) for each in zip(wanted, setups))


async def built_for(closure: Collection[Target], stack: Stack) -> tuple[BuiltProject, ...]:
    """Build the projects whose metadata goes with some targets."""
    projects = await all_projects()
    found = list(await built(projects.installed_with(closure), stack))
    linking = [each for each in projects.built if each.linked]
    files = (
        t[PythonSourceField].file_path
        for t in closure
        if linking and t.has_field(PythonSourceField)
    )
    left = {
        path for path in files if any(is_within(path, to) for each in linking for to in each.linked)
    }
    # Only a wheel says which of the projects that link to a file has it. Try the likely ones first.
    words = {word for path in left for word in re.split(r"[\W_]", path.lower())}
    likely = [
        each for each in linking if words.issuperset(canonical_name(each.spec.name).split("-"))
    ]
    for candidates in (likely, linking):
        for project in await built(candidates if left else (), stack):
            if own := left.intersection(
                path for _, path in (*project.contents.code, *project.namespaces)
            ):
                found.append(project)
                left -= own
    return tuple(dict.fromkeys(found))


async def built_on(stack: Stack) -> tuple[BuiltProject, ...]:
    """Build a stack's projects or, if it names none, all of the repository's."""
    listed = {each.directory for each in stack.choice.projects}
    return await built(
        (p for p in (await all_projects()).built if not listed or p.spec.directory in listed), stack
    )


async def fallback_version(project: BuiltProject) -> str:
    """If a project's version comes from a tag that this checkout lacks, say so, with the fix."""
    if TAGS not in project.contents.read:
        return ""
    history, version = await Get(History, Project, project.project), Version(project.pin.version)
    cause = f"{project.project.address} takes its version from git, and {version} is a fallback"
    if history.is_shallow and version.base_version not in history.nearest_tags.partition(" ")[2]:
        return (
            f"{cause}: this shallow clone has no tag of it.\nRun git fetch --unshallow --tags, or "
            "give actions/checkout `fetch-depth: 0`."
        )
    if not history.nearest_tags and (
        version.local or version.is_devrelease or not any(version.release)
    ):
        return f"{cause}: git finds no tag.\nRun git fetch --tags, or tag a commit as in v0.1."
    return ""


def check_fit(project: BuiltProject, environment: Environment, platform: Platform) -> None:
    """Raise if a project has code that was compiled for another Python or processor."""
    filename, python = project.pin.filename, environment.interpreter.minor_version
    if platform != host_platform() and not filename.endswith("-any.whl"):
        raise GussetError(
            f"{project.project.address} has compiled code, and Gusset cannot compile for "
            f"{platform.name} on {host_platform().name}. Build each platform on its own machine."
        )
    if (abi := filename.split("-")[-2]).startswith("cp") and abi != f"cp{python.replace('.', '')}":
        raise GussetError(
            f"{project.project.address} is compiled for Python {project.project.python}, and "
            f'{environment.stack} has {python}.\nGive the project python="{python}", then run '
            f"{project.project.lock_command}"
        )


def _check_requirements(project: BuiltProject, locked: LockedStack) -> None:
    """Refuse a lock that is stale in a way that only the project's build backend can show."""
    stack, pins = locked.stack, locked.of_projects
    before = dict(pins.requirements).get(project.project.directory)
    now = chosen_requirements(project.contents.requires, stack.choice, pins.own)
    if before is not None and before != now and RULE not in stack.waive:
        changes = [
            *(f"+ {r}" for r in now if r not in before),
            *(f"- {r}" for r in before if r not in now),
        ]
        raise GussetError(
            f"{stack.address}: its lock is stale: the requirements of {project.project.address} "
            f"have changed ({first_few(changes, 5)}).\nRun {stack.lock_command}\n"
            f'If its build gives other requirements each time, add waive=["{RULE}"].'
        )


async def with_metadata(
    installable: Installable, projects: Iterable[BuiltProject], platform: Platform | None = None
) -> Installable:
    """Add projects to an environment, each in the place of any package of its name."""
    environment, wheels = installable.environment, [installable.wheels]
    pins = {pin.name: pin for pin in environment.packages}
    projects = list(projects)
    for one, other in combinations(projects, 2):
        if error := shared_module_error(one.project, one.members, other.project, other.members):
            raise error
    for project in projects:
        check_fit(project, environment, platform or host_platform())
        if installable.locked:
            _check_requirements(project, installable.locked)
        pins[project.pin.name] = project.pin
        wheels.append(project.wheel)
    if len(wheels) == 1:
        return installable
    packages = tuple(pins.values())
    return Installable(replace(environment, packages=packages), await engine.merged(*wheels))
