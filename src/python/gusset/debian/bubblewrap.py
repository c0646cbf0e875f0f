"""Debian's bubblewrap, for arm64. It links the machine's libcap, libselinux and glibc."""

from pathlib import Path

from gusset.debian import debs, mirror
from gusset.model.bases import DebianPackage
from gusset.model.stacks import own_locks
from gusset.model.stacks.lockfile import Lock
from gusset.store.context import Context


def ensure_debians(context: Context) -> Path:
    lock = Lock.read(own_locks.LOCKS["build-tools"], own_locks.home(context.machine.gusset_home))
    pin = lock.json(own_locks.DEBIANS_BUBBLEWRAP, DebianPackage)

    def make(directory: Path) -> None:
        directory.mkdir()
        for entry in debs.entries(mirror.download(context, pin), pin.path):
            if entry.path == "usr/bin/bwrap":
                (directory / "bwrap").write_bytes(b"".join(entry.content()))
        (directory / "bwrap").chmod(0o555)

    return context.store.ensure("programs", f"bubblewrap-{pin.sha256}", make) / "bwrap"
