"""The pinned programs with which a build compiles, beside the system's C and C++ compilers."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Optional

from gusset.model.codec import Pairs
from gusset.model.platforms import Platform, host_platform
from gusset.model.stacks import own_locks
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.pins import CondaPackage, Package

CUDA, RUST = "cuda", "rust"
OWN_TOOLS = ("ccache", "cmake", "ninja", "sccache")
# Compiled code that is built against one of these works only with that very build of it.
FRAMEWORKS = ("jax", "jaxlib", "tensorflow", "torch")
RUST_TOOLCHAIN_FILES = ("rust-toolchain", "rust-toolchain.toml")
ARCHITECTURE = re.compile(r"([1-9]\d?)\.(\d)(a?)(\+PTX)?")
COMPILER = "g++"  # Debian's package, for the stacks that compile at run time.

_COMPILE_AT_RUN_TIME = frozenset({"deepspeed", "pytorch-triton", "triton"})
_COMPILED = re.compile(
    r".*\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|inc|inl|pyx|pxd|pxi|rs|f90|cmake)"
    r"|(.*/)?(CMakeLists\.txt|meson\.\w+|Cargo\.(toml|lock))"
)
_CUDA_SOURCE = re.compile(r"(?!(benchmarks?|docs?|examples?|tests?)/).*\.cu")


@dataclass(frozen=True)
class Tool:
    name: str
    series: str  # The version that was asked for, such as 13.2, or "" for any.
    packages: tuple[CondaPackage, ...]  # Empty if the channel had none.


@dataclass(frozen=True)
class Toolchain:
    tools: tuple[Tool, ...] = ()
    architectures: tuple[str, ...] = ()  # Empty for the default.
    is_for_gpus: bool = False  # So a build must not leave its CUDA code out for want of a GPU.
    of_machine: Pairs = ()  # The versions of the machine's compilers, if there is no sandbox.


NO_TOOLCHAIN = Toolchain()


def is_compiled(path: str) -> bool:
    return bool(_COMPILED.fullmatch(path))


def is_cuda_source(path: str) -> bool:
    """`path` starts at its project."""
    return bool(_CUDA_SOURCE.fullmatch(path))


def compiles_at_run_time(packages: Iterable[str]) -> bool:
    return not _COMPILE_AT_RUN_TIME.isdisjoint(packages)


def file_for(package: str = "", platform: Optional[Platform] = None) -> str:
    """The file in a lock that pins the tools of a package's build, or else those of projects'."""
    stem = f"builds/{package}" if package else "toolchain"
    return (platform or host_platform()).lock_file(stem, ".json")


def tools_in(lock: Lock, name: str = "") -> tuple[Tool, ...]:
    name = name or file_for()
    return lock.json(name, tuple[Tool, ...]) if name in lock.files else ()


@cache
def own_tools(gusset_home: str = "", platform: Optional[Platform] = None) -> tuple[Tool, ...]:
    """Read the pins of OWN_TOOLS that come with Gusset. A build's lock has any that those lack."""
    lock = Lock.read(own_locks.LOCKS["build-tools"], own_locks.home(gusset_home))
    return tools_in(lock, file_for(platform=platform))


def cuda_series(pins: Iterable[Package], accelerator: str = "") -> str:
    """Return the CUDA of some pins, as 13.2; or else the accelerator's, as 13; or else ""."""
    for pin in pins:
        if re.fullmatch(r"nvidia-cuda-runtime(-cu1\d)?", pin.name) and pin.version[0] != "0":
            return ".".join(pin.version.split(".")[:2])
        if pin.name == "torch" and (build := re.search(r"\+cu(1\d)(\d)", pin.version)):
            return f"{build[1]}.{build[2]}"
    return accelerator.partition("cuda")[2]
