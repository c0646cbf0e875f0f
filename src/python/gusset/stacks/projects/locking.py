"""Pinning the interpreter and the packages that build a project."""

import email.message
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from gusset.errors import GussetError
from gusset.model.locking import Policy
from gusset.model.platforms import AMD64
from gusset.model.projects import Project, ProjectTree
from gusset.model.stacks import lockfile, own_locks
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.pins import Environment, Interpreter
from gusset.model.stacks.stack import Stack
from gusset.stacks.builds.wheel import BuildDirectory, build_system
from gusset.stacks.client_caches import client_cache
from gusset.stacks.conda import solve_interpreter
from gusset.stacks.lock_updates import GeneratedLock, previous, report_changes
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
        python = _interpreter(context, project)
    preferred = {name: version for name, version in before.items() if policy.keeps(name)}
    with _with_build_requirements(context, root, tree, python, preferred) as (build, environment):
        after = {pin.name: pin.version for pin in environment.packages}
        if ProjectFiles.read(root, project.directory).is_dynamic:  # Its stacks are about to ask.
            _metadata[root, project.directory] = _ask_for_metadata(build)
    files = {
        lockfile.interpreter_file(AMD64): lockfile.render_json(project, python),
        lockfile.packages_file(AMD64): lockfile.render_packages(project, environment.packages),
    }
    report = report_changes(f"{project.address} (its build backend)", before, after)
    return GeneratedLock(files, report, frozenset({*after, "python"}))


def core_metadata(context: Context, root: Path, project: Project) -> email.message.Message:
    """Ask a project's backend for its METADATA file, at the versions in its lock if it has one."""
    with _asking:
        if (root, project.directory) not in _metadata:
            old = Lock.read(project, root)
            preferred = {p.name: p.version for p in previous(Policy(), old.packages, AMD64) or ()}
            python = previous(Policy(), old.interpreter, AMD64)
            python = python if python and _fits(python, project) else _interpreter(context, project)
            tree = ProjectTree(project, tuple(list_files(root, context.machine.client_environ())))
            with _with_build_requirements(context, root, tree, python, preferred) as (build, _):
                _metadata[root, project.directory] = _ask_for_metadata(build)
    return _metadata[root, project.directory]


def _ask_for_metadata(build: BuildDirectory) -> email.message.Message:
    name = build.hooks().prepare_metadata_for_build_wheel(str(build.output))
    return email.message_from_string((build.output / name / "METADATA").read_text())


def _fits(python: Interpreter, project: Project) -> bool:
    return f"{python.version}.".startswith(f"{project.python}.")


def _as_a_stack(project: Project) -> Stack:
    return Stack(project.directory, project.name, "cpu", project.python, ())


def _interpreter(context: Context, project: Project) -> Interpreter:
    """Prefer the interpreter that Gusset runs on, which every machine has already."""
    own = own_locks.environment("gusset", [], context.machine.gusset_home).interpreter
    return own if _fits(own, project) else solve_interpreter(context, _as_a_stack(project), AMD64)


@contextmanager
def _with_build_requirements(
    context: Context,
    root: Path,
    tree: ProjectTree,
    python: Interpreter,
    preferred: Mapping[str, str],
) -> Iterator[tuple[BuildDirectory, Environment]]:
    """Install a project's build requirements, and then any more that its backend names."""
    project = tree.project
    wanted = {*build_system(root / project.directory)["requires"], *project.requires}
    while True:
        environment = _resolve(context, project, python, wanted, preferred)
        with working_copy(context, root, tree, environment) as copy:
            hooks = copy.build.hooks()
            asked = {*hooks.get_requires_for_build_wheel(), *hooks.get_requires_for_build_sdist()}
            if asked <= wanted:
                yield copy.build, environment
                return
        wanted |= asked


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
