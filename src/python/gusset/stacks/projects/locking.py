"""Pinning the interpreter and the packages that build a project."""

import email.message
import re
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path

from packaging.requirements import Requirement

from gusset.errors import GussetError
from gusset.model import toolchains
from gusset.model.locking import Policy
from gusset.model.platforms import AMD64, PLATFORMS, Platform, host_platform
from gusset.model.projects import Project, ProjectTree
from gusset.model.stacks import lockfile, own_locks
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.pins import Environment, Interpreter, name_of
from gusset.model.stacks.stack import Stack
from gusset.model.toolchains import CUDA, FRAMEWORKS, RUST, Tool, Toolchain
from gusset.stacks.builds import needs
from gusset.stacks.builds.directory import BuildDirectory, BuildError, build_system
from gusset.stacks.builds.tool_locks import ToolLocker
from gusset.stacks.client_caches import client_cache
from gusset.stacks.conda import solve_interpreter
from gusset.stacks.lock_updates import (
    GeneratedLock,
    for_each_host,
    merge,
    previous,
    report_changes,
    title_suffix,
)
from gusset.stacks.projects.checkouts import working_copy
from gusset.stacks.reading.projects import ProjectFiles, list_files, workspace_root
from gusset.stacks.reading.requirements import normalise
from gusset.stacks.resolving.indexes import Indexes
from gusset.stacks.resolving.pin_files import with_files
from gusset.stacks.resolving.solving import solve
from gusset.stacks.resolving.uv import ResolverInput, Uv
from gusset.stacks.resolving.uv_output import UvError
from gusset.store.context import Context

_metadata: dict[tuple[Path, str], email.message.Message] = {}
_asking = threading.Lock()


def generate(
    context: Context, tree: ProjectTree, old: Lock, policy: Policy, stacks: Iterable[Stack] = ()
) -> GeneratedLock:
    """Lock for amd64, this machine, and the platforms of `stacks` and of the old lock."""
    project, root, host = tree.project, Path(context.machine.build_root), host_platform()
    locker = ToolLocker(context, project, policy)
    locker.keep(old)
    wanted, on_host = _wanted(root, tree), dict[str, str]()

    def versions(platform: Platform) -> dict[str, str]:
        return {pin.name: pin.version for pin in previous(policy, old.packages, platform) or ()}

    def lock(platform: Platform) -> GeneratedLock:
        before = versions(platform)
        python = previous(policy, old.interpreter, platform)
        if not (python and _fits(python, project) and policy.keeps("python")):
            python = _interpreter(context, root, tree, platform)
        kept = {n: v for n, v in (before or versions(AMD64)).items() if policy.keeps(n)}
        preferred = on_host | kept  # So that all build the same wheel of plain Python.
        if platform == host:
            environment, tools = _ask_backend(
                context, root, tree, python, wanted, preferred, locker
            )
            on_host.update((pin.name, pin.version) for pin in environment.packages)
        else:
            environment, tools = _pin(
                context, root, tree, platform, python, wanted, preferred, locker
            )
        after = {pin.name: pin.version for pin in environment.packages}
        files = {
            lockfile.interpreter_file(platform): lockfile.render_json(project, python),
            lockfile.packages_file(platform): lockfile.render_packages(
                project, environment.packages
            ),
        }
        where = title_suffix(platform)
        report = report_changes(f"{project.address} (its build backend{where})", before, after)
        parts = [GeneratedLock(files, report, frozenset({*after, "python"}))]
        if tools or any(map(toolchains.is_compiled, tree.own_paths)):
            name = toolchains.file_for(platform=platform)
            parts.append(locker.part(name, tools, old, f"{project.address} (its toolchain{where})"))
        return merge(parts)

    names = {AMD64.name, *(name for stack in stacks for name in stack.platforms)}
    names.update(name for name, p in PLATFORMS.items() if lockfile.packages_file(p) in old.files)
    return for_each_host(context, old, names, lock)


def core_metadata(context: Context, root: Path, project: Project) -> email.message.Message:
    """Ask a project's backend for its METADATA file, at the versions in its lock if it has one."""
    with _asking:
        if (root, project.directory) not in _metadata:
            old, host = Lock.read(project, root), host_platform()
            preferred = {p.name: p.version for p in previous(Policy(), old.packages, host) or ()}
            tree = ProjectTree(project, tuple(list_files(root, context.machine.client_environ())))
            python = previous(Policy(), old.interpreter, host)
            if not (python and _fits(python, project)):
                python = _interpreter(context, root, tree, host)
            locker = ToolLocker(context, project)
            locker.keep(old, always=True)
            wanted = _wanted(root, tree)
            _ask_backend(context, root, tree, python, wanted, preferred, locker, describes=True)
    return _metadata[root, project.directory]


def _ask_for_metadata(build: BuildDirectory) -> email.message.Message:
    name = build.hooks().prepare_metadata_for_build_wheel(str(build.output))
    return email.message_from_string((build.output / name / "METADATA").read_text())


def _fits(python: Interpreter, project: Project) -> bool:
    return f"{python.version}.".startswith(f"{project.python}.")


def _as_a_stack(project: Project) -> Stack:
    return Stack(project.directory, project.name, "cpu", project.python, ())


def _interpreter(
    context: Context, root: Path, tree: ProjectTree, platform: Platform
) -> Interpreter:
    """Prefer the interpreter that Gusset runs on, which every machine has already.

    A framework's gigabytes are unpacked for each interpreter, so with one, choose as a stack does.
    """
    project = tree.project
    own = own_locks.environment("gusset", [], context.machine.gusset_home, platform).interpreter
    if _fits(own, project) and set(FRAMEWORKS).isdisjoint(map(name_of, _wanted(root, tree))):
        return own
    return solve_interpreter(context, _as_a_stack(project), platform)


def _wanted(root: Path, tree: ProjectTree) -> set[str]:
    directory = root / tree.project.directory
    declared = map(str, build_system(directory)["requires"])
    return {*declared, *tree.project.requires, *needs.frameworks(directory, tree.own_paths)}


def _ask_backend(
    context: Context,
    root: Path,
    tree: ProjectTree,
    python: Interpreter,
    wanted: set[str],
    preferred: Mapping[str, str],
    locker: ToolLocker,
    *,
    describes: bool = False,
) -> tuple[Environment, tuple[Tool, ...]]:
    """Pin the `wanted` build requirements, and add to them what the backend names or imports."""
    project, host = tree.project, host_platform()
    files = ProjectFiles.read(root, project.directory)
    while True:
        environment, tools = _pin(context, root, tree, host, python, wanted, preferred, locker)
        toolchain = Toolchain((*toolchains.own_tools(context.machine.gusset_home), *tools))
        try:
            with working_copy(context, root, tree, environment, toolchain) as copy:
                hooks = copy.build.hooks()
                asked = {
                    *hooks.get_requires_for_build_wheel(),
                    *hooks.get_requires_for_build_sdist(),
                }
                if asked <= wanted:
                    if describes or files.is_dynamic:  # Its stacks are about to ask.
                        _metadata[root, project.directory] = _ask_for_metadata(copy.build)
                    return environment, tools
        except BuildError as error:
            asked = {n for n in FRAMEWORKS if f"No module named '{n}'" in str(error)}
            if asked <= wanted:
                raise
        wanted |= asked


def _pin(
    context: Context,
    root: Path,
    tree: ProjectTree,
    platform: Platform,
    python: Interpreter,
    wanted: set[str],
    preferred: Mapping[str, str],
    locker: ToolLocker,
) -> tuple[Environment, tuple[Tool, ...]]:
    project, directory, paths = tree.project, root / tree.project.directory, tree.own_paths
    files = ProjectFiles.read(root, project.directory)
    limits = _limits(files, set(map(name_of, wanted)).intersection(FRAMEWORKS))
    environment = _resolve(context, project, platform, python, wanted | limits, preferred)
    series = toolchains.cuda_series(environment.packages)
    tools = {
        CUDA: series if needs.needs_cuda(directory, paths) else None,
        RUST: needs.rust_series(directory, root, wanted),
    }
    return environment, locker.pin(
        tools, platform, compiles=any(map(toolchains.is_compiled, paths))
    )


def _limits(files: ProjectFiles, frameworks: set[str]) -> set[str]:
    """Keep frameworks to the versions that the project runs with, which its stacks will have."""
    texts = (text for text in files.declared.dependencies or () if name_of(text) in frameworks)
    parsed = (Requirement(normalise(text, files.declared.path, frameworks)) for text in texts)
    return {re.sub(r"\+[\w.]+", "", f"{r.name}{r.specifier}") for r in parsed if not r.marker}


def _resolve(
    context: Context,
    project: Project,
    platform: Platform,
    python: Interpreter,
    requirements: Iterable[str],
    preferred: Mapping[str, str],
) -> Environment:
    origin = f"{project.address}: its build requirements"
    texts = tuple(sorted(normalise(str(text), origin) for text in requirements))
    given = ResolverInput(texts, preferred=preferred, wheels_only=True)
    top = workspace_root(Path(context.machine.build_root), project.directory)
    indexes = Indexes.of(context, [top])
    with client_cache() as scratch:
        # uv builds nothing here, so any Python of this machine serves it.
        own = own_locks.environment("gusset", [], context.machine.gusset_home).interpreter
        uv = Uv(context, _as_a_stack(project), platform, python, own, scratch, indexes=indexes)
        try:
            pins = with_files(uv, given, solve(uv, given))
        except UvError as error:
            raise GussetError(
                f"{origin} cannot be met with wheels from the index:\n{error}\nCorrect them, or "
                "check that the index can be reached."
            ) from None
    return Environment(f"the build of {project.address}", python, tuple(pins.values()))
