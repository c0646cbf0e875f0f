"""From some code and a stack to the command that starts Python on them, for `run` and `repl`."""

import copy
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from pants.backend.python.target_types import PythonSourceField
from pants.build_graph.address import Address
from pants.core.goals.repl import ReplRequest
from pants.core.goals.run import RunRequest
from pants.engine.fs import Digest
from pants.engine.rules import rule
from pants.engine.target import SourcesField
from pants.engine.unions import UnionMembership
from pants.option.global_options import GlobalOptions
from pants.source.source_root import AllSourceRoots

from gusset.backend import engine, processes
from gusset.backend.inputs import own_code
from gusset.backend.inputs.closures import closure_of
from gusset.backend.inputs.generated_files import for_the_working_tree, roots_on
from gusset.backend.inputs.project_builds import built_for, built_on
from gusset.backend.inputs.shadows import namesakes_of
from gusset.backend.notices import post
from gusset.backend.options import GussetOptions
from gusset.backend.session import Installation
from gusset.backend.stacks.declarations import stack_at
from gusset.backend.stacks.downloads import downloads_of
from gusset.backend.stacks.locks import locked_stack
from gusset.backend.tests.hardware import inventory_for
from gusset.backend.tools.program_environments import environment_for
from gusset.backend.versions import Get
from gusset.devices import placement
from gusset.model import codec
from gusset.model.hardware import Need
from gusset.model.platforms import host_platform
from gusset.model.programs import DESCRIPTOR, HANDOVER, DownloadsRequest, Program, VirtualenvRequest
from gusset.model.stacks.downloads import hub_variables

Started = TypeVar("Started", RunRequest, ReplRequest)

_FROM_A_COPY = (
    "A build rewrites these tracked files, so your code was imported from a temporary copy that "
    "has the new ones. To run it in place, take them out of git:"
)
_START = "gusset/processes/start_program.py"
_SCRIPT = ".gusset/start.sh"
_CHROOT = "{chroot}"  # Pants puts the directory that holds the digest in its place.


@dataclass(frozen=True)
class ProgramRequest:
    name: str
    stack: Address
    code: tuple[Address, ...]  # If there is none, all of the repository's can be imported.
    arguments: tuple[str, ...]
    program: str = "python"
    from_a_copy: bool = False
    restartable: bool = False


@dataclass(frozen=True)
class Command:
    digest: Digest
    arguments: Sequence[str]


async def command_for(request: ProgramRequest) -> Command:
    return await Get(Command, ProgramRequest, request)


async def with_input(arguments: Sequence[str]) -> tuple[str, ...]:
    """Give a program that Pants itself runs the standard input that the launcher held back."""
    if not (handover := (await engine.variables([HANDOVER])).get(HANDOVER)):
        return tuple(arguments)
    return ("/bin/sh", "-c", '[ -t 0 ] || command exec <"$0/0"; exec "$@"', handover, *arguments)


async def with_pex(request: Started) -> Started:
    """Adapt what Pants's own rules would start to the launcher."""
    adapted = copy.copy(request)
    object.__setattr__(adapted, "args", await with_input(request.args))
    return adapted


@rule
async def prepare_program(
    request: ProgramRequest,
    options: GussetOptions,
    global_options: GlobalOptions,
    installation: Installation,
    source_roots: AllSourceRoots,
    unions: UnionMembership,
) -> Command:
    devices = options.devices_to_lease
    locked = await locked_stack(await stack_at(request.stack), host_platform())
    if devices:  # Before gigabytes are installed.
        need = Need(locked.stack.accelerator, devices)
        placement.for_a_program(request.name, need, await inventory_for(need), locked.stack.address)
    namesakes = await namesakes_of(request.stack, with_test_runner=True)
    closure = await closure_of([*request.code, *namesakes])
    projects = (
        await built_for(closure, locked.stack) if request.code else await built_on(locked.stack)
    )
    installable = await environment_for(locked, projects)
    generated = await for_the_working_tree(projects)
    virtualenv = await processes.run(
        VirtualenvRequest(installable.environment, generated.obsolete),
        f"Install {request.stack}",
        inputs=generated.new,
        wheels=installable.wheels,
    )
    # What Pants generates, and what a build makes of a tracked file, exists only in a copy.
    copied = (
        request.from_a_copy
        or bool(generated.tracked and request.code)
        or any(each.get(SourcesField).can_generate(PythonSourceField, unions) for each in closure)
    )
    digests = []
    for path in generated.tracked if request.code else ():
        await post(_FROM_A_COPY, f"- {path}")
    if copied:
        digests.append(
            (await own_code.with_builds(await own_code.for_tests(closure), projects)).digest
        )
    roots = own_code.source_roots((await engine.python_sources(closure)).source_roots, projects)
    variables = {}
    if downloads := [each for each in await downloads_of(closure) if each.snapshot]:
        root = await processes.run(DownloadsRequest(tuple(downloads)), "Fetch models")
        variables = hub_variables(downloads, root)
    program = Program(
        request.name,
        installable.environment,
        virtualenv,
        locked.stack.accelerator,
        devices,
        (
            *(() if copied else generated.first_roots),
            *(roots if request.code else await roots_on(locked.stack, source_roots)),
        ),
        request.arguments,
        tuple(variables.items()),
        request.program,
    )
    start = shlex.join([str(installation.python), "-I", str(installation.code / _START)])
    # The shell never reads the second line. The first passes on no argument but the copy's path.
    script = f'exec {start} "${{1-}}" {DESCRIPTOR}<"$0"\n{codec.dumps(program)}'
    digest = await engine.merged(*digests, await engine.created({_SCRIPT: script.encode()}))
    path = f"{_CHROOT}/{_SCRIPT}"
    # A program that Pants itself runs keeps the daemon busy, has no controlling terminal, and is
    # killed 3 s after Ctrl-C. So the launcher runs it, unless Pants must restart it or keep a copy.
    handover = (await engine.variables([HANDOVER])).get(HANDOVER)
    if handover and not (copied or request.restartable or global_options.loop):
        destination = f"{handover}/{DESCRIPTOR}"
        return Command(digest, ("/bin/sh", "-c", 'exec cat "$0" >"$1"', path, destination))
    return Command(digest, await with_input(("/bin/sh", path, _CHROOT if copied else "")))
