"""Refusing two packages that put different bytes at one path."""

import re
from collections.abc import Callable, Iterable, Mapping

from gusset.errors import GussetError
from gusset.files import directories_of
from gusset.model.stacks.pins import Package
from gusset.store.install.wheels import File

_SHOWN = 5
# Files that careless wheels leave outside any package: at the top, or in a folder of documents.
_NEVER_READ = re.compile(
    r"(lib/[^/]+/site-packages/)?([^/]+|(docs?|examples|(?i:licen[cs]es?))/.+)|share/(doc|man)/.+"
)
_CODE = re.compile(r"\.(py|pyc|pyi|pth|so(\.[\d.]+)?)$")


def check(stack: str, plans: Mapping[Package, Iterable[File]]) -> None:
    """Raise unless it makes no difference which package's copy of a shared path is installed."""
    files = {package: {file.path: file for file in plan} for package, plan in plans.items()}
    fingerprints = {
        package: {path: _fingerprint(file) for path, file in by_path.items()}
        for package, by_path in files.items()
    }
    found = find(
        stack, fingerprints, lambda package, path: b"".join(files[package][path].content())
    )
    if found:
        raise GussetError("\n".join(found.values()))


def find(
    stack: str,
    fingerprints: Mapping[Package, Mapping[str, object]],
    read: Callable[[Package, str], bytes],
) -> dict[tuple[Package, Package], str]:
    """Return the pairs of packages that clash, each with its message.

    Paths are within the environment. `read` may be slow, so a pair that clashes is read no further.
    """
    owners: dict[str, Package] = {}
    clashes: dict[tuple[Package, Package], list[str]] = {}
    for package in sorted(fingerprints, key=lambda package: package.name):
        for path, fingerprint in sorted(fingerprints[package].items()):
            owner = owners.setdefault(path, package)
            if fingerprints[owner][path] == fingerprint or _is_harmless(path):
                continue
            pair = (owner, package)
            may_be_empty = path.endswith(".py") and pair not in clashes
            if not may_be_empty or any(_has_code(read(side, path)) for side in pair):
                clashes.setdefault(pair, []).append(path)
    for directory in sorted(owners.keys() & directories_of(owners)):
        inside = next(path for path in owners if path.startswith(f"{directory}/"))
        clashes.setdefault((owners[directory], owners[inside]), []).append(directory)
    return {pair: _describe(stack, *pair, paths) for pair, paths in clashes.items()}


def _is_harmless(path: str) -> bool:
    is_bytecode = "/__pycache__/" in path  # Its source is judged instead.
    return is_bytecode or bool(_NEVER_READ.fullmatch(path) and not _CODE.search(path))


def _fingerprint(file: File) -> object:
    source = file.source
    return source if isinstance(source, bytes) else (source.size, source.info.CRC)


def _has_code(source: bytes) -> bool:
    return any(line.strip()[:1] not in (b"", b"#") for line in source.splitlines())


def _describe(stack: str, one: Package, other: Package, paths: list[str]) -> str:
    listed = "".join(
        f"  {path.partition('site-packages/')[2] or path}\n" for path in paths[:_SHOWN]
    )
    more = f"  and {len(paths) - _SHOWN} more\n" if len(paths) > _SHOWN else ""
    return (
        f"{stack}: {one} ({one.reason}) and {other} ({other.reason}) install different "
        f"files at the same path:\n{listed}{more}"
        f'Keep {one.name} with substitutes={{"{other.name}": "{one.name}"}}, or {other.name} the '
        "other way round, or drop one with `excludes`. Then run ./pants generate-lockfiles. For "
        "stray files, use "
        f'omit_files={{"{other.name}": [GLOB]}}.'
    )
