"""`./pants run STACK -- PROGRAM`."""

from dataclasses import dataclass

from pants.core.goals.run import RunFieldSet, RunInSandboxBehavior, RunRequest, RunSubsystem
from pants.engine.rules import rule

from gusset.backend.targets.stacks import AcceleratorField
from gusset.backend.tools.programs import ProgramRequest, command_for
from gusset.errors import GussetError


@dataclass(frozen=True)
class RunStackFieldSet(RunFieldSet):
    required_fields = (AcceleratorField,)
    run_in_sandbox_behavior = RunInSandboxBehavior.NOT_SUPPORTED


@rule
async def run_on_a_stack(stack: RunStackFieldSet, run: RunSubsystem) -> RunRequest:
    if not run.args:
        raise GussetError(
            f"Name a program to run on {stack.address}, as in ./pants run {stack.address} -- python"
        )
    program, *arguments = run.args
    if program.endswith(".py") or program == "-m":
        program, arguments = "python", list(run.args)
    command = await command_for(
        ProgramRequest(program, stack.address, (), tuple(arguments), program=program)
    )
    return RunRequest(digest=command.digest, args=command.arguments)


EXTRA_RULES = [*RunStackFieldSet.rules()]
