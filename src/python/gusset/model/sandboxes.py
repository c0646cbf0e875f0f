"""A sandbox with everything pinned, and its lock."""

from dataclasses import dataclass

from gusset.model.bases import DebianBase, DebianPackage
from gusset.model.codec import Pairs
from gusset.model.requests import Request
from gusset.model.stacks.pins import CondaPackage

LOCK_NAME = "gusset-sandbox"
BUBBLEWRAP_FILE = "bubblewrap-linux-amd64.json"
BUILD_PACKAGES = ("g++", "git", "make")  # What every source build gets.
# Where a test finds its copy of the repository's files.
REPOSITORY = "/gusset/repository"
VARIABLE = "GUSSET_SANDBOX"  # It is set in there.


def lockable(
    suite: str = "bookworm", packages: tuple[str, ...] = (), optional: tuple[str, ...] = ()
) -> DebianBase:
    """It takes no security updates, so that no test stops when a mirror drops one."""
    optional = tuple(sorted({*BUILD_PACKAGES, *optional}))
    return DebianBase("3rdparty", LOCK_NAME, suite, packages, ("linux/amd64",), optional)


@dataclass(frozen=True)
class Sandbox:
    bubblewrap: tuple[CondaPackage, ...]
    base: tuple[DebianPackage, ...]
    added: tuple[DebianPackage, ...]
    builder: str  # A digest of the code that installs those.
    network: bool = False

    @property
    def glibc(self) -> str:
        return next(pin.version.partition("-")[0] for pin in self.base if pin.name == "libc6")


@dataclass(frozen=True)
class Obstacle:
    cause: str
    fix: str


@dataclass(frozen=True)
class SandboxProbeRequest(Request[tuple[Obstacle, ...]]):
    """Try to make a sandbox on this machine. The result has one obstacle, or none."""

    handler = "sandboxes.probing:probe"

    bubblewrap: tuple[CondaPackage, ...]

    def is_cacheable(self, result: tuple[Obstacle, ...]) -> bool:
        return not result


@dataclass(frozen=True)
class SuppliersRequest(Request[Pairs]):
    """Find the Debian package of each of some programs, libraries or absolute paths."""

    handler = "debian.suppliers:find_suppliers"

    suite: str
    names: tuple[str, ...]
