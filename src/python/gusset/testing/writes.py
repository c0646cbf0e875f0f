"""Finding what a test wrote among its copy of the repository's files."""

import filecmp
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gusset.model.tests.run import EXTRA_OUTPUT

_NOT_THE_REPOSITORYS = {".gusset", ".hypothesis", ".pytest_cache", "__pycache__", EXTRA_OUTPUT}


class Writes:
    """Compares a copy with what it held when this was made."""

    def __init__(self, copy: Path, original: Path) -> None:
        self._copy, self._original, self._before = copy, original, _times(copy)

    def changes(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """List the files that were written with new contents, and those that were deleted."""
        after = _times(self._copy)
        touched = (path for path in after if after[path] != self._before.get(path))
        written = (path for path in touched if not self._is_as_it_was(path))
        return tuple(sorted(written)), tuple(sorted(self._before.keys() - after.keys()))

    def save(self, paths: Iterable[str], directory: Path) -> None:
        for path in paths:
            (directory / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self._copy / path, directory / path)

    def _is_as_it_was(self, path: str) -> bool:
        with suppress(OSError):
            return filecmp.cmp(self._copy / path, self._original / path, shallow=False)
        return False


def _times(top: Path) -> dict[str, int]:
    found, pending = {}, [""]
    while pending:
        prefix = pending.pop()
        with suppress(OSError), os.scandir(top / prefix) as entries:
            for entry in entries:
                if entry.name in _NOT_THE_REPOSITORYS or entry.name.startswith(".coverage"):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{prefix}{entry.name}/")
                elif entry.is_file(follow_symlinks=False) and entry.name.isprintable():
                    found[prefix + entry.name] = entry.stat().st_ctime_ns
    return found
