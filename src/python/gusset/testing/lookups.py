"""The runner's side of `lookup_hook`: installing it, reading its notes, and watching for a miss."""

import inspect
import shlex
import socket
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path

from gusset.execution import compilation_hook
from gusset.model import codec, handoff
from gusset.model.execution.findings import Lookups
from gusset.model.stacks.pins import Environment
from gusset.testing import lookup_hook

NOTES = ".gusset/lookups"
_MODULE = "_gusset_lookups"
# It then gives way to any module of its name that the image has.
_SITECUSTOMIZE = f"""\
import sys, {_MODULE}
{_MODULE}.install()
sys.path.remove({_MODULE}._SITE)
this = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = this
"""
# Also how long a test goes on after a miss, so that its next attempt can have several things more.
_SECONDS_BETWEEN_QUESTIONS = 1


def additions(
    environment: Environment, absent_scripts: Iterable[tuple[str, str]] = ()
) -> dict[str, str]:
    """The files that an environment gets for tests. They are of no distribution."""
    site, files = environment.interpreter.site_packages, {}
    for name, hook in ((_MODULE, lookup_hook), ("_gusset_compilation", compilation_hook)):
        files[f"{site}/{name}.py"] = inspect.getsource(hook)
        files[f"{site}/{name}.pth"] = f"import {name}; {name}.install()\n"
    for script, package in absent_scripts:
        lookup = f"import importlib.metadata; importlib.metadata.distribution({package!r})"
        files[f"bin/{script}"] = f'#!/bin/sh\nexec "${{0%/*}}/python" -c {shlex.quote(lookup)}\n'
    return files


def write_for_pythonpath(directory: Path) -> None:
    """Write the hook for an image's own Python, whose site-packages cannot take it."""
    directory.mkdir()
    (directory / f"{_MODULE}.py").write_text(Path(lookup_hook.__file__).read_text())
    (directory / "sitecustomize.py").write_text(_SITECUSTOMIZE)


def variables(notes: Path, repository: Path, source_roots: Iterable[str]) -> dict[str, str]:
    """Return what turns the hook on. The paths are the test's own names, and `notes` must exist."""
    return {lookup_hook.VARIABLE: "\n".join((str(notes), str(repository), *source_roots))}


def read(file: Path) -> Lookups:
    try:
        notes = file.read_text(errors="replace").split("\0")[:-1]
    except FileNotFoundError:  # It cleared its directory, and may have looked for anything.
        return Lookups(installed=("",), globs=("**",))
    found = defaultdict(set)
    for kind, _, value in (note.partition(" ") for note in notes):
        found[kind].add(value)
    return Lookups(*(tuple(sorted(found[kind.name])) for kind in fields(Lookups)))


def has_missed(name: str, lookups: Lookups, handoff_directory: Path) -> bool:
    """Ask the backend whether a test lacks something that it looked for. Only that can know."""
    with socket.socket(socket.AF_UNIX) as client:
        with handoff.socket_address(handoff_directory, handoff.MISSES_SOCKET) as address:
            client.connect(address)
        client.sendall(codec.dumps((name, lookups)).encode())
        client.shutdown(socket.SHUT_WR)
        return bool(client.recv(1))


class Watch:
    """Follows the notes of a running test."""

    def __init__(self, name: str, notes: Path, handoff_directory: Path) -> None:
        self._name, self._notes, self._handoff = name, notes, handoff_directory
        self._asked_at, self._asked_about, self._has_missed = time.monotonic(), Lookups(), False

    def has_missed(self) -> bool:
        if not self._has_missed and (lookups := read(self._notes)) != self._asked_about:
            self._asked_about = lookups
            self._has_missed = has_missed(self._name, lookups, self._handoff)
        return self._has_missed

    def should_stop(self) -> bool:
        if time.monotonic() < self._asked_at + _SECONDS_BETWEEN_QUESTIONS:
            return False
        self._asked_at, had_missed = time.monotonic(), self._has_missed
        try:
            return self.has_missed() and had_missed
        except OSError:  # Pants is gone.
            return True
