"""`./pants run FILE`."""

import glob
import posixpath
import re
from dataclasses import dataclass

from pants.backend.python.target_types import PythonRunGoalUseSandboxField, PythonSourceField
from pants.core.goals.run import (
    RestartableField,
    RunDebugAdapterRequest,
    RunFieldSet,
    RunInSandboxBehavior,
    RunInSandboxRequest,
    RunRequest,
    RunSubsystem,
)
from pants.engine.fs import EMPTY_DIGEST
from pants.engine.rules import rule
from pants.engine.target import Target

from gusset.backend import engine
from gusset.backend.inputs.inference import FirstParty
from gusset.backend.options import GussetOptions
from gusset.backend.stacks.choice import declared_stack, default_stack, runs_with_pex
from gusset.backend.tools.programs import ProgramRequest, command_for, with_pex
from gusset.errors import GussetError
from gusset.inference.paths import parent

_RELATIVE_IMPORT = re.compile(rb"(?m)^[ \t]*from[ \t]+\.[\w.]*[ \t]+import\b")


@dataclass(frozen=True)
class RunFileFieldSet(RunFieldSet):
    required_fields = (PythonSourceField,)
    supports_debug_adapter = True
    run_in_sandbox_behavior = RunInSandboxBehavior.CUSTOM

    source: PythonSourceField


async def _target(file: RunFileFieldSet) -> Target:
    return await engine.target(file.address, str(file.address))


async def _python_arguments(source: PythonSourceField, ours: FirstParty) -> tuple[str, ...]:
    """Run a part of a package as a module, and any other file as a script."""
    path = source.file_path
    module = ours.modules.names.get(path, "")
    marker = await engine.globbed([glob.escape(posixpath.join(parent(path), "__init__.py"))])
    code = b"".join((await engine.contents(await engine.sources(source))).values())
    in_a_package = marker != EMPTY_DIGEST or _RELATIVE_IMPORT.search(code)
    if in_a_package and "." in module and f"/{path}".endswith(f"/{module.replace('.', '/')}.py"):
        return ("-m", module)
    return (f"./{path}" if path.startswith("-") else path,)


@rule
async def run_file(
    file: RunFileFieldSet, options: GussetOptions, run: RunSubsystem, ours: FirstParty
) -> RunRequest:
    target, path = await _target(file), file.source.file_path
    if await runs_with_pex([target], options):
        return await with_pex(await engine.run_with_pex(target))
    command = await command_for(
        ProgramRequest(
            path,
            await declared_stack(target) or await default_stack(options, path),
            (target.address,),
            (*await _python_arguments(file.source, ours), *run.args),
            from_a_copy=bool(target.get(PythonRunGoalUseSandboxField).value),
            restartable=target.get(RestartableField).value,
        )
    )
    return RunRequest(digest=command.digest, args=command.arguments)


@rule
async def debug_file(file: RunFileFieldSet, options: GussetOptions) -> RunDebugAdapterRequest:
    if not await runs_with_pex([await _target(file)], options):
        raise GussetError(
            "--debug-adapter does not work on a stack. Call breakpoint(), or give your editor's "
            "debugger the Python that ./pants export --resolve=STACK writes."
        )
    return await engine.debug_with_pex(await _target(file))


@rule
async def run_file_in_a_build_step(file: RunFileFieldSet) -> RunInSandboxRequest:
    """Leave `adhoc_tool` and its kin to Pants, since they cache what they run."""
    return await engine.run_in_sandbox_with_pex(await _target(file))


EXTRA_RULES = [*RunFileFieldSet.rules()]
