"""Which entries living processes are using, so that cleaning up never takes one from them.

A process lists each entry in a file of its own under `users/` before it looks for the entry, and
holds a lock on that file for as long as it lives.
"""

from __future__ import annotations

import fcntl
import math
import os
import shutil
import stat
import threading
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from gusset.files import file_lock, named_like

# A user that adds this keeps all that any process uses from then on, as a run of Pants must.
EVERYTHING = "*"
NAME = "[0-9a-f]{32}"  # The pattern of a user's name.

_lock = threading.Lock()
_users: dict[Path, User] = {}


class User:
    def __init__(self, root: Path) -> None:
        self.name = uuid.uuid4().hex
        self.file = root / "users" / self.name
        self._root = root
        self._entries: set[str] = set()
        with _lock_users(root, fcntl.LOCK_EX):
            _living(root)
            self._descriptor = os.open(self.file, os.O_CREAT | os.O_WRONLY | os.O_APPEND, 0o644)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        os.set_inheritable(self._descriptor, True)  # Some processes become the program they run.

    def add(self, entry: str) -> None:
        if entry not in self._entries:
            with _lock_users(self._root, fcntl.LOCK_SH):
                os.write(self._descriptor, os.fsencode(f"{entry}\n"))
            self._entries.add(entry)
            with suppress(OSError):
                _note_use(self._root / entry)

    def leave(self) -> None:
        with _lock_users(self._root, fcntl.LOCK_SH):
            self.file.unlink(missing_ok=True)
        os.close(self._descriptor)


def last_use(entry: Path) -> float:
    """Return when an entry was last used. A file's mtime marks it as intact, so its ctime tells."""
    status = entry.lstat()
    return status.st_ctime if stat.S_ISREG(status.st_mode) else status.st_mtime


def _note_use(entry: Path) -> None:
    if stat.S_ISREG((status := entry.stat()).st_mode):
        os.utime(entry, ns=(status.st_atime_ns, status.st_mtime_ns))
    else:
        os.utime(entry)


def this_process(root: Path) -> User:
    with _lock:
        if root not in _users or not _users[root].file.exists():
            _users[root] = User(root)
        return _users[root]


@contextmanager
def entries_in_use(root: Path) -> Iterator[tuple[set[str], float]]:
    """Yield the entries in use, as KIND/KEY, and the time from which any use counts as current.

    No process can start to use an entry until the block ends.
    """
    with _lock_users(root, fcntl.LOCK_EX):
        lists = {file: os.fsdecode(file.read_bytes()).split("\n") for file in _living(root)}
        starts = (file.stat().st_mtime for file, entries in lists.items() if EVERYTHING in entries)
        yield {entry for each in lists.values() for entry in each}, min(starts, default=math.inf)


def _lock_users(root: Path, mode: int) -> AbstractContextManager[None]:
    """Lock the list of users: shared to add an entry, exclusive to read or prune the list."""
    (root / "users").mkdir(parents=True, exist_ok=True)
    return file_lock(root / "users.lock", mode)


def _living(root: Path) -> list[Path]:
    """Return the files of living users, and delete what the dead left behind."""
    living = []
    for path in named_like(root / "users", NAME):
        with path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                living.append(path)
                continue
        for scratch in root.glob(f"tmp/scratch-{path.name}-*"):
            shutil.rmtree(scratch, ignore_errors=True)
        path.unlink()
    return living
