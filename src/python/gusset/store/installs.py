"""A wheel made ready to install: fetched, planned and byte-compiled."""

from __future__ import annotations

from pathlib import Path

from gusset import codec
from gusset.store import bytecode, wheels, zips
from gusset.store.fetch import Fetcher
from gusset.store.interpreters import ensure_interpreter
from gusset.store.pins import Interpreter, Package
from gusset.store.wheels import File


def installed_files(fetcher: Fetcher, package: Package, compiler: Interpreter) -> list[File]:
    """Every file that a wheel installs, with bytecode. `compiler` must run on this machine.

    Bytecode depends on Python's minor version alone, so the wheel may be for another platform.
    """
    wheel = fetcher.package(package)
    files = wheels.plan(wheel, package, compiler)
    sources = [
        (file.source.info.filename, file.path)
        for file in files
        if isinstance(file.source, zips.Member)
        and file.path.endswith(".py")
        and file.path.startswith(f"{compiler.site_packages}/")
    ]
    if not sources:
        return files

    def make(path: Path) -> None:
        bytecode.compile_sources(ensure_interpreter(fetcher, compiler), wheel, sources, path)
        path.chmod(0o444)

    archive = fetcher.store.ensure("bytecode", codec.digest(package.key, compiler.key), make)
    return files + bytecode.files_in(archive)
