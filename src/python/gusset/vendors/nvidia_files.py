"""Finding the files of NVIDIA's driver: those that its container tools and Apptainer mount."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence

_LIBRARY = re.compile(
    r"lib(cuda|cudadebugger|nvcuvid|nvoptix|dxcore|nvidia-[\w-]+|\w+_nvidia)\.so(\.[\d.]+)?"
)
_PROGRAMS = ("nvidia-smi", "nvidia-debugdump", "nvidia-cuda-mps-control", "nvidia-cuda-mps-server")


def find(directories: Sequence[str], environ: Mapping[str, str]) -> dict[str, str]:
    """`directories` come before those in the loader's cache."""
    cached = re.findall(
        r"(?m)\(libc6,(?:x86-64|AArch64).*\) => (.+)$", _run(environ, "ldconfig", "-p")
    )
    paths = [path for path in cached if _LIBRARY.fullmatch(os.path.basename(path))]
    # Some are opened by names with the driver's whole version, which the cache lacks.
    beside = [*directories, *(os.path.dirname(path) for path in paths if "/stubs/" not in path)]
    found: dict[str, str] = {}
    for directory in dict.fromkeys(beside):
        for name in filter(_LIBRARY.fullmatch, sorted(os.listdir(directory))):
            if os.path.exists(path := os.path.realpath(f"{directory}/{name}")):
                found.setdefault(f"lib/{name}", path)
    programs = {name: shutil.which(name, path=environ.get("PATH")) for name in _PROGRAMS}
    return found | {f"bin/{name}": path for name, path in programs.items() if path}


def create_nodes(environ: Mapping[str, str]) -> None:
    if not os.path.exists("/dev/nvidia-uvm"):
        _run(environ, "nvidia-modprobe", "-u", "-c=0")


def _run(environ: Mapping[str, str], name: str, *arguments: str) -> str:
    if program := shutil.which(name, path=f"{environ.get('PATH', os.defpath)}:/sbin:/usr/sbin"):
        return subprocess.run([program, *arguments], capture_output=True, errors="replace").stdout
    return ""
