"""Which files a BUILD file's targets name, read without making the targets, which may ask."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pants.core.goals.tailor import TailorSubsystem
from pants.engine.internals.build_files import AddressFamilyDir, OptionalAddressFamily
from pants.engine.internals.native_engine import FilespecMatcher
from pants.engine.internals.target_adaptor import TargetAdaptor
from pants.engine.rules import rule
from pants.engine.target import RegisteredTargetTypes, SourcesField
from pants.util.frozendict import FrozenDict

from gusset.backend.targets.sources import LocalSourceTarget
from gusset.backend.versions import Get, MultiGet

# The origin of the targets that a `python_project` implies. No such file exists.
IMPLIED = "BUILD.implied"
# A `local_source` gives these to its build, but leaves them to the targets that run them.
_FOR_TESTS = ("test/**", "tests/**", "test_*.py", "*_test.py", "conftest.py")
_IN_NO_ADDRESS = frozenset("!#:=?@\\{}")


@dataclass(frozen=True)
class Ownership:
    # By type of target: the field that names its files, and its default.
    fields: FrozenDict[str, tuple[str, tuple[str, ...]]]
    left_alone: tuple[str, ...]  # [tailor].ignore_paths

    def named(self, directory: str, target: TargetAdaptor, paths: Sequence[str]) -> list[str]:
        """Select the paths that a target in a directory has in its `sources`."""
        if target.type_alias not in self.fields:
            return []
        alias, default = self.fields[target.type_alias]
        value = target.kwargs.get(alias, default)
        listed = [value] if isinstance(value, str) else getattr(value, "args", value)
        globs = [each for each in listed if isinstance(each, str)] if _is_a_list(listed) else []
        includes = [posixpath.join(directory, each) for each in globs if each[:1] != "!"]
        excludes = [posixpath.join(directory, each[1:]) for each in globs if each[:1] == "!"]
        if target.type_alias == LocalSourceTarget.alias:
            excludes += (posixpath.join(directory, "**", each) for each in _FOR_TESTS)
        try:
            return FilespecMatcher(includes, excludes).matches(paths) if includes else []
        except ValueError:  # Pants will say what is wrong with the target.
            return []

    def may_cover(self, directory: str) -> bool:
        """Say whether targets above a directory may take its files without naming them."""
        build_file = [posixpath.join(directory, "BUILD")]
        is_left = self.left_alone and FilespecMatcher(self.left_alone, []).matches(build_file)
        return not is_left and has_an_address(directory)


def _is_a_list(value: object) -> bool:
    return isinstance(value, (list, tuple, set))


def has_an_address(path: str) -> bool:
    return _IN_NO_ADDRESS.isdisjoint(path)


@rule
def find_ownership(types: RegisteredTargetTypes, tailor: TailorSubsystem) -> Ownership:
    fields = {}
    for alias, kind in types.aliases_to_types.items():
        for field in (each for each in kind.core_fields if issubclass(each, SourcesField)):
            default = field.default or ()
            fields[alias] = field.alias, (default,) if isinstance(default, str) else tuple(default)
    return Ownership(FrozenDict(fields), tuple(tailor.ignore_paths))


async def declared_in(directories: Iterable[str]) -> dict[str, list[TargetAdaptor]]:
    """Read the targets that some directories' BUILD files declare."""
    listed = list(directories)
    found = await MultiGet(Get(OptionalAddressFamily, AddressFamilyDir(each)) for each in listed)
    return {
        directory: [
            target
            for path, target in optional.address_family.name_to_target_adaptors.values()
            if not path.endswith(IMPLIED)
        ]
        for directory, optional in zip(listed, found)
        if optional.address_family
    }
