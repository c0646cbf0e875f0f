"""Checking a blob's hash, before something that will be kept is made from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gusset.errors import DamagedFile
from gusset.files import sha256_of

_known_good: set[str] = set()


def note_good(blob: Path) -> None:
    """Remember that this process has hashed a blob, so that it need not again."""
    _known_good.add(str(blob))


def checked(blob: Path) -> Path:
    """Return a blob once its hash is right. A zip's own checksums miss its names and modes."""
    if str(blob) not in _known_good:
        if not blob.exists() or sha256_of(blob) != blob.name:
            raise DamagedFile(blob, f"{blob} is damaged again. Check the disk.")
        note_good(blob)
    return blob


@contextmanager
def checked_on_failure(blob: Path) -> Iterator[None]:
    """Hash a blob only if the block fails, to tell a damaged copy from a faulty original."""
    try:
        yield
    except Exception:
        checked(blob)
        raise
