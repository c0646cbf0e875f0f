"""The variables of a process that runs in a stack's virtualenv."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path

from gusset.store.layout import Store
from gusset.store.pins import Environment
from gusset.testing.jit import claim_extensions_directory

# They point into this machine's store, which a container does not have.
OF_THE_STORE = ("PATH", "VIRTUAL_ENV", "TORCH_EXTENSIONS_DIR")

_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


def virtualenv_variables(
    store: Store,
    environment: Environment,
    venv: Path,
    source_roots: Iterable[str],
    declared: Mapping[str, str],
) -> dict[str, str]:
    return {
        "LANG": "C.UTF-8",
        "TZ": "UTC",
        "VIRTUAL_ENV": str(venv),
        "GUSSET_STACK": environment.stack.rpartition(":")[2],
        "PYTHONDONTWRITEBYTECODE": "1",
        "TORCH_EXTENSIONS_DIR": str(claim_extensions_directory(store, environment)),
        **declared,
        "PATH": f"{venv}/bin:{declared.get('PATH', _SYSTEM_PATH)}",
        "PYTHONPATH": ":".join(filter(None, [*source_roots, declared.get("PYTHONPATH")])),
    }
