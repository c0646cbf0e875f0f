"""A build's CUDA_HOME: the pinned compiler, and the NVIDIA wheels of the build's environment."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from gusset.model.toolchains import ARCHITECTURE, Toolchain
from gusset.stacks.builds.directory import BuildDirectory

# Code for 8.0 also runs on 8.6 and 8.9. The last one that nvcc knows also gets PTX, for later GPUs.
DEFAULT_ARCHITECTURES = ("7.5", "8.0", "9.0", "10.0", "12.0")
REAL_NVCC = "bin/nvcc.real"
_CLAIM = (
    "import sys, torch; "
    "torch.cuda.is_available = lambda: sys._getframe(1).f_globals['__name__'] == '__main__'\n"
)


def lay_out(home: Path, site_packages: Path) -> None:
    """Turn conda's packages into a toolkit as NVIDIA's installer leaves it."""
    (target,) = home.glob("targets/*")
    (home / "bin/nvcc").rename(home / REAL_NVCC)
    (home / "lib").rename(home / "conda-lib")  # Its C++ runtime is not for a build to link.
    if (home / "include").exists():
        (home / "include").rename(home / "conda-include")
    for name, part in (("include", "include"), ("lib", "lib"), ("lib64", "lib")):
        _link(home / name, target / part)
    for wheel in sorted(site_packages.glob("nvidia/*")):
        for header in wheel.glob("include/*"):
            _link(target / "include" / header.name, header)
        for library in wheel.glob("lib/*.so*"):
            # A wheel lacks the name that the linker looks for.
            for name in (library.name, f"{library.name.partition('.so')[0]}.so"):
                _link(target / "lib" / name, library)


def _link(link: Path, target: Path) -> None:
    if not os.path.lexists(link):
        link.symlink_to(os.path.relpath(target, link.parent))


def claim_a_gpu(project: Path, site_packages: Path) -> None:
    """Tell a setup.py that there is a GPU, if it would otherwise leave its CUDA code out.

    One that knows FORCE_CUDA needs no telling, and one that asks about the device would fail.
    """
    text = script.read_bytes() if (script := project / "setup.py").is_file() else b""
    asks_more = re.search(rb"FORCE_CUDA|cuda\.(get_device|device_count|current_device)", text)
    if b"cuda.is_available" in text and not asks_more and (site_packages / "torch").is_dir():
        (site_packages / "zz_gusset_gpu.pth").write_text(_CLAIM)


def variables(build: BuildDirectory, home: Path, toolchain: Toolchain) -> dict[str, str]:
    known = subprocess.check_output([home / REAL_NVCC, "--list-gpu-code"], text=True).split()
    versions = [f"{n // 10}.{n % 10}" for n in sorted(int(code[3:]) for code in known)]
    architectures = list(toolchain.architectures)
    for each in architectures:
        if each.removesuffix("+PTX").rstrip("a") not in versions:
            version = subprocess.check_output([home / REAL_NVCC, "--version"], text=True)
            build.log.write_text(f"{version}It builds for {' '.join(known)}\n")
            raise build.refusal(
                f"the stack's `cuda_architectures` has {each}, and its CUDA builds only for "
                f"{', '.join(versions)}",
                "Remove it, or use a stack with another version of CUDA.",
            )
    if not architectures:
        architectures = [each for each in DEFAULT_ARCHITECTURES if each in versions]
        architectures[-1] += "+PTX"
    return {
        **dict.fromkeys(("CUDA_HOME", "CUDA_PATH"), str(home)),
        **({"FORCE_CUDA": "1"} if toolchain.is_for_gpus else {}),
        **architecture_variables(architectures, are_named=bool(toolchain.architectures)),
    }


def architecture_variables(architectures: Sequence[str], *, are_named: bool) -> dict[str, str]:
    """Spell them for torch, for CMake and for `compiler_hook.py`."""
    parsed = filter(None, map(ARCHITECTURE.fullmatch, architectures))
    codes = [("".join(match.group(1, 2, 3)), bool(match[4])) for match in parsed]
    gencodes = (
        f"arch=compute_{code},code={kind}_{code}"
        for code, has_ptx in codes
        for kind in ("sm", "compute")[: 1 + has_ptx]
    )
    return {
        "TORCH_CUDA_ARCH_LIST": ";".join(architectures),
        "CUDAARCHS": ";".join(code if has_ptx else f"{code}-real" for code, has_ptx in codes),
        "GUSSET_GENCODES": " ".join(gencodes),
        "GUSSET_GPUS": " ".join(code for code, _ in codes if are_named),
    }
