"""Python interpreters and other programs, linked from pinned conda packages."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gusset.errors import GussetError
from gusset.files import raise_if_disk_full, remove, walk
from gusset.model import codec
from gusset.model.stacks.pins import CondaPackage, Interpreter
from gusset.store import hashes, parallel
from gusset.store.context import Context
from gusset.store.install import bytecode, link_main
from gusset.store.install.wheels import File

# Where a sandbox has them, as an image does.
MOUNTED_PYTHON = "/opt/python"
MOUNTED_VENV = "/opt/venv"

# Nothing imports or links these. The packages' own bytecode is replaced by reproducible bytecode.
_UNUSED = re.compile(r"(.*/)?__pycache__|.*\.a|(share/)?(man|doc|info)|conda-meta|CACHEDIR.TAG")
_LONGEST_PREFIX = 255  # The room that conda leaves for it in a compiled file.


@dataclass(frozen=True)
class LinkedInterpreter:
    path: Path
    interpreter: Interpreter
    relocated: tuple[str, ...]  # The files that name where it runs from.


def ensure_interpreter(
    context: Context, interpreter: Interpreter, *, mounted: bool = False
) -> Path:
    """Return the executable of an interpreter for this machine, or for a sandbox to mount."""
    key = codec.digest(interpreter.key, MOUNTED_PYTHON) if mounted else interpreter.key
    prefix = MOUNTED_PYTHON if mounted else str(context.store.path("pythons", key))

    def make(staging: Path) -> None:
        context.progress.say(f"Installing Python {interpreter.version}{' for sandboxes' * mounted}")
        tree = link_packages(context, interpreter, staging, prefix)
        with stdlib_bytecode(context, tree, interpreter, staging / "bin/python") as files:
            for file in files:
                (staging / file.path).parent.mkdir(exist_ok=True)
                (staging / file.path).write_bytes(b"".join(file.content()))
        for path in walk(staging):
            if not path.is_symlink():
                path.chmod(0o555 if path.stat().st_mode & 0o100 else 0o444)

    return context.store.ensure("pythons", key, make) / "bin/python"


@contextmanager
def stdlib_bytecode(
    context: Context, tree: LinkedInterpreter, compiler: Interpreter, python: Path
) -> Iterator[list[File]]:
    """Yield the standard library's bytecode. Only sources that name the prefix are recompiled."""
    sources = bytecode.sources_in(tree.path, tree.interpreter.stdlib)
    own = {name: sources[name] for name in tree.relocated if name in sources}
    common = {name: read for name, read in sources.items() if name not in own}
    key = codec.digest("stdlib", tree.interpreter.key, compiler.key)
    shared = context.store.ensure(
        "bytecode", key, partial(bytecode.compile_sources, python, common)
    )
    with context.store.scratch() as scratch:
        bytecode.compile_sources(python, own, scratch / "zip")
        yield bytecode.files_in(shared) + bytecode.files_in(scratch / "zip")


def link_packages(
    context: Context, interpreter: Interpreter, target: Path, prefix: str
) -> LinkedInterpreter:
    """Write an interpreter for any platform to `target`, set up to run from `prefix`."""
    if len(os.fsencode(prefix)) > _LONGEST_PREFIX:
        raise GussetError(
            f"Python cannot be installed at {prefix}: the path is over {_LONGEST_PREFIX} bytes "
            "long. Point GUSSET_CACHE at a shorter one."
        )
    title = f"Python {interpreter.version}"
    relocated = link_conda(context, title, interpreter.packages, target, prefix)
    return LinkedInterpreter(target, interpreter, relocated)


def ensure_program(context: Context, title: str, pins: Sequence[CondaPackage]) -> Path:
    """Return the directory of a program that runs from any place."""

    def make(path: Path) -> None:
        link_conda(context, title, pins, path, "/")

    return context.store.ensure("programs", f"{title.lower()}-{codec.digest(pins)}", make)


def link_conda(
    context: Context,
    title: str,
    packages: Sequence[CondaPackage],
    target: Path,
    prefix: str,
    *,
    keeps_archives: bool = False,
) -> tuple[str, ...]:
    """Write conda packages to `target`, and return the files that name `prefix`."""
    blobs = parallel.each(context.conda_package, packages)
    with context.store.scratch() as scratch:
        archives = [scratch / os.path.basename(pin.path) for pin in packages]
        for archive, blob in zip(archives, blobs):
            archive.symlink_to(hashes.checked(blob))  # py-rattler goes by the name.
        script = [sys.executable, "-IB", link_main.__file__]
        command = [*script, str(target), prefix, str(scratch / "cache"), *map(str, archives)]
        result = subprocess.run(command, env={}, capture_output=True, text=True)
    if result.returncode:
        raise_if_disk_full(result.stderr, target)
        cause = result.stderr.strip().rpartition("\n")[2] or f"exit code {result.returncode}"
        raise GussetError(
            f"Could not unpack {title}: {cause}.\n"
            "Check that the disk has room, and run the command again."
        )
    records = (json.loads(path.read_bytes()) for path in target.glob("conda-meta/*.json"))
    files = (file for record in records for file in record["paths_data"]["paths"])
    relocated = tuple(file["_path"] for file in files if file.get("prefix_placeholder"))
    _delete_unused(target, keeps_archives=keeps_archives)
    return relocated


def _delete_unused(root: Path, *, keeps_archives: bool) -> None:
    for directory, subdirectories, names in os.walk(root):
        for name in (*subdirectories, *names):
            is_unused = _UNUSED.fullmatch(f"{directory}/{name}".removeprefix(f"{root}/"))
            if is_unused and not (keeps_archives and name.endswith(".a")):
                remove(Path(directory, name))
