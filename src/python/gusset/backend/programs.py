"""Starting Gusset's processes: their code, their request, and how they find their Python."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from pants.engine.fs import EMPTY_DIGEST, Digest
from pants.engine.process import FallibleProcessResult, Process, ProcessCacheScope
from pants.engine.rules import Rule, collect_rules, rule
from pants.util.logging import LogLevel

import gusset
from gusset import codec
from gusset.backend import engine
from gusset.backend.products import Program, ProgramRequest
from gusset.backend.run import NAMED_CACHE, Installation
from gusset.errors import GussetError
from gusset.launcher import runtime
from gusset.processes import handoff
from gusset.processes.closure import import_closure

PACKAGE = Path(gusset.__file__).parent

_CODE = ".gusset/code"
_HANDOFFS = ".gusset/runs"
_WHEELS = f".gusset/{handoff.BUILT_WHEELS}"
_REQUEST = ".gusset/request.json"
# Takes the entry module as $1. The path of Python differs between machines, so it is no argument.
_START = (
    f"read -r host </proc/sys/kernel/hostname; run={_HANDOFFS}/$host-$PPID; "
    f'IFS= read -r python <"$run/{handoff.PYTHON_FILE}" && '
    f'exec "$python" -IB -X utf8 {_CODE}/gusset/processes/main.py "$1" "$run" {_REQUEST}'
)
# A remote lookup must win against a local run that would download gigabytes or take a GPU.
REMOTE_CACHE_PATIENCE_MILLIS = 120_000


@rule
async def collect_program(request: ProgramRequest, installation: Installation) -> Program:
    """Only the code that can run is in a process's key, with the pins of the libraries it uses.

    The files are read past Pants's watcher, so the launcher restarts the daemon after an edit.
    """
    module = f"gusset.processes.{request.module}"
    closure = import_closure(PACKAGE, ("gusset.processes.main", module))
    used = {runtime.DEPENDENCIES.get(name) for name in closure.external}
    pins = runtime.read_pins(installation.runtime)
    libraries = [pins.interpreter.key, *(pin.sha256 for pin in pins.packages if pin.name in used)]
    files = {**closure.files, "libraries.json": codec.dumps(libraries).encode()}
    return Program(module, await engine.created(files))


async def process(
    module: str,
    request: object,
    description: str,
    *,
    inputs: Digest = EMPTY_DIGEST,
    wheels: Digest = EMPTY_DIGEST,
    output_files: Iterable[str] = (),
    output_directories: Iterable[str] = (),
    cache_scope: ProcessCacheScope = ProcessCacheScope.PER_SESSION,
    level: LogLevel = LogLevel.DEBUG,
) -> Process:
    program = await engine.program(module)
    request_file = await engine.created({_REQUEST: codec.dumps(request).encode()})
    return Process(
        ("/bin/sh", "-c", _START, "gusset", program.module),
        description=description,
        level=level,
        input_digest=await engine.merged(inputs, request_file),
        immutable_input_digests={
            _CODE: program.digest,
            **({} if wheels == EMPTY_DIGEST else {_WHEELS: wheels}),
        },
        append_only_caches={NAMED_CACHE: _HANDOFFS},
        output_files=output_files,
        output_directories=output_directories,
        cache_scope=cache_scope,
        remote_cache_speculation_delay_millis=REMOTE_CACHE_PATIENCE_MILLIS,
    )


async def succeed(command: Process) -> FallibleProcessResult:
    """Run a process, and if it fails raise its own message with nothing around it."""
    result = await engine.execute(command)
    if result.exit_code:
        message = result.stderr.decode(errors="replace").strip()
        raise GussetError(message or f"{command.description}: exit code {result.exit_code}")
    return result


def rules() -> Iterable[Rule]:
    return collect_rules()
