"""mypy's configuration files, and which of them governs a file."""

from __future__ import annotations

import glob
import posixpath
import re
from collections.abc import Iterable

from gusset.backend import engine
from gusset.inference.paths import ancestors, parent

# In mypy's order of preference, with what each must hold.
_CONFIGS = {
    "mypy.ini": rb"",
    ".mypy.ini": rb"",
    "pyproject.toml": rb"(?m)^[ \t]*\[*[ \t]*tool\.mypy\b",
    "setup.cfg": rb"(?m)^\[mypy\]",
}


def _candidates(directory: str) -> list[str]:
    directories = ancestors(f"{directory}/.")
    return [posixpath.join(above, name) for above in directories for name in _CONFIGS]


async def nearest_configs(files: Iterable[str]) -> dict[str, str | None]:
    """Find the configuration that mypy would read in the directory of each of these files."""
    candidates = {directory: _candidates(directory) for directory in set(map(parent, files))}
    paths = sorted({path for listed in candidates.values() for path in listed})
    found = await engine.contents(await engine.globbed(map(glob.escape, paths)))
    valid = {path for path in found if re.search(_CONFIGS[posixpath.basename(path)], found[path])}
    return {
        directory: next(filter(valid.__contains__, listed), None)
        for directory, listed in candidates.items()
    }
