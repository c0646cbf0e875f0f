"""The platforms and accelerators that a stack can name."""

from __future__ import annotations

import os
from dataclasses import dataclass

from gusset.errors import GussetError

# Each accelerator, and the tag of the tests that need its devices.
ACCELERATORS = {"cpu": "cpu", "cuda12": "gpu", "cuda13": "gpu", "tpu": "tpu"}


@dataclass(frozen=True)
class Platform:
    architecture: str  # As OCI and Debian spell it.
    machine: str  # As the kernel and wheel tags spell it.
    conda_subdir: str

    @property
    def name(self) -> str:
        return f"linux/{self.architecture}"

    @property
    def slug(self) -> str:
        return f"linux-{self.architecture}"


AMD64 = Platform("amd64", "x86_64", "linux-64")
ARM64 = Platform("arm64", "aarch64", "linux-aarch64")
PLATFORMS = {platform.name: platform for platform in (AMD64, ARM64)}


def host_platform() -> Platform:
    system = os.uname()
    for platform in PLATFORMS.values():
        if (system.sysname, system.machine) == ("Linux", platform.machine):
            return platform
    raise GussetError(
        f"Gusset runs on Linux, not on {system.sysname} {system.machine}. "
        "Use a Linux container or virtual machine."
    )


def version_tuple(text: str) -> tuple[int, ...]:
    """Order dotted numbers, such as the versions of glibc and of NVIDIA's driver."""
    return tuple(int(part) for part in text.split("."))
