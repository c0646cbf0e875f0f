"""The locks of the programs that Gusset itself runs. They travel with it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Optional

from gusset.errors import GussetError
from gusset.model.platforms import AMD64, Platform, host_platform
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.pins import Environment
from gusset.model.stacks.slices import Slicer
from gusset.model.stacks.stack import Lockable

PACKAGE = Path(__file__).resolve().parents[2]

LOCKS = {
    "pants": Lockable("3rdparty", "pants"),
    "gusset": Lockable("3rdparty", "gusset"),
    "buildgrid": Lockable("3rdparty/cache-server", "buildgrid"),
    "valkey": Lockable("3rdparty/cache-server", "valkey"),
    "fsspec": Lockable("3rdparty/artifacts", "fsspec"),
    "huggingface": Lockable("3rdparty/huggingface", "huggingface-hub"),
    "sandbox": Lockable("3rdparty", "gusset-sandbox"),
    "build-tools": Lockable("3rdparty", "gusset-build-tools"),
}
PROGRAM_FILE = "conda-linux-amd64.json"  # In the lock of a program from conda-forge.
DEBIANS_BUBBLEWRAP = "bubblewrap-linux-arm64.json"  # In the lock of the build tools.
# The modules that Gusset's processes import, and the packages of the `gusset` stack they are in.
LIBRARIES = {
    "backports": "backports-zstd",
    "coverage": "coverage",
    "installer": "installer",
    "isal": "isal",
    "packageurl": "packageurl-python",
    "packaging": "packaging",
    "pex": "pex",
    "pyproject_hooks": "pyproject-hooks",
    "pysequoia": "pysequoia",
    "rattler": "py-rattler",
    "urllib3": "urllib3",
    "uv": "uv",
    "yaml": "pyyaml",
}


def home(told: str = "") -> Path:
    """Return the directory that holds the locks' `3rdparty`: the installed package, or a checkout.

    A process in a sandbox has a copy of the code alone, and is told in `Machine.gusset_home`.
    """
    if told:
        return Path(told)
    return PACKAGE if (PACKAGE / "3rdparty/locks").is_dir() else PACKAGE.parents[2]


def environment(
    name: str, roots: Iterable[str], gusset_home: str = "", platform: Optional[Platform] = None
) -> Environment:
    """Return the packages of one lock that `roots` need."""
    owner, platform = LOCKS[name], platform or host_platform()
    if name == "buildgrid" and platform != AMD64:
        raise GussetError(f"The cache server is locked only for {AMD64.name}. Run it there.")
    lock = Lock.read(owner, home(gusset_home))
    try:
        packages = Slicer(lock.packages(platform)).of(roots)
        return Environment(owner.address, lock.interpreter(platform), packages)
    except GussetError as error:
        raise GussetError(
            f"{error.problem.cause}\nIt is part of Gusset. In a checkout of Gusset restore "
            f"it from git, and elsewhere install Gusset again."
        ) from None
