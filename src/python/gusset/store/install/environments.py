"""Virtualenvs whose files are hard links into the store.

Every package lands in one real site-packages, because NVIDIA's libraries find each other by
paths relative to their own, and the loader resolves symbolic links before it follows those.
"""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from gusset.files import link_or_copy
from gusset.model import codec
from gusset.model.platforms import host_glibc
from gusset.model.stacks.pins import Environment, Interpreter, Package, check_glibc
from gusset.store import hashes, parallel
from gusset.store.context import Context
from gusset.store.install import overlaps, wheels
from gusset.store.install.installs import installed_files
from gusset.store.install.interpreters import MOUNTED_PYTHON, MOUNTED_VENV, ensure_interpreter
from gusset.store.install.wheels import File


def ensure_environment(
    context: Context,
    environment: Environment,
    additions: Mapping[str, str] | None = None,
    *,
    check: bool = True,
    mounted: bool = False,
) -> Path:
    """Return the store's virtualenv for these pins, making it if need be.

    `additions` are files that belong to no package, by their path in it. Without `check`, one
    that exists is not searched for damage. One that is to be `mounted` works only in a sandbox.
    """
    key = codec.digest(environment.key, additions) if additions else environment.key
    key = codec.digest(key, MOUNTED_VENV) if mounted else key
    final = context.store.path("envs", key)
    if not context.store.was_checked("envs", key):
        for package in environment.packages:  # `gc` counts these as used too.
            context.store.blob(package.sha256)
            installed = codec.digest(package.key, environment.interpreter.key)
            context.store.path("bytecode", installed)
            context.store.path("wheels", installed)

    def make(staging: Path) -> None:
        create_environment(context, environment, staging, None if mounted else final)
        for name, text in (additions or {}).items():
            if not os.path.lexists(staging / name):
                _write(staging / name, [text.encode()], executable=name.startswith("bin/"))

    def runs(venv: Path) -> bool:
        """Say whether it links to the store's Python. It does not once the store has moved."""
        python = ensure_interpreter(context, environment.interpreter, mounted=mounted)
        return mounted or (venv / "bin/python").resolve() == python.resolve()

    if not check and final.exists() and runs(final):
        return final
    return context.store.ensure("envs", key, make, usable=runs)


def create_environment(
    context: Context, environment: Environment, target: Path, location: Path | None
) -> None:
    """Write a virtualenv to `target` that works at `location`, or with None in a sandbox."""
    if location:
        check_glibc(environment, host_glibc(), "this machine")
    interpreter = environment.interpreter
    context.progress.say(
        f"Preparing an environment of {len(environment.packages)} packages from {environment.stack}"
    )
    with context.downloading(environment.packages):
        python = ensure_interpreter(context, interpreter)
        unpacked = parallel.each(partial(_unpack, context, interpreter), environment.packages)
    overlaps.check(
        environment.stack, {pin: files for pin, (_, files) in zip(environment.packages, unpacked)}
    )

    (target / interpreter.site_packages).mkdir(parents=True, exist_ok=True)
    (target / "bin").mkdir(exist_ok=True)
    sources = {file.path: (tree, file) for tree, files in unpacked for file in files}
    _make_parents(target, sources)
    python = python if location else Path(MOUNTED_PYTHON, "bin/python")
    shebang = wheels.shebang(f"{location or MOUNTED_VENV}/bin/python")
    for path, (tree, file) in sources.items():
        if file.needs_shebang:
            _write(target / path, [shebang, *file.content()], executable=True)
        else:
            link_or_copy(f"{tree}/{path}", f"{target}/{path}")
    (target / "pyvenv.cfg").write_text(venv_config(str(python), interpreter))
    for path, destination in wheels.venv_links(str(python), interpreter).items():
        (target / path).unlink(missing_ok=True)
        (target / path).symlink_to(destination)


def venv_config(python: str, interpreter: Interpreter) -> str:
    return (
        f"home = {os.path.dirname(python)}\n"
        "include-system-site-packages = false\n"
        f"version = {interpreter.version}\n"
    )


def first_on_the_path(directories: Iterable[str]) -> str:
    """Return a .pth file that puts directories after the standard library and before packages.

    Its plain lines are for the tools that read such files without running them.
    """
    listed = list(directories)
    return "".join(f"{each}\n" for each in listed) + (
        "import sys; "
        'at = min((n for n, p in enumerate(sys.path) if p.endswith("-packages")), default=0); '
        f"sys.path[at:] = dict.fromkeys([*{listed!a}, *sys.path[at:]])\n"
    )


def _unpack(context: Context, python: Interpreter, package: Package) -> tuple[Path, list[File]]:
    files = installed_files(context, package, python)

    def make(tree: Path) -> None:
        hashes.checked(context.package(package))
        with parallel.core:
            _make_parents(tree, (file.path for file in files))
            for file in files:
                if not file.needs_shebang:
                    _write(tree / file.path, file.content(), executable=file.executable)

    return context.store.ensure("wheels", codec.digest(package.key, python.key), make), files


def _make_parents(root: Path, paths: Iterable[str]) -> None:
    for directory in sorted({os.path.dirname(path) for path in paths}):
        os.makedirs(f"{root}/{directory}", exist_ok=True)


def _write(path: Path, content: Iterable[bytes], *, executable: bool) -> None:
    with path.open("wb") as file:
        file.writelines(content)
    path.chmod(0o555 if executable else 0o444)
