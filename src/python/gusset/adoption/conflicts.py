"""Which lists of requirements cannot be in one stack, as far as their own lines show."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import combinations

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from gusset.model.stacks.pins import name_of
from gusset.stacks.reading.requirement_files import applies


def conflict(lists: Mapping[str, Iterable[str]], environment: Mapping[str, str]) -> str:
    """Describe a package for which two lists, each by where it is from, allow no common version."""
    wanted: dict[str, list[tuple[str, Requirement]]] = {}
    for origin, texts in lists.items():
        for text in sorted(texts):
            with suppress(InvalidRequirement):
                if applies((requirement := Requirement(text)).marker, environment):
                    wanted.setdefault(name_of(text), []).append((origin, requirement))
    for name, requirements in wanted.items():
        for (one, first), (other, second) in combinations(requirements, 2):
            if one != other and not _allows_any(first.specifier & second.specifier):
                return (
                    f"{name}{first.specifier} in {one} conflicts with "
                    f"{name}{second.specifier} in {other}"
                )
    return ""


def _allows_any(specifier: SpecifierSet) -> bool:
    """Try the versions that it names, and one just above each. Any range holds one of those."""
    named = [clause.version.removesuffix(".*") for clause in specifier]
    try:
        above = [f"{Version(version).base_version}.0.0.0.1" for version in named]
    except InvalidVersion:
        return True
    return any(specifier.contains(version, prereleases=True) for version in ("0", *named, *above))
