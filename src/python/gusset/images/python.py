"""The layers that hold an image's interpreter and the user's own code."""

import posixpath
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from gusset.files import walk
from gusset.images.bases.prepared_base import PreparedBase
from gusset.images.bases.sites import PYTHON, VENV
from gusset.images.cache import LayerCache
from gusset.layers.layer import Entry, Layer
from gusset.model.codec import Pairs
from gusset.model.images.image import APP
from gusset.model.stacks.pins import Interpreter
from gusset.store.install import own_code, wheels
from gusset.store.install.environments import first_on_the_path, venv_config
from gusset.store.install.interpreters import ensure_interpreter, link_packages, stdlib_bytecode
from gusset.store.install.wheels import File

SCRIPTS = ("gusset.images.account_hook",)

_ACCOUNT_HOOK = Path(__file__).with_name("account_hook.py")
_IMPORT_ACCOUNT_HOOK = b'import os; os.getuid() and __import__("_gusset_account")\n'


def interpreter_layers(
    cache: LayerCache, base: PreparedBase, interpreter: Interpreter, compiler: Interpreter
) -> tuple[Layer, ...]:
    """Return the layers of Python, or those that fit a base's own Python to the stack."""
    app = base.files.real_path(APP)
    hooks = [
        *base.files.parents(f"{app}/"),
        Entry.directory(app),
        *base.files.parents(f"{base.site.packages}/"),
        Entry(f"{base.site.packages}/app.pth", first_on_the_path([f"/{APP}"]).encode()),
        Entry(f"{base.site.packages}/_gusset_account.py", _ACCOUNT_HOOK.read_bytes()),
        Entry(f"{base.site.packages}/_gusset_account.pth", _IMPORT_ACCOUNT_HOOK),
    ]
    if base.is_debian:
        hooks += _outside_the_path()
    if base.preinstalled:
        entries = [*hooks, *base.preinstalled.whiteouts()]
        removed = [f"less {package.name}" for package in base.preinstalled.removed]
        contents = ", ".join(["the base's Python", *removed])
        key = [(entry.path, entry.mode, entry.owner) for entry in entries]
        return cache.remembered((contents, key), lambda: cache.write(contents, entries))

    def make() -> tuple[Layer, ...]:
        with cache.context.store.scratch() as scratch:
            python = ensure_interpreter(cache.context, compiler)
            tree = link_packages(cache.context, interpreter, scratch, f"/{PYTHON}")
            with stdlib_bytecode(cache.context, tree, compiler, python) as compiled:
                files = [*_tree(PYTHON, tree.path), *_files(PYTHON, compiled), *_venv(interpreter)]
                return cache.write(f"Python {interpreter.version}", [*hooks, *files])

    key = [(entry.path, entry.mode, entry.owner) for entry in hooks]
    return cache.remembered(("interpreter", interpreter.key, compiler.compiler_key, key), make)


def code_layers(
    cache: LayerCache, base: PreparedBase, tree: Path, key: str, compiler: Interpreter
) -> tuple[Layer, ...]:
    if not tree.exists():
        return ()
    app = base.files.real_path(APP)
    parents = list(base.files.parents(f"{app}/"))

    def make() -> tuple[Layer, ...]:
        compiled = own_code.bytecode_of(cache.context, compiler, tree)
        return cache.write("own code", [*parents, *_tree(app, tree), *_files(app, compiled)])

    place = (app, [(entry.mode, entry.owner) for entry in parents])
    return cache.remembered(("code", key, compiler.compiler_key, place), make, shared=False)


def data_layers(
    cache: LayerCache, base: PreparedBase, tree: Path, key: str, links: Pairs
) -> tuple[Layer, ...]:
    """Return the layers of what `repository_files` adds to the code."""
    app = base.files.real_path(APP)
    entries = list(_tree(app, tree)) if tree.exists() else []
    for path, target in links:
        relative = posixpath.relpath(f"/{target}", posixpath.dirname(f"/{path}"))
        entries.append(Entry.symlink(f"{app}/{path}", relative))
    if not entries:
        return ()
    parents = list(base.files.parents(f"{app}/"))
    inputs = ("data", key, links, app, [(entry.mode, entry.owner) for entry in parents])
    write = partial(cache.write, "repository files", [*parents, *entries])
    return cache.remembered(inputs, write, shared=False)


def _outside_the_path() -> Iterator[Entry]:
    """Let a login shell, `sudo` and `ssh` find Python, though they reset PATH."""
    yield Entry("etc/profile.d/gusset.sh", f'PATH="/{VENV}/bin:$PATH"\n'.encode())
    for name in ("python", "python3"):  # Through a link, Python would not find its virtualenv.
        script = f'#!/bin/sh\nexec /{VENV}/bin/python "$@"\n'
        yield Entry(f"usr/local/bin/{name}", script.encode(), 0o755)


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
