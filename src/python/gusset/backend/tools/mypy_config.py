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


async def nearest_configs(files: Iterable[str]) -> dict[str, str | None]:
    """Find the configuration that mypy would read in the directory of each of these files."""
    candidates = {
        directory: [
            posixpath.join(each, name) for each in ancestors(f"{directory}/.") for name in _CONFIGS
        ]
        for directory in set(map(parent, files))
    }
    paths = sorted({path for each in candidates.values() for path in each})
    found = await engine.contents(await engine.globbed(map(glob.escape, paths)))
    valid = {path for path in found if re.search(_CONFIGS[posixpath.basename(path)], found[path])}
    return {
        directory: next(filter(valid.__contains__, each), None)
        for directory, each in candidates.items()
    }
