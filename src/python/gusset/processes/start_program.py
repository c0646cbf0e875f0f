"""Leases a program's devices, and then becomes that program. Run as: start_program.py [COPY]

COPY is a directory that holds the code in the working directory's place. The program inherits the
locks that keep its lease and its virtualenv, so both last exactly as long as it does.
"""

import difflib
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from gusset.devices import placement
from gusset.devices.host import Host
from gusset.errors import GussetError, exit_status
from gusset.execution.jit import claim_extensions_directory
from gusset.execution.virtualenvs import virtualenv_variables
from gusset.model import codec
from gusset.model.hardware import Need
from gusset.model.programs import DESCRIPTOR, Program
from gusset.store.layout import Store
from gusset.vendors.cpu import CPU
from gusset.vendors.registry import ACCELERATORS

# They would bring in code from outside the stack and the repository.
_DROPPED = ("PYTHONHOME", "PYTHONPATH", "PYTHONPLATLIBDIR")


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _without_a_lease(program: Program, host: Host) -> dict[str, str]:
    """The variables that keep frameworks on the CPU, unless the stack has devices here."""
    if (vendor := ACCELERATORS[program.accelerator]) is not CPU:
        if devices := host.inventory().of_kind(vendor.kind):
            if problem := vendor.problem(Need(program.accelerator, 1), devices[0]):
                raise GussetError(f"{program.environment.stack}: {problem.cause}. {problem.fix}.")
            return {}
        _say(f"This machine has no {vendor.kind.upper()}, so {program.name} runs on the CPU.")
    defaults = {**CPU.platform_variables, **CPU.variables(Need(program.accelerator, 0), ())}
    return {name: host.environ.get(name, value) for name, value in defaults.items()}


@contextmanager
def _device_variables(program: Program, host: Host) -> Iterator[dict[str, str]]:
    if program.devices is None:
        yield _without_a_lease(program, host)
        return
    need = Need(program.accelerator, program.devices)
    placed = placement.for_a_program(
        program.name, need, host.inventory(), program.environment.stack
    )
    with host.lease(program.name, need, placed.hardware, may_step_aside=False) as leased:
        yield host.variables(need, leased)


def main(copy: str = "") -> None:
    with open(DESCRIPTOR) as file:
        program = codec.loads(Program, file.read().rpartition("\n")[2])
    store, venv = Store.locate(os.environ), Path(program.virtualenv)
    store.path("pythons", program.environment.interpreter.key)
    if not store.path("envs", venv.name).exists():
        raise GussetError(f"{venv} has just been deleted. Try again.")
    roots = [os.path.abspath(os.path.join(copy, root)) for root in program.source_roots]
    own = {name: value for name, value in os.environ.items() if name not in _DROPPED}
    extensions = claim_extensions_directory(store, program.environment)
    environ = virtualenv_variables(program.environment, venv, extensions, roots, own)
    environ.update(program.variables)
    if "TZ" not in own:
        del environ["TZ"]  # A test's clock is in UTC, and a person's is the machine's.
    arguments = list(program.arguments)
    if copy and arguments and not arguments[0].startswith("-"):
        arguments[0] = os.path.join(copy, arguments[0])
    if not (path := shutil.which(program.program, path=environ["PATH"])):
        close = difflib.get_close_matches(program.program, os.listdir(venv / "bin"), n=1)
        raise GussetError(
            f"Neither {program.environment.stack} nor PATH has a program {program.program!r}. "
            + (f"Did you mean {close[0]!r}?" if close else "Add its package to the stack.")
        )
    with store.scratch() as notes:
        host = Host(own, notes, _say, in_pants=False)
        with _device_variables(program, host) as imposed:
            os.execve(path, [path, *arguments], {**environ, **imposed})


if __name__ == "__main__":
    sys.exit(exit_status(lambda: main(*sys.argv[1:])))
