"""Refusing extras and groups that cannot be in one stack."""

from collections.abc import Collection, Iterable, Mapping
from itertools import combinations

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from gusset.adoption.members import Member
from gusset.errors import GussetError
from gusset.model.stacks.pins import canonical_name, name_of
from gusset.stacks.reading.requirement_files import applies

_FIX = (
    "One stack cannot have both. Choose with --extra for what ships, and with --test-group for "
    "the tests. You can declare a second stack for the other later."
)


def check_declared(member: Member, chosen: Collection[str]) -> None:
    """Raise if `[tool.uv].conflicts` forbids two of a project's chosen extras and groups."""
    for group in member.listed("tool.uv.conflicts"):
        tables = (
            [item for item in group if isinstance(item, dict)] if isinstance(group, list) else []
        )
        names = {canonical_name(str(table.get("extra") or table.get("group"))) for table in tables}
        if len(both := sorted(names.intersection(chosen))) > 1:
            raise GussetError(
                f"{member.declared.path} says that {both[0]!r} and {both[1]!r} conflict.\n{_FIX}"
            )


def check_versions(lists: Mapping[str, Iterable[str]], environment: Mapping[str, str]) -> None:
    """Raise if two lists, each by where it is from, allow no common version of some package."""
    wanted: dict[str, list[tuple[str, Requirement]]] = {}
    for origin, texts in lists.items():
        for text in texts:
            if applies((requirement := Requirement(text)).marker, environment):
                wanted.setdefault(name_of(text), []).append((origin, requirement))
    for name, requirements in wanted.items():
        for (one, first), (other, second) in combinations(requirements, 2):
            if one != other and not _allows_any(first.specifier & second.specifier):
                raise GussetError(
                    f"{name}{first.specifier} in {one} conflicts with {name}{second.specifier} in "
                    f"{other}.\n{_FIX}"
                )


def _allows_any(specifier: SpecifierSet) -> bool:
    """Try the versions that it names, and one just above each. Any range holds one of those."""
    named = [clause.version.removesuffix(".*") for clause in specifier]
    try:
        above = [f"{Version(version).base_version}.0.0.0.1" for version in named]
    except InvalidVersion:
        return True
    return any(specifier.contains(version, prereleases=True) for version in ("0", *named, *above))
