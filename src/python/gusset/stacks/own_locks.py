"""The locks of the programs that Gusset itself runs. They travel with it."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from gusset.errors import GussetError
from gusset.platforms import host_platform
from gusset.stacks.lockfile import Lock
from gusset.stacks.slices import Slicer
from gusset.stacks.spec import Lockable
from gusset.store.pins import Environment

PACKAGE = Path(__file__).resolve().parents[1]

LOCKS = {
    "pants": Lockable("3rdparty", "pants"),
    "gusset": Lockable("3rdparty", "gusset"),
    "buildgrid": Lockable("3rdparty/cache-server", "buildgrid"),
    "fsspec": Lockable("3rdparty/artifacts", "fsspec"),
}


def home() -> Path:
    """What holds their `3rdparty`: the package once it is installed, and before that a checkout.

    A process in a sandbox has a copy of the code alone, and is told in `Machine.gusset_home`.
    """
    return PACKAGE if (PACKAGE / "3rdparty/locks").is_dir() else PACKAGE.parents[2]


def environment(name: str, roots: Iterable[str], gusset_home: str = "") -> Environment:
    """The packages of one lock that `roots` need."""
    owner, platform = LOCKS[name], host_platform()
    lock = Lock.read(owner, Path(gusset_home or home()))
    try:
        packages = Slicer(lock.packages(platform)).of(roots)
        return Environment(owner.address, lock.interpreter(platform), packages)
    except GussetError as error:
        raise GussetError(
            f"{str(error).splitlines()[0]}\nIt is part of Gusset. In a checkout of Gusset restore "
            f"it from git, and elsewhere install Gusset again."
        ) from None
