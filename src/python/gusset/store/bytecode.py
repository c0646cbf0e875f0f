"""Bytecode, compiled once and the same on every machine.

It is kept as a zip file, so that it is unpacked and spliced into layers just as a wheel is. Each
archive comes from a fresh process that takes the sources in order: what `marshal` writes depends
on the strings that a process has interned so far.
"""

from __future__ import annotations

import errno
import json
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from gusset.errors import GussetError
from gusset.store import compile_main, parallel, zips
from gusset.store.files import walk
from gusset.store.wheels import File


def compile_sources(
    python: Path, root: Path, sources: Iterable[tuple[str, str]], output: Path
) -> None:
    """Compile (name in `root`, installed path) pairs, where `root` is a directory or a zip file."""
    with parallel.core:
        result = subprocess.run(
            [str(python), "-BSsc", Path(compile_main.__file__).read_text(), str(output)],
            input=json.dumps({"root": str(root), "sources": sorted(sources)}),
            env={"PYTHONHASHSEED": "0", "PYTHONUTF8": "1"},
            cwd="/",
            capture_output=True,
            text=True,
        )
    if result.returncode:
        for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            if f"[Errno {number}]" in result.stderr:
                raise OSError(number, os.strerror(number), str(output))
        cause = result.stderr.strip().rpartition("\n")[2] or f"exit code {result.returncode}"
        raise GussetError(
            f"{python} could not byte-compile {root}: {cause}.\n"
            "If one of the two is damaged, delete it from the store and run the command again."
        )


def compile_tree(python: Path, root: Path, below: str, output: Path) -> list[File]:
    """Compile the sources in `root/below`, and return their bytecode by path in `root`."""
    names = [str(path.relative_to(root)) for path in walk(root / below) if path.suffix == ".py"]
    compile_sources(python, root, zip(names, names), output)
    return files_in(output)


def files_in(archive: Path) -> list[File]:
    return [File(*item) for item in zips.members(archive, "An archive of bytecode").items()]
