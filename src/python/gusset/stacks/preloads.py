"""Wheels that link to a library in the stack, and expect the system's loader to find it.

The usual remedy is LD_LIBRARY_PATH, which every launcher would have to pass on, and which also
reaches the system's own programs. Gusset adds a small wheel to such an environment instead.
"""

from __future__ import annotations

import hashlib
from collections.abc import Collection
from dataclasses import astuple, dataclass, field
from pathlib import Path

from gusset.model.stacks.pins import Interpreter, Package
from gusset.stacks.small_wheels import write_wheel

SCRIPTS = ("gusset.stacks.preload_hook",)


@dataclass(frozen=True)
class Preload:
    """What to load before a module. Paths are from the interpreter's prefix or site-packages."""

    module: str
    libraries: tuple[str, ...]
    variables: dict[str, str] = field(default_factory=dict)


_NCCL = "nvidia/nccl/lib/libnccl.so.2"

PRELOADS = {
    "torch-xla": Preload("_XLAC", ("lib/libpython{python}.so.1.0",)),
    "transformer-engine-cu13": Preload("transformer_engine", (_NCCL,)),
    # It looks for CUDA 12's runtime in the wrong directory, unless it believes in a CUDA toolkit.
    "transformer-engine-cu12": Preload(
        "transformer_engine",
        (_NCCL, "nvidia/cuda_runtime/lib/libcudart.so.12", "nvidia/cublas/lib/libcublas.so.12"),
        {"CURAND_HOME": "nvidia/curand"},
    ),
}

_NAME = "gusset_preload"
_INFO = f"{_NAME}-1.dist-info"


def preloaded_libraries(names: Collection[str], python: Interpreter) -> list[str]:
    """Name the libraries that are loaded ahead for these packages."""
    paths = (path for name, row in PRELOADS.items() if name in names for path in row.libraries)
    return [Path(path.format(python=python.minor_version)).name for path in paths]


def preload_wheel(names: Collection[str], python: Interpreter) -> tuple[Package, bytes] | None:
    """Make the wheel that preloads libraries for these packages, if any of them needs it."""
    users = {name: row for name, row in PRELOADS.items() if name in names}
    if not users:
        return None
    calls = "".join(f"import _{_NAME}; _{_NAME}.install{astuple(row)}\n" for row in users.values())
    files = {
        f"_{_NAME}.py": Path(__file__).with_name("preload_hook.py").read_text(),
        f"{_NAME}.pth": calls.replace("{python}", python.minor_version),
        f"{_INFO}/METADATA": f"Metadata-Version: 2.1\nName: {_NAME}\nVersion: 1\n",
        f"{_INFO}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    content = write_wheel({path: text.encode() for path, text in files.items()})
    filename, sha256 = f"{_NAME}-1-py3-none-any.whl", hashlib.sha256(content).hexdigest()
    return Package("gusset-preload", "1", filename, sha256, tuple(users)), content
