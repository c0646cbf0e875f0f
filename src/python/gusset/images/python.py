"""The layers that hold an image's interpreter and the user's own code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from gusset.images.bases.foundation import Foundation
from gusset.images.bases.sites import PYTHON, VENV
from gusset.images.cache import LayerCache
from gusset.images.layers import Entry, Layer
from gusset.store import bytecode, wheels
from gusset.store.environments import venv_config
from gusset.store.files import walk
from gusset.store.interpreters import ensure_interpreter, link_packages, stdlib_bytecode
from gusset.store.pins import Interpreter
from gusset.store.wheels import File

APP = "app"


def interpreter_layers(
    cache: LayerCache, base: Foundation, interpreter: Interpreter, compiler: Interpreter
) -> tuple[Layer, ...]:
    """For a vendor's Python, just what it takes to fit that for the stack and the user's code."""
    app = base.files.real(APP)
    hooks = [
        *base.files.parents(f"{app}/"),
        Entry.directory(app),
        *base.files.parents(f"{base.site.packages}/"),
        Entry(f"{base.site.packages}/app.pth", f"/{APP}\n".encode()),
    ]
    if base.vendor:
        entries = [*hooks, *base.vendor.whiteouts()]
        removed = [f"less {package.name}" for package in base.vendor.removed]
        contents = ", ".join(["the base's Python", *removed])
        key = [(entry.path, entry.mode, entry.owner) for entry in entries]
        return cache.remembered((contents, key), lambda: cache.write(contents, entries))

    def make() -> tuple[Layer, ...]:
        with cache.fetcher.store.scratch() as scratch:
            python = ensure_interpreter(cache.fetcher, compiler)
            tree = link_packages(cache.fetcher, interpreter, scratch, f"/{PYTHON}")
            with stdlib_bytecode(cache.fetcher, tree, compiler, python) as compiled:
                files = [*_tree(PYTHON, tree.path), *_files(PYTHON, compiled), *_venv(interpreter)]
                return cache.write(f"Python {interpreter.version}", [*hooks, *files])

    key = [(entry.path, entry.mode, entry.owner) for entry in hooks]
    return cache.remembered(("interpreter", interpreter.key, compiler.key, key), make)


def code_layers(
    cache: LayerCache, base: Foundation, tree: Path, key: str, compiler: Interpreter
) -> tuple[Layer, ...]:
    app = base.files.real(APP)
    parents = list(base.files.parents(f"{app}/"))

    def make() -> tuple[Layer, ...]:
        with cache.fetcher.store.scratch() as scratch:
            python = ensure_interpreter(cache.fetcher, compiler)
            bytecode.compile_sources(python, bytecode.sources_in(tree), scratch / "zip")
            compiled = bytecode.files_in(scratch / "zip")
            return cache.write("own code", [*parents, *_tree(app, tree), *_files(app, compiled)])

    place = (app, [(entry.mode, entry.owner) for entry in parents])
    return cache.remembered(("code", key, compiler.key, place), make) if tree.exists() else ()


def _venv(interpreter: Interpreter) -> Iterator[Entry]:
    python = f"/{PYTHON}/bin/python"
    yield Entry(f"{VENV}/pyvenv.cfg", venv_config(python, interpreter).encode())
    for path, target in wheels.venv_links(python, interpreter).items():
        yield Entry.symlink(f"{VENV}/{path}", target)


def _files(prefix: str, files: Iterable[File]) -> Iterator[Entry]:
    return (Entry(f"{prefix}/{file.path}", file.source) for file in files)


def _tree(prefix: str, root: Path) -> Iterator[Entry]:
    start = len(str(root))  # `relative_to` would take half a second for an interpreter.
    return (Entry.of_file(prefix + str(path)[start:], path) for path in walk(root))
