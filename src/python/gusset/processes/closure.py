"""The modules of Gusset that an entry point can reach."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Closure:
    files: dict[str, bytes]  # By path from the directory that holds the package.
    external: frozenset[str]  # The top-level names of all else that they import.


@cache
def import_closure(package: Path, entry_points: Iterable[str]) -> Closure:
    files: dict[str, bytes] = {}
    external = set()
    pending = list(entry_points)
    while pending:
        top, *below = pending.pop().split(".")
        if top != package.name:
            external.add(top)
            continue
        if below:
            pending.append(".".join([top, *below[:-1]]))
        stem = package.joinpath(*below)
        for path in (stem.with_suffix(".py"), stem / "__init__.py"):
            name = str(path.relative_to(package.parent))
            if name not in files and path.is_file():
                files[name] = path.read_bytes()
                pending += _imports(files[name])
    return Closure(files, frozenset(external))


def _imports(source: bytes) -> Iterator[str]:
    """Imports at any depth, and the modules that a `SCRIPTS` tuple says are run as scripts."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") == "SCRIPTS":
            yield from ast.literal_eval(node.value)
