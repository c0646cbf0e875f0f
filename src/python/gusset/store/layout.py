"""Where the store keeps things, and how an entry appears whole or not at all."""

from __future__ import annotations

import fcntl
import os
import re
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from gusset.files import SHA256, file_lock, remove, sha256_of
from gusset.model.machine import store_root
from gusset.store import integrity, users

Kind = Literal[
    "blobs", "bytecode", "checked", "checkouts", "compiled", "downloads", "envs", "exports", "git",
    "jit", "layers", "listings", "logs", "mypy", "objects", "own-bytecode", "programs", "pushes",
    "pythons", "roots", "runtimes", "sifs", "surveys", "trimmed", "wheels",
    "conda", "syntax",  # Only in the stores of earlier releases.
]  # fmt: skip
KINDS: tuple[Kind, ...] = get_args(Kind)
# The form of each kind's keys, where it is not a digest. `gc` deletes nothing of another name.
_KEYS = {
    "jit": rf"{SHA256}-\d+",
    "logs": r".+-[0-9a-f]{12}-\d+\.log",
    "programs": f"[a-z]+-{SHA256}",
    "runtimes": f"(gusset-)?{SHA256}(-gusset)?",
}

# A dozen threads may ask for one interpreter at once. One walks it, and the rest read its note.
_WALKS: dict[Path, threading.Lock] = {}


def is_key(kind: Kind, name: str) -> bool:
    """Say whether Gusset names entries of this kind so."""
    return bool(re.fullmatch(_KEYS.get(kind, SHA256), name))


@dataclass(frozen=True)
class Store:
    root: Path
    # Where one run notes the directories that it has found intact, so that it walks each once.
    notes: Path | None = field(default=None, compare=False)

    @classmethod
    def locate(cls, environ: Mapping[str, str]) -> Store:
        return cls(store_root(environ))

    def path(self, kind: Kind, key: str) -> Path:
        """Return an entry's path, and keep `gc` from deleting it until this process exits."""
        users.this_process(self.root).add(f"{kind}/{key}")
        return self.root / kind / key

    def blob(self, sha256: str) -> Path:
        return self.path("blobs", sha256)

    def was_checked(self, kind: Kind, key: str) -> bool:
        return bool(self.notes and (self.notes / f"intact-{kind}-{key}").exists())

    def holds(self, kind: Kind, key: str) -> bool:
        """Say whether an entry exists and is as it was made."""
        path = self.path(kind, key)
        with _WALKS.setdefault(path, threading.Lock()):
            if self.was_checked(kind, key):
                return path.exists()
            if integrity.is_intact(path):
                self._note_intact(kind, key)
                return True
        # A copy of the store may have lost its times, and a blob need not be fetched for that.
        if kind == "blobs" and path.is_file() and sha256_of(path) == key:
            with suppress(PermissionError):
                integrity.seal(path)
            return True
        return False

    def _note_intact(self, kind: Kind, key: str) -> None:
        if self.notes and (self.root / kind / key).is_dir():
            (self.notes / f"intact-{kind}-{key}").touch()

    def forget_checks(self) -> None:
        """Have every process of this run look again at the entries that were found intact."""
        if self.notes:
            for note in self.notes.glob("intact-*"):
                note.unlink(missing_ok=True)

    def ensure(
        self,
        kind: Kind,
        key: str,
        make: Callable[[Path], None],
        *,
        usable: Callable[[Path], bool] = Path.exists,
        sealed: bool = True,
    ) -> Path:
        """Return an entry, first calling `make` with a path to create if it is missing or damaged.

        Of any number of threads and processes, one makes the entry and the others wait for it.
        The staging path is the same every time, so what a killed process left is cleared by the
        next one that wants the entry. An entry that changes later is not `sealed`.
        """
        final = self.path(kind, key)

        def is_ready() -> bool:
            return (not sealed or self.holds(kind, key)) and usable(final)

        if is_ready():
            return final
        with self.locked(f"{kind}-{key}"):
            if is_ready():
                return final
            staging = self._directory("tmp") / f"{kind}-{key}"
            remove(staging)
            try:
                make(staging)
                if sealed:
                    integrity.seal(staging)
                self._directory(kind)
                with self._moved_to_trash(final):
                    staging.rename(final)
            finally:
                remove(staging)
            self._note_intact(kind, key)
        return final

    def discard(self, path: Path) -> bool:
        """Delete an entry that could not be read, unless making it again would change nothing."""
        if path.parent.parent != self.root:
            return False
        if path.parent.name == "blobs" and path.exists() and sha256_of(path) == path.name:
            return False
        with self._moved_to_trash(path):
            return True

    @contextmanager
    def _moved_to_trash(self, path: Path) -> Iterator[None]:
        """Move an entry away by one rename, and delete it after the block."""
        if not os.path.lexists(path):
            yield
            return
        with self.scratch() as trash:
            with suppress(FileNotFoundError):
                path.rename(trash / "old")
            yield

    def adopt(self, path: Path, sha256: str) -> None:
        """Move a finished file, whose hash the caller took, from a scratch directory to a blob."""
        self._directory("blobs")
        path.chmod(0o444)
        integrity.seal(path)
        path.replace(self.blob(sha256))

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yield a private temporary directory on the store's file system."""
        prefix = f"scratch-{users.this_process(self.root).name}-"
        with tempfile.TemporaryDirectory(prefix=prefix, dir=self._directory("tmp")) as path:
            yield Path(path)

    def _directory(self, name: str) -> Path:
        path = self.root / name
        path.mkdir(parents=True, exist_ok=True)
        return path

    def claim(self, name: str) -> bool:
        """Take a lock if it is free, and keep it until this process exits."""
        descriptor = os.open(self._directory("locks") / name, os.O_CREAT | os.O_RDWR, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return False
        os.set_inheritable(descriptor, True)  # `--debug` replaces this process with pytest.
        return True

    def locked(self, name: str) -> AbstractContextManager[None]:
        return file_lock(self._directory("locks") / name)
