"""Refusing two packages that put different bytes at one path."""

import re
from collections.abc import Iterable, Mapping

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
    if found := find(stack, plans):
        raise GussetError("\n".join(found.values()))


def find(stack: str, plans: Mapping[Package, Iterable[File]]) -> dict[tuple[Package, Package], str]:
    """Return the pairs of packages that clash, each with its message."""
    owners: dict[str, tuple[Package, File]] = {}
    clashes: dict[tuple[Package, Package], list[str]] = {}
    for package in sorted(plans, key=lambda package: package.name):
        for file in plans[package]:
            owner, first = owners.setdefault(file.path, (package, file))
            if owner != package and not _interchangeable(first, file):
                clashes.setdefault((owner, package), []).append(file.path)
    for directory in sorted(owners.keys() & directories_of(owners)):
        inside = next(path for path in owners if path.startswith(f"{directory}/"))
        clashes.setdefault((owners[directory][0], owners[inside][0]), []).append(directory)
    return {pair: _describe(stack, *pair, paths) for pair, paths in clashes.items()}


def _interchangeable(one: File, other: File) -> bool:
    if "/__pycache__/" in one.path:
        return True  # Their sources are judged instead.
    if _NEVER_READ.fullmatch(one.path) and not _CODE.search(one.path):
        return True
    if _fingerprint(one) == _fingerprint(other):
        return True
    return one.path.endswith(".py") and _has_no_code(one) and _has_no_code(other)


def _fingerprint(file: File) -> object:
    source = file.source
    return source if isinstance(source, bytes) else (source.size, source.info.CRC)


def _has_no_code(file: File) -> bool:
    source = file.source
    lines = (source if isinstance(source, bytes) else source.read()).splitlines()
    return all(line.strip()[:1] in (b"", b"#") for line in lines)


def _describe(stack: str, one: Package, other: Package, paths: list[str]) -> str:
    listed = "".join(
        f"  {path.partition('site-packages/')[2] or path}\n" for path in paths[:_SHOWN]
    )
    more = f"  and {len(paths) - _SHOWN} more\n" if len(paths) > _SHOWN else ""
    return (
        f"{stack}: {one} ({one.reason}) and {other} ({other.reason}) install different "
        f"files at the same path:\n{listed}{more}"
        f'Keep one of them with substitutes={{"{other.name}": "{one.name}"}} or `excludes`, then '
        "run ./pants generate-lockfiles. For stray files, use "
        f'omit_files={{"{other.name}": [GLOB]}}.'
    )
