"""A lock's directory, read and replaced as a whole."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from gusset.store.files import walk, write_atomically

Files = Mapping[str, bytes]


def read_directory(directory: Path) -> dict[str, bytes]:
    paths = walk(directory) if directory.is_dir() else ()
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


def replace_directories(root: Path, directories: Mapping[str, Files]) -> None:
    """Files that stay the same are left alone, so that Pants keeps what it knows of them."""
    new = {root / d / name: files[name] for d, files in directories.items() for name in files}
    write_atomically({p: new[p] for p in new if not p.exists() or p.read_bytes() != new[p]})
    for directory in filter(Path.is_dir, map(root.joinpath, directories)):
        for path in set(walk(directory)) - set(new):
            path.unlink()
