"""The runner's side of `lookup_hook`: putting it in an environment, and reading its notes."""

import shlex
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from gusset.model.findings import Lookups
from gusset.model.stacks.pins import Environment
from gusset.testing import lookup_hook

NOTES = ".gusset/lookups"
_MODULE = "_gusset_lookups"


def additions(
    environment: Environment, absent_scripts: Iterable[tuple[str, str]] = ()
) -> dict[str, str]:
    """The files that an environment gets for tests. They are of no distribution."""
    site = environment.interpreter.site_packages
    files = {
        f"{site}/{_MODULE}.py": Path(lookup_hook.__file__).read_text(),
        f"{site}/{_MODULE}.pth": f"import {_MODULE}; {_MODULE}.install()\n",
    }
    for script, package in absent_scripts:
        lookup = f"import importlib.metadata; importlib.metadata.distribution({package!r})"
        files[f"bin/{script}"] = f'#!/bin/sh\nexec "${{0%/*}}/python" -c {shlex.quote(lookup)}\n'
    return files


def start(sandbox: Path, inside: Path, source_roots: Iterable[str]) -> dict[str, str]:
    """Create the file of notes, and return the variable that turns the hook on.

    `inside` is the test's own name for `sandbox`.
    """
    (sandbox / NOTES).parent.mkdir(exist_ok=True)
    (sandbox / NOTES).write_bytes(b"")
    lines = (str(inside / NOTES), str(inside), *source_roots)
    return {lookup_hook.VARIABLE: "\n".join(lines)}


def read(sandbox: Path) -> Lookups:
    if not (sandbox / NOTES).exists():
        return Lookups(installed=("",))  # It cleared its directory, and may have seen anything.
    found = defaultdict(set)
    for note in (sandbox / NOTES).read_text(errors="replace").split("\0"):
        kind, _, value = note.partition(" ")
        found[kind].add(value)
    kinds = (
        "module",
        "distribution",
        "group",
        "installed",
        "package",
        "glob",
        "program",
        "host",
        "library",
    )
    return Lookups(*(tuple(sorted(found[kind])) for kind in kinds))
