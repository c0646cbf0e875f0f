"""The variables of a process that runs in a stack's virtualenv."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from gusset.model.platforms import SYSTEM_PATH
from gusset.model.stacks.pins import Environment

# They point into this machine's store, which a container does not have.
OF_THE_STORE = ("PATH", "VIRTUAL_ENV", "TORCH_EXTENSIONS_DIR")


def virtualenv_variables(
    environment: Environment,
    venv: Path,
    extensions: Path,
    source_roots: Iterable[str],
    declared: Mapping[str, str],
) -> dict[str, str]:
    return {
        "LANG": "C.UTF-8",
        "TZ": "UTC",
        "VIRTUAL_ENV": str(venv),
        "GUSSET_STACK": environment.stack.rpartition(":")[2],
        "PYTHONDONTWRITEBYTECODE": "1",
        "TORCH_EXTENSIONS_DIR": str(extensions),
        **declared,
        "PATH": f"{venv}/bin:{declared.get('PATH', SYSTEM_PATH)}",
        "PYTHONPATH": ":".join(filter(None, [*source_roots, declared.get("PYTHONPATH")])),
    }
