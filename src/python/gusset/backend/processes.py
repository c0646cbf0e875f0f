"""Turning a request into a process, and what the process leaves into a result."""

from __future__ import annotations

import copy
import glob
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

from pants.engine.fs import EMPTY_DIGEST, Digest
from pants.engine.process import FallibleProcessResult, Process, ProcessCacheScope
from pants.util.logging import LogLevel

from gusset.backend import code, engine, fork_server
from gusset.backend.session import CODE_COPIES, NAMED_CACHE
from gusset.errors import GussetError
from gusset.model import codec, handoff
from gusset.model.requests import BUILT_WHEELS, REQUEST_FILE, RESULT_FILE, Request

R = TypeVar("R")

MAIN = "gusset/processes/main.py"
_HANDOFFS = ".gusset/runs"
CACHES = {NAMED_CACHE: _HANDOFFS}
FIND_HANDOFF = f"read -r host </proc/sys/kernel/hostname; run={_HANDOFFS}/$host-$PPID"
# Takes the script as $0 and the handler as $1. The paths of Python and of the code differ between
# machines, so they are no arguments. Without -B, Python keeps bytecode beside the daemon's copy of
# the code.
_START = (
    f"{FIND_HANDOFF}; "
    f'IFS= read -r python <"$run/{handoff.PYTHON_FILE}" && exec "$python" -I -X utf8 '
    f'"{_HANDOFFS}/{CODE_COPIES}/$host-$PPID/$0" "$1" "$run" {REQUEST_FILE}'
)
# A remote lookup must win against a local run that would download gigabytes or take a GPU.
REMOTE_CACHE_PATIENCE_MILLIS = 120_000


@dataclass(frozen=True)
class Call(Generic[R]):
    """A request, and the process that answers it."""

    request: Request[R]
    process: Process
    wheels: Digest = EMPTY_DIGEST


async def prepare(
    request: Request[R],
    description: str,
    *,
    inputs: Digest = EMPTY_DIGEST,
    wheels: Digest = EMPTY_DIGEST,
    output_files: Iterable[str] = (),
    output_directories: Iterable[str] = (),
    cache_scope: ProcessCacheScope = ProcessCacheScope.PER_SESSION,
    level: LogLevel = LogLevel.DEBUG,
) -> Call[R]:
    handler = f"gusset.{request.chosen_handler()}"
    script = fork_server.SCRIPT if request.may_be_forked else MAIN
    keys = (
        code.key(script.removesuffix(".py").replace("/", ".")),
        code.key(handler.partition(":")[0]),
    )
    request_file = await engine.created({REQUEST_FILE: codec.dumps(request).encode()})
    process = Process(
        ("/bin/sh", "-c", _START, script, handler, *keys),
        description=description,
        level=level,
        input_digest=await engine.merged(inputs, request_file),
        immutable_input_digests={}
        if wheels == EMPTY_DIGEST
        else {f".gusset/{BUILT_WHEELS}": wheels},
        append_only_caches=CACHES,
        output_files=(*output_files, RESULT_FILE),
        output_directories=output_directories,
        cache_scope=cache_scope,
        remote_cache_speculation_delay_millis=REMOTE_CACHE_PATIENCE_MILLIS,
    )
    return Call(request, process, wheels)


def again(process: Process) -> Process:
    """Copy a process, with the same cache key, so that Pants does not remember its result."""
    other, delay = copy.copy(process), process.remote_cache_speculation_delay_millis + 1
    object.__setattr__(other, "remote_cache_speculation_delay_millis", delay)
    return other


async def result_of(request: Request[R], done: FallibleProcessResult) -> R | None:
    """Read a process's result. One that ended in an error has none."""
    files = await engine.contents(await engine.subset(done.output_digest, [RESULT_FILE]))
    return codec.loads(request.result_type(), files[RESULT_FILE]) if files else None


def _failure(call: Call[R], done: FallibleProcessResult) -> GussetError:
    message = done.stderr.decode(errors="replace").strip()
    return GussetError(message or f"{call.process.description}: exit code {done.exit_code}")


async def _outputs(call: Call[R], done: FallibleProcessResult) -> Digest:
    files = (glob.escape(path) for path in call.process.output_files if path != RESULT_FILE)
    directories = (f"{path}/**" for path in call.process.output_directories)
    return await engine.subset(done.output_digest, [*files, *directories])


async def run_for_files(call: Call[R]) -> tuple[R, Digest]:
    """Run a process for its result and its other outputs. If it fails, raise its own message."""
    done = await engine.execute(call.process)
    if done.exit_code:
        raise _failure(call, done)
    return cast(R, await result_of(call.request, done)), await _outputs(call, done)


async def run_for_any_result(call: Call[R]) -> tuple[R, Digest]:
    """Do as `run_for_files`, but also take a result that is not to be cached."""
    done = await engine.execute(call.process)
    if (result := await result_of(call.request, done)) is None:
        raise _failure(call, done)
    return result, await _outputs(call, done)


async def run(
    request: Request[R],
    description: str,
    *,
    inputs: Digest = EMPTY_DIGEST,
    wheels: Digest = EMPTY_DIGEST,
    cache_scope: ProcessCacheScope = ProcessCacheScope.PER_SESSION,
) -> R:
    call = await prepare(
        request, description, inputs=inputs, wheels=wheels, cache_scope=cache_scope
    )
    return (await run_for_files(call))[0]
