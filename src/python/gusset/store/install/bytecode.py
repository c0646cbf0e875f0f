"""Bytecode, compiled once and the same on every machine.

It is kept as a zip file, so that it is unpacked and spliced into layers just as a wheel is. Each
archive comes from a fresh process that takes the sources in order: what `marshal` writes depends
on the strings that a process has interned so far.
"""

import marshal
import subprocess
import tempfile
import threading
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO

from gusset.errors import GussetError
from gusset.files import raise_if_disk_full, walk
from gusset.store import parallel
from gusset.store.install import compile_main, zips
from gusset.store.install.wheels import File

# Compiling takes about a hundred times a source's size in memory. Larger ones compile on import.
LARGEST_SOURCE = 8_000_000
# Not `parallel.core`: layers of small wheels wait for bytecode, so it must not wait for large ones.
_COMPILERS = threading.BoundedSemaphore(parallel.CORES)

Sources = Mapping[str, Callable[[], bytes]]  # How to read each, by its installed path.


def compile_sources(python: Path, sources: Sources, output: Path) -> None:
    with (
        _COMPILERS,
        tempfile.TemporaryFile(dir=output.parent) as requests,
        tempfile.TemporaryFile(dir=output.parent) as results,
    ):
        for path in sorted(sources):
            marshal.dump((path.encode(errors="surrogateescape"), sources[path]()), requests, 2)
        requests.seek(0)
        _run(python, requests, results, output)
        results.seek(0)
        with zipfile.ZipFile(output, "w") as archive:
            while results.peek(1):
                name, crc, size, deflated = marshal.load(results)
                info = zipfile.ZipInfo(name)
                info.CRC, info.file_size, info.compress_size = crc, size, len(deflated)
                info.compress_type = zipfile.ZIP_DEFLATED
                zips.append_deflated(archive, info, [deflated])
    output.chmod(0o444)


def _run(python: Path, requests: IO[bytes], results: IO[bytes], output: Path) -> None:
    result = subprocess.run(
        [str(python), "-Wignore", "-BSsc", Path(compile_main.__file__).read_text()],
        stdin=requests,
        stdout=results,
        stderr=subprocess.PIPE,
        env={"PYTHONHASHSEED": "0", "PYTHONUTF8": "1"},
        cwd="/",
        text=True,
    )
    if result.returncode:
        raise_if_disk_full(result.stderr, output)
        cause = result.stderr.strip().rpartition("\n")[2] or f"exit code {result.returncode}"
        raise GussetError(
            f"{python} could not byte-compile: {cause}.\n"
            "If memory ran out, try again with more. Otherwise delete that Python from the store."
        )


def sources_in(root: Path, below: str = "") -> Sources:
    """Return the Python sources in `root/below`, by their path in `root`."""
    return {
        str(path.relative_to(root)): path.read_bytes
        for path in walk(root / below)
        if path.suffix == ".py" and path.stat().st_size <= LARGEST_SOURCE
    }


def files_in(archive: Path) -> list[File]:
    return [File(*item) for item in zips.members(archive, "An archive of bytecode").items()]
