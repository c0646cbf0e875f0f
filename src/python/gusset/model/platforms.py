"""The platforms that a stack can name."""

import os
from dataclasses import dataclass

from gusset.errors import GussetError

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"  # Where a test finds programs, in a sandbox or not.


@dataclass(frozen=True)
class Platform:
    architecture: str  # As OCI and Debian spell it.
    machine: str  # As the kernel and wheel tags spell it.
    conda_subdir: str
    system: str = "linux"

    @property
    def name(self) -> str:
        return f"{self.system}/{self.architecture}"

    @property
    def slug(self) -> str:
        return f"{self.system}-{self.architecture}"

    def lock_file(self, stem: str, suffix: str) -> str:
        """Name a file of a build's pins. Those of amd64 do not say their platform."""
        return f"{stem}{suffix}" if self == AMD64 else f"{stem}.{self.slug}{suffix}"


AMD64 = Platform("amd64", "x86_64", "linux-64")
ARM64 = Platform("arm64", "aarch64", "linux-aarch64")
PLATFORMS = {platform.name: platform for platform in (AMD64, ARM64)}
# A stack can also be locked and exported for this. Nothing is built for it, or run on it.
MACOS = Platform("arm64", "arm64", "", "macos")
OLDEST_MACOS = "14.0"


def host_platform() -> Platform:
    system = os.uname()
    for platform in PLATFORMS.values():
        if (system.sysname, system.machine) == ("Linux", platform.machine):
            return platform
    raise GussetError(
        f"Gusset runs on Linux, not on {system.sysname} {system.machine}. "
        "Use a Linux container or virtual machine."
    )


def host_glibc() -> str:
    version = (os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2]
    return ".".join(version.split(".")[:2])


def version_tuple(text: str) -> tuple[int, ...]:
    """Order dotted numbers, such as the versions of glibc and of NVIDIA's driver."""
    return tuple(int(part) for part in text.split("."))
