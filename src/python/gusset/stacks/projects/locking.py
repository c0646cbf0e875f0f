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
from gusset.model.platforms import AMD64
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
from gusset.stacks.lock_updates import GeneratedLock, merge, previous, report_changes
from gusset.stacks.projects.checkouts import working_copy
from gusset.stacks.reading.projects import ProjectFiles, list_files, workspace_root
from gusset.stacks.reading.requirements import normalise
from gusset.stacks.resolving.indexes import Indexes
from gusset.stacks.resolving.uv import ResolverInput, Uv
from gusset.stacks.resolving.uv_output import UvError
from gusset.store.context import Context

_metadata: dict[tuple[Path, str], email.message.Message] = {}
_asking = threading.Lock()


def generate(context: Context, tree: ProjectTree, old: Lock, policy: Policy) -> GeneratedLock:
    project, root = tree.project, Path(context.machine.build_root)
    before = {pin.name: pin.version for pin in previous(policy, old.packages, AMD64) or ()}
    python = previous(policy, old.interpreter, AMD64)
    if not (python and _fits(python, project) and policy.keeps("python")):
        python = _interpreter(context, root, tree)
    preferred = {name: version for name, version in before.items() if policy.keeps(name)}
    locker = ToolLocker(context, project, policy)
    locker.keep(old)
    environment, tools = _ask_backend(context, root, tree, python, preferred, locker)
    after = {pin.name: pin.version for pin in environment.packages}
    files = {
        lockfile.interpreter_file(AMD64): lockfile.render_json(project, python),
        lockfile.packages_file(AMD64): lockfile.render_packages(project, environment.packages),
    }
    report = report_changes(f"{project.address} (its build backend)", before, after)
    parts = [GeneratedLock(files, report, frozenset({*after, "python"}))]
    if tools or any(map(toolchains.is_compiled, tree.own_paths)):
        parts.append(locker.part(toolchains.FILE, tools, old, f"{project.address} (its toolchain)"))
    return merge(parts)


def core_metadata(context: Context, root: Path, project: Project) -> email.message.Message:
    """Ask a project's backend for its METADATA file, at the versions in its lock if it has one."""
    with _asking:
        if (root, project.directory) not in _metadata:
            old = Lock.read(project, root)
            preferred = {p.name: p.version for p in previous(Policy(), old.packages, AMD64) or ()}
            tree = ProjectTree(project, tuple(list_files(root, context.machine.client_environ())))
            python = previous(Policy(), old.interpreter, AMD64)
            if not (python and _fits(python, project)):
                python = _interpreter(context, root, tree)
            locker = ToolLocker(context, project)
            locker.keep(old, always=True)
            _ask_backend(context, root, tree, python, preferred, locker, describes=True)
    return _metadata[root, project.directory]


def _ask_for_metadata(build: BuildDirectory) -> email.message.Message:
    name = build.hooks().prepare_metadata_for_build_wheel(str(build.output))
    return email.message_from_string((build.output / name / "METADATA").read_text())


def _fits(python: Interpreter, project: Project) -> bool:
    return f"{python.version}.".startswith(f"{project.python}.")


def _as_a_stack(project: Project) -> Stack:
    return Stack(project.directory, project.name, "cpu", project.python, ())


def _interpreter(context: Context, root: Path, tree: ProjectTree) -> Interpreter:
    """Prefer the interpreter that Gusset runs on, which every machine has already.

    A framework's gigabytes are unpacked for each interpreter, so with one, choose as a stack does.
    """
    project = tree.project
    own = own_locks.environment("gusset", [], context.machine.gusset_home).interpreter
    if _fits(own, project) and set(FRAMEWORKS).isdisjoint(map(name_of, _wanted(root, tree))):
        return own
    return solve_interpreter(context, _as_a_stack(project), AMD64)


def _wanted(root: Path, tree: ProjectTree) -> set[str]:
    directory = root / tree.project.directory
    declared = map(str, build_system(directory)["requires"])
    return {*declared, *tree.project.requires, *needs.frameworks(directory, tree.own_paths)}


def _ask_backend(
    context: Context,
    root: Path,
    tree: ProjectTree,
    python: Interpreter,
    preferred: Mapping[str, str],
    locker: ToolLocker,
    *,
    describes: bool = False,
) -> tuple[Environment, tuple[Tool, ...]]:
    """Pin a project's build requirements, and then any more that its backend names or imports."""
    project, directory, wanted = tree.project, root / tree.project.directory, _wanted(root, tree)
    files = ProjectFiles.read(root, project.directory)
    has_cuda = needs.needs_cuda(directory, tree.own_paths)
    while True:
        limits = _limits(files, set(map(name_of, wanted)).intersection(FRAMEWORKS))
        environment = _resolve(context, project, python, wanted | limits, preferred)
        series = toolchains.cuda_series(environment.packages) if has_cuda else None
        tools = locker.pin({CUDA: series, RUST: needs.rust_series(directory, root, wanted)})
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


def _limits(files: ProjectFiles, frameworks: set[str]) -> set[str]:
    """Keep frameworks to the versions that the project runs with, which its stacks will have."""
    texts = (text for text in files.declared.dependencies or () if name_of(text) in frameworks)
    parsed = (Requirement(normalise(text, files.declared.path, frameworks)) for text in texts)
    return {re.sub(r"\+[\w.]+", "", f"{r.name}{r.specifier}") for r in parsed if not r.marker}


def _resolve(
    context: Context,
    project: Project,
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
        uv = Uv(context, _as_a_stack(project), AMD64, python, python, scratch, indexes=indexes)
        try:
            pins = uv.with_files(given, uv.solve(given))
        except UvError as error:
            raise GussetError(
                f"{origin} cannot be met with wheels from the index:\n{error}\nCorrect them, or "
                "check that the index can be reached."
            ) from None
    return Environment(f"the build of {project.address}", python, tuple(pins.values()))
