"""Reading a blob against its name, before something is made from it that will be kept."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gusset.errors import DamagedFile
from gusset.store.files import sha256_of

_known_good: set[str] = set()


def note_good(blob: Path) -> None:
    """This process has hashed it, and need not again."""
    _known_good.add(str(blob))


def checked(blob: Path) -> Path:
    """A zip's checksums do not cover its names or modes, and tarfile ignores gzip's."""
    if str(blob) not in _known_good:
        if not blob.exists() or sha256_of(blob) != blob.name:
            raise DamagedFile(blob, f"{blob} is damaged again. Check the disk.")
        note_good(blob)
    return blob


@contextmanager
def checked_on_failure(blob: Path) -> Iterator[None]:
    """For reading that is not worth a hash. The disk may be to blame, and not the blob's maker."""
    try:
        yield
    except Exception:
        checked(blob)
        raise
