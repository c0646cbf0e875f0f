"""Wheels that link to a library in the stack, and expect the system's loader to find it.

The usual remedy is LD_LIBRARY_PATH, which every launcher would have to pass on, and which also
reaches the system's own programs. Gusset adds a small wheel to such an environment instead.
"""

from __future__ import annotations

import base64
import hashlib
import io
import zipfile
from collections.abc import Collection
from dataclasses import astuple, dataclass, field
from pathlib import Path

from gusset.store.pins import Interpreter, Package


@dataclass(frozen=True)
class Preload:
    """Paths are from the interpreter's prefix or from site-packages."""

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


def preload_wheel(names: Collection[str], python: Interpreter) -> tuple[Package, bytes] | None:
    """The pin and content of the wheel that an environment of these packages needs, if any."""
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
    record = "".join(_record_line(path, text.encode()) for path, text in files.items())
    files[f"{_INFO}/RECORD"] = f"{record}{_INFO}/RECORD,,\n"
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as wheel:
        for path, text in files.items():
            wheel.writestr(zipfile.ZipInfo(path), text)
    content = buffer.getvalue()
    filename, sha256 = f"{_NAME}-1-py3-none-any.whl", hashlib.sha256(content).hexdigest()
    return Package("gusset-preload", "1", filename, sha256, tuple(users)), content


def _record_line(path: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f"{path},sha256={digest},{len(content)}\n"
