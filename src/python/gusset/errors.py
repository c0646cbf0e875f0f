"""Errors that are shown to the user as they are, without a traceback."""

from __future__ import annotations

import difflib
import errno
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple


class GussetError(Exception):
    """A problem that the user can mend. The message says what is wrong, where, and the fix."""

    @property
    def problem(self) -> Problem:
        """The message's first line, which gives the cause, and the lines that give the fix."""
        return Problem(*str(self).partition("\n")[::2])


class DamagedFile(GussetError):
    """A file that cannot be read. If it rotted in the store, it is made again."""

    def __init__(self, path: Path, message: str) -> None:
        super().__init__(message)
        self.path = path


class Problem(NamedTuple):
    """What is wrong and how to mend it. A lock rule writes both without a full stop."""

    cause: str
    fix: str


def choices(name: str, known: Iterable[str]) -> str:
    """Say which names are valid, leading with the one that `name` most likely meant."""
    names = sorted(known)
    close = difflib.get_close_matches(name, names, n=1)
    guess = f"Did you mean {close[0]!r}? " if close else ""
    return f"{guess}Choose from: {', '.join(names) or '(none)'}."


@contextmanager
def explained_os_errors() -> Iterator[None]:
    """Turn the file system's refusals into errors that name a fix."""
    try:
        yield
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise GussetError(
                f"The disk is full: {error.strerror}{where}. Nothing was left half-written.\n"
                "Free some space (./gusset cache gc --max-size=SIZE), or point GUSSET_CACHE at a "
                "larger disk, and try again."
            ) from error
        if error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR):
            raise GussetError(
                f"Cannot use a file: {error.strerror}{where}.\n"
                "Check its permissions. If it is in the store, point GUSSET_CACHE at a directory "
                "that you can write to."
            ) from error
        raise


def exit_status(program: Callable[[], int | None], prefix: str = "") -> int:
    """Run a program's work, and show its errors without a traceback."""
    try:
        with explained_os_errors():
            return program() or 0
    except GussetError as error:
        print(f"{prefix}{error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
