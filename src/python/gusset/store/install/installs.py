"""A wheel made ready to install: fetched, planned and byte-compiled."""

import re
from pathlib import Path

from gusset.model import codec
from gusset.model.stacks.pins import Interpreter, Package
from gusset.store import hashes
from gusset.store.context import Context
from gusset.store.install import bytecode, wheels, zips
from gusset.store.install.interpreters import ensure_interpreter
from gusset.store.install.wheels import File

# A fifth of SciPy's and NumPy's source. Only pytest imports these, and it compiles them itself.
_TEST = re.compile(r".*/tests/(.*/)?test_[^/]*")


def planned_files(context: Context, package: Package, interpreter: Interpreter) -> list[File]:
    with hashes.checked_on_failure(wheel := context.package(package)):
        return wheels.plan(wheel, package, interpreter)


def installed_files(context: Context, package: Package, compiler: Interpreter) -> list[File]:
    """Return every file that a wheel installs, with bytecode. `compiler` must run on this machine.

    Bytecode depends on Python's minor version alone, so the wheel may be for another platform.
    """
    files = planned_files(context, package, compiler)
    sources = {
        file.path: file.source.read
        for file in files
        if isinstance(file.source, zips.Member)
        and file.path.endswith(".py")
        and file.path.startswith(f"{compiler.site_packages}/")
        and file.source.size <= bytecode.LARGEST_SOURCE
        and not _TEST.fullmatch(file.path)
    }
    if not sources:
        return files

    def make(path: Path) -> None:
        hashes.checked(context.package(package))
        bytecode.compile_sources(ensure_interpreter(context, compiler), sources, path)

    archive = context.store.ensure("bytecode", codec.digest(package.key, compiler.key), make)
    return files + bytecode.files_in(archive)
