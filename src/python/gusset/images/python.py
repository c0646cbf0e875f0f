"""The layers that hold an image's interpreter, its wheels and the user's own code."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from gusset.images import grouping
from gusset.images.cache import LayerCache
from gusset.images.layers import Entry, Layer, Stream
from gusset.store import bytecode, overlaps, parallel, wheels
from gusset.store.environments import venv_config, venv_links
from gusset.store.files import file_chunks, walk
from gusset.store.installs import installed_files
from gusset.store.interpreters import ensure_interpreter, link_packages
from gusset.store.pins import Environment, Interpreter, Package
from gusset.store.wheels import File

PYTHON = "opt/python"
VENV = "opt/venv"
APP = "app"


def interpreter_layers(
    cache: LayerCache, interpreter: Interpreter, compiler: Interpreter
) -> tuple[Layer, ...]:
    def make() -> tuple[Layer, ...]:
        with cache.fetcher.store.scratch() as scratch:
            tree = scratch / "tree"
            link_packages(cache.fetcher, interpreter, tree, f"/{PYTHON}")
            python = ensure_interpreter(cache.fetcher, compiler)
            compiled = bytecode.compile_tree(python, tree, interpreter.stdlib, scratch / "zip")
            entries = [*_tree(PYTHON, tree), *_files(PYTHON, compiled), *_venv(interpreter)]
            return cache.write(f"Python {interpreter.version}", entries)

    return cache.remembered(("interpreter", interpreter.key, compiler.key), make)


def wheel_layers(
    cache: LayerCache, environment: Environment, compiler: Interpreter
) -> tuple[Layer, ...]:
    fetcher, packages = cache.fetcher, environment.packages

    def make() -> list[Layer]:
        installs = parallel.each(lambda pin: installed_files(fetcher, pin, compiler), packages)
        plans = dict(zip(packages, installs))
        overlaps.check(environment.stack, plans)

        def layers_of(group: tuple[Package, ...]) -> tuple[Layer, ...]:
            entries = (entry for package in group for entry in _files(VENV, plans[package]))
            return cache.remembered(
                ("wheels", [package.key for package in group], compiler.key),
                lambda: cache.write(", ".join(map(str, group)), entries),
            )

        groups = grouping.group({pin: fetcher.package(pin).stat().st_size for pin in packages})
        return [layer for layers in parallel.each(layers_of, groups) for layer in layers]

    # With this record, a build after a source edit opens no wheel.
    return cache.remembered(("stack", environment.key, compiler.key), make)


def code_layers(
    cache: LayerCache, tree: Path, key: str, compiler: Interpreter
) -> tuple[Layer, ...]:
    def make() -> tuple[Layer, ...]:
        with cache.fetcher.store.scratch() as scratch:
            python = ensure_interpreter(cache.fetcher, compiler)
            compiled = bytecode.compile_tree(python, tree, "", scratch / "zip")
            return cache.write("own code", [*_tree(APP, tree), *_files(APP, compiled)])

    return cache.remembered(("code", key, compiler.key), make) if tree.exists() else ()


def _venv(interpreter: Interpreter) -> Iterator[Entry]:
    python = f"/{PYTHON}/bin/python"
    yield Entry(f"{VENV}/pyvenv.cfg", venv_config(python, interpreter).encode())
    for path, target in venv_links(python, interpreter).items():
        yield Entry.symlink(f"{VENV}/{path}", target)
    yield Entry(f"{VENV}/{interpreter.site_packages}/app.pth", f"/{APP}\n".encode())
    yield Entry.directory(APP)


def _files(prefix: str, files: Iterable[File]) -> Iterator[Entry]:
    for file in files:
        source = file.source
        if file.needs_shebang:
            source = b"".join([wheels.shebang(f"/{VENV}/bin/python"), *file.content()])
        yield Entry(f"{prefix}/{file.path}", source, _mode(file.executable))


def _tree(prefix: str, root: Path) -> Iterator[Entry]:
    for path in walk(root):
        name = f"{prefix}/{path.relative_to(root)}"
        if path.is_symlink():
            yield Entry.symlink(name, os.readlink(path))
        else:
            status = path.stat()
            executable = bool(status.st_mode & 0o100)
            yield Entry(name, Stream(status.st_size, file_chunks(path)), _mode(executable))


def _mode(executable: bool) -> int:
    return 0o755 if executable else 0o644
