"""Python interpreters, linked from pinned conda packages."""

from __future__ import annotations

import errno
import json
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gusset import codec
from gusset.errors import DamagedFile, GussetError
from gusset.store import bytecode, parallel
from gusset.store.fetch import Fetcher
from gusset.store.files import contained, walk
from gusset.store.pins import CondaPackage, Interpreter
from gusset.store.wheels import File

# Nothing imports or links these. The packages' own bytecode is replaced by reproducible bytecode.
_UNUSED = re.compile(r"(.*/)?__pycache__/.*|.*\.a|(share/)?(man|doc|info)/.*|conda-meta/.*")
# conda compresses with a window of over 100 MB, which each extraction holds in memory.
_ONE_EXTRACTION = threading.Lock()


@dataclass(frozen=True)
class Tree:
    path: Path
    interpreter: Interpreter
    relocated: tuple[str, ...]  # The files that name where it runs from.


def ensure_interpreter(fetcher: Fetcher, interpreter: Interpreter) -> Path:
    """Return the executable of an interpreter for this machine."""
    prefix = fetcher.store.path("pythons", interpreter.key)

    def make(staging: Path) -> None:
        fetcher.progress.say(f"Installing Python {interpreter.version}")
        tree = link_packages(fetcher, interpreter, staging, str(prefix))
        with stdlib_bytecode(fetcher, tree, interpreter, staging / "bin/python") as files:
            for file in files:
                (staging / file.path).parent.mkdir(exist_ok=True)
                (staging / file.path).write_bytes(b"".join(file.content()))
        for path in walk(staging):
            if not path.is_symlink():
                path.chmod(0o555 if path.stat().st_mode & 0o100 else 0o444)

    return fetcher.store.ensure("pythons", interpreter.key, make) / "bin/python"


@contextmanager
def stdlib_bytecode(
    fetcher: Fetcher, tree: Tree, compiler: Interpreter, python: Path
) -> Iterator[list[File]]:
    """Only the few sources that name the prefix are compiled again for each place."""
    sources = bytecode.sources_in(tree.path, tree.interpreter.stdlib)
    own = {name: sources[name] for name in tree.relocated if name in sources}
    common = {name: read for name, read in sources.items() if name not in own}
    key = codec.digest("stdlib", tree.interpreter.key, compiler.key)
    shared = fetcher.store.ensure(
        "bytecode", key, partial(bytecode.compile_sources, python, common)
    )
    with fetcher.store.scratch() as scratch:
        bytecode.compile_sources(python, own, scratch / "zip")
        yield bytecode.files_in(shared) + bytecode.files_in(scratch / "zip")


def link_packages(fetcher: Fetcher, interpreter: Interpreter, target: Path, prefix: str) -> Tree:
    """Write an interpreter for any platform to `target`, set up to run from `prefix`."""
    relocated = []
    with fetcher.store.scratch() as scratch:
        trees = parallel.each(lambda pin: _extract(fetcher, pin, scratch), interpreter.packages)
        for package, tree in zip(interpreter.packages, trees):
            for entry in json.loads((tree / "info/paths.json").read_bytes())["paths"]:
                name = contained(entry["_path"], package.path)
                if _UNUSED.fullmatch(name) or entry["path_type"] == "directory":
                    continue
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                os.replace(tree / name, target / name)
                if "prefix_placeholder" in entry:
                    binary = entry["file_mode"] == "binary"
                    _relocate(target / name, entry["prefix_placeholder"], prefix, binary=binary)
                    relocated.append(name)
    return Tree(target, interpreter, tuple(relocated))


def _extract(fetcher: Fetcher, package: CondaPackage, scratch: Path) -> Path:
    from rattler.exceptions import ExtractError, IoError
    from rattler.package_streaming import extract

    archive = scratch / os.path.basename(package.path)  # py-rattler goes by the suffix.
    archive.symlink_to(fetcher.conda_package(package))
    try:
        with _ONE_EXTRACTION:
            extract(archive, scratch / package.sha256)
    except (ExtractError, IoError, OSError) as error:
        # py-rattler's errors do not carry the errno.
        if os.statvfs(scratch).f_bavail < 256:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(scratch)) from error
        raise DamagedFile(
            archive.readlink(),
            f"Could not unpack {package.path}: {error}.\n"
            "Check that the disk has room, and run the command again.",
        ) from None
    return scratch / package.sha256


def _relocate(path: Path, placeholder: str, prefix: str, *, binary: bool) -> None:
    """Replace the prefix that conda builds with. C strings keep their length, padded with NULs."""
    old, new = placeholder.encode(), os.fsencode(prefix)
    content = path.read_bytes()
    if not binary:
        content = content.replace(old, new)
    elif len(new) > len(old):
        raise GussetError(
            f"Python cannot be installed at {prefix}: the path is over {len(old)} bytes long. "
            "Point GUSSET_CACHE at a shorter one."
        )
    else:
        content = re.sub(
            re.escape(old) + rb"[^\0]*",
            lambda string: string[0].replace(old, new).ljust(len(string[0]), b"\0"),
            content,
        )
    path.chmod(path.stat().st_mode | 0o200)
    path.write_bytes(content)
