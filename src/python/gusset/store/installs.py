"""A wheel made ready to install: fetched, planned and byte-compiled."""

from __future__ import annotations

import re
from pathlib import Path

from gusset import codec
from gusset.store import bytecode, hashes, wheels, zips
from gusset.store.fetch import Fetcher
from gusset.store.interpreters import ensure_interpreter
from gusset.store.pins import Interpreter, Package
from gusset.store.wheels import File

# A fifth of SciPy's and NumPy's source. Only pytest imports these, and it compiles them itself.
_TEST = re.compile(r".*/tests/(.*/)?test_[^/]*")


def installed_files(fetcher: Fetcher, package: Package, compiler: Interpreter) -> list[File]:
    """Every file that a wheel installs, with bytecode. `compiler` must run on this machine.

    Bytecode depends on Python's minor version alone, so the wheel may be for another platform.
    """
    wheel = fetcher.package(package)
    with hashes.checked_on_failure(wheel):
        files = wheels.plan(wheel, package, compiler)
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
        hashes.checked(wheel)
        bytecode.compile_sources(ensure_interpreter(fetcher, compiler), sources, path)

    archive = fetcher.store.ensure("bytecode", codec.digest(package.key, compiler.key), make)
    return files + bytecode.files_in(archive)
