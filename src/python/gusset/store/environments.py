"""Virtualenvs whose files are hard links into the store.

Every package lands in one real site-packages, because NVIDIA's libraries find each other by
paths relative to their own, and the loader resolves symbolic links before it follows those.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from gusset import codec
from gusset.errors import GussetError
from gusset.platforms import version_tuple
from gusset.store import hashes, overlaps, parallel, wheels
from gusset.store.fetch import Fetcher
from gusset.store.files import link_or_copy
from gusset.store.installs import installed_files
from gusset.store.interpreters import ensure_interpreter
from gusset.store.pins import Environment, Interpreter, Package
from gusset.store.wheels import File


def ensure_environment(fetcher: Fetcher, environment: Environment) -> Path:
    """Return the store's virtualenv for these pins, making it if need be."""
    final = fetcher.store.path("envs", environment.key)
    if not fetcher.store.was_checked("envs", environment.key):
        for package in environment.packages:  # Its parts age with it.
            fetcher.store.blob(package.sha256)
            for kind in ("bytecode", "wheels"):
                fetcher.store.path(kind, codec.digest(package.key, environment.interpreter.key))
    return fetcher.store.ensure(
        "envs",
        environment.key,
        lambda staging: create_environment(fetcher, environment, staging, final),
        usable=lambda path: _runs_on(path, ensure_interpreter(fetcher, environment.interpreter)),
    )


def _runs_on(venv: Path, python: Path) -> bool:
    """Not if the store has been moved."""
    return (venv / "bin/python").resolve() == python.resolve()


def create_environment(
    fetcher: Fetcher, environment: Environment, target: Path, location: Path
) -> None:
    """Write a virtualenv to `target` that works once it is at `location`."""
    check_glibc(environment, _host_glibc(), "this machine")
    interpreter = environment.interpreter
    fetcher.progress.say(
        f"Preparing an environment of {len(environment.packages)} packages from {environment.stack}"
    )
    with fetcher.downloading(environment.packages):
        python = ensure_interpreter(fetcher, interpreter)
        unpacked = parallel.each(partial(_unpack, fetcher, interpreter), environment.packages)
    overlaps.check(
        environment.stack, {pin: files for pin, (_, files) in zip(environment.packages, unpacked)}
    )

    (target / interpreter.site_packages).mkdir(parents=True, exist_ok=True)
    (target / "bin").mkdir(exist_ok=True)
    sources = {file.path: (tree, file) for tree, files in unpacked for file in files}
    _make_parents(target, sources)
    shebang = wheels.shebang(f"{location}/bin/python")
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


def check_glibc(environment: Environment, available: str, where: str) -> None:
    for package in environment.packages:
        tags = re.findall(r"manylinux_(\d+)_(\d+)", package.filename)
        needed = min((".".join(tag) for tag in tags), key=version_tuple, default="")
        if needed and version_tuple(needed) > version_tuple(available):
            raise GussetError(
                f"{environment.stack}: {package} needs glibc {needed}, and {where} has "
                f'{available}.\nUse a newer one, or set glibc="{available}" on the stack and run '
                "./pants generate-lockfiles."
            )


def _unpack(fetcher: Fetcher, python: Interpreter, package: Package) -> tuple[Path, list[File]]:
    files = installed_files(fetcher, package, python)

    def make(tree: Path) -> None:
        hashes.checked(fetcher.package(package))
        with parallel.core:
            _make_parents(tree, (file.path for file in files))
            for file in files:
                if not file.needs_shebang:
                    _write(tree / file.path, file.content(), executable=file.executable)

    return fetcher.store.ensure("wheels", codec.digest(package.key, python.key), make), files


def _make_parents(root: Path, paths: Iterable[str]) -> None:
    for directory in sorted({os.path.dirname(path) for path in paths}):
        os.makedirs(f"{root}/{directory}", exist_ok=True)


def _write(path: Path, content: Iterable[bytes], *, executable: bool) -> None:
    with path.open("wb") as file:
        file.writelines(content)
    path.chmod(0o555 if executable else 0o444)


def _host_glibc() -> str:
    version = (os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2]
    return ".".join(version.split(".")[:2])
