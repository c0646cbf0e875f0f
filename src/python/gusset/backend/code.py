"""Gusset's own code as its processes get it: a copy to run, and a digest for their cache keys."""

import re
from collections.abc import Iterator, Mapping
from functools import cache

from gusset.model import codec
from gusset.model.platforms import PLATFORMS
from gusset.model.stacks import own_locks

# A key holds every module that its handler can import, except these clients of HTTP and what only
# they import. They move bytes that their callers check against a hash.
_OUTSIDE_KEYS = re.compile(
    r"gusset\.(store\.network\.(http|index)|images\.registry\.(credentials|session|transport))"
)
# Not by `ast`, since the processes may use newer syntax than this Python's.
_IMPORT = re.compile(r"(?m)^[ \t]*(?:from ([\w.]+) )?import (\([^)]*\)|.*)")
_SCRIPTS = re.compile(r"(?m)^SCRIPTS = \([^)]*\)")
_VENDORS = "gusset.vendors"


@cache
def sources() -> dict[str, bytes]:
    """Read every module once, by its path from the directory that holds the package.

    This goes past Pants's watcher, so the launcher restarts the daemon after an edit.
    """
    package = own_locks.PACKAGE
    paths = (path for path in package.rglob("*.py") if path.parts[len(package.parts)] != "backend")
    return {f"gusset/{path.relative_to(package)}": path.read_bytes() for path in paths}


@cache
def key(module: str) -> str:
    """Digest the code and the libraries that can change what a module computes."""
    files, imported = reachable(sources(), module)
    roots = [package for name, package in own_locks.LIBRARIES.items() if name in imported]
    texts = {path: content.decode() for path, content in files.items()}
    # An image's record holds such keys, so they must be the same on every machine.
    libraries = (own_locks.environment("gusset", roots, platform=p) for p in PLATFORMS.values())
    return codec.digest(texts, [environment.key for environment in libraries])


def reachable(files: Mapping[str, bytes], module: str) -> tuple[dict[str, bytes], set[str]]:
    """Find the files that belong in a module's key, and the top-level names that they import."""
    found: dict[str, bytes] = {}
    names, pending = set(), [module]
    while pending:
        name = pending.pop()
        names.add(name.partition(".")[0])
        stem = name.replace(".", "/")
        path = f"{stem}.py" if f"{stem}.py" in files else f"{stem}/__init__.py"
        if path in files and path not in found and not _OUTSIDE_KEYS.fullmatch(name):
            found[path] = files[path]
            pending += [name.rpartition(".")[0], *_imports(files[path].decode())]
            if name == f"{_VENDORS}.registry":  # It imports all that lie beside it.
                modules = (each.removesuffix(".py").replace("/", ".") for each in files)
                pending += (each for each in modules if each.startswith(_VENDORS))
    return found, names


def _imports(source: str) -> Iterator[str]:
    """Imports at any depth, and the modules that a `SCRIPTS` tuple says are run as scripts."""
    for parent, listed in _IMPORT.findall(source):
        yield parent
        for name in re.findall(r"[\w.]+", listed):
            yield f"{parent}.{name}" if parent else name
    for listed in _SCRIPTS.findall(source):
        yield from re.findall(r"gusset[\w.]+", listed)
