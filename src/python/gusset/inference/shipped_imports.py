"""Judging the imports of the code in an image or PEX file against all that it holds."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from gusset.inference.paths import directories_of
from gusset.model.contents import prefixes

_FOR_TESTS = re.compile(r"(^|[/_])(tests?|testing|conftest)([/_]|\.py$)")


@dataclass(frozen=True)
class Import:
    module: str  # It may end in an attribute.
    line: int
    is_guarded: bool
    is_at_top_level: bool  # So it runs whenever its file is imported.


@dataclass(frozen=True)
class Unmet:
    """An import that nothing in the image provides."""

    file: str
    statement: Import
    for_tests: str  # The package that provides it to tests, or "".
    is_fatal: bool


@dataclass(frozen=True)
class Code:
    """All paths are from the directory on `sys.path`."""

    paths: Collection[str]
    imports: Mapping[str, tuple[Import, ...]]
    loaded: Collection[str]  # The modules that are sure to be imported or run.
    # The files that are installed, each with the packages that an extra of its project would add.
    installed: Mapping[str, Collection[str]]

    @cached_property
    def _files(self) -> dict[str, str]:
        """Find each module's file. A package without an __init__.py has ""."""
        found = {each.replace("/", "."): "" for each in directories_of(self.paths)}
        for path in sorted(self.paths, key=lambda path: path.endswith("__init__.py")):
            if path.endswith((".py", ".so", ".pyc")):
                found[module_of(path)] = path
        return found

    def has(self, name: str, importer: str) -> bool:
        beside = posixpath.dirname(importer).replace("/", ".")
        if f"{beside}.{name.partition('.')[0]}" in self._files and not self._files.get(beside):
            return True  # A script's neighbour.
        found = [each for each in prefixes(name) if each in self._files]
        if not found or not (file := self._files[found[0]]):
            return name in found
        # Only a package's modules are files.
        return found[0] in prefixes(name)[:2] or not file.endswith("__init__.py")

    def _files_of(self, name: str) -> Iterator[str]:
        return filter(None, map(self._files.get, prefixes(name)))

    def _reached(self, modules: Iterable[str]) -> set[str]:
        found = {file for name in modules for file in self._files_of(name)}
        pending = list(found)
        while pending:
            for each in self.imports.get(pending.pop(), ()):
                if each.is_at_top_level and not each.is_guarded:
                    pending += (new := set(self._files_of(each.module)) - found)
                    found |= new
        return found

    def unmet(
        self, is_provided: Callable[[str], bool], provider_for_tests: Callable[[str], str]
    ) -> Iterator[Unmet]:
        loaded = self._reached(self.loaded)
        statements = [(file, each) for file in sorted(self.imports) for each in self.imports[file]]
        on_demand = self._reached(each.module for _, each in statements if not each.is_at_top_level)
        for file, each in statements:
            if self.has(each.module, file) or is_provided(each.module):
                continue
            for_tests, is_fatal = provider_for_tests(each.module), file in loaded
            if not is_fatal and file in self.installed and not _FOR_TESTS.search(file):
                extras = self.installed[file]
                # Of a package that no lock has, it is not known which modules it would provide.
                is_fatal = (
                    for_tests not in extras if for_tests else not (extras or file in on_demand)
                )
            is_sure = each.is_at_top_level and not each.is_guarded
            yield Unmet(file, each, for_tests, is_fatal and is_sure)


def module_of(path: str) -> str:
    directory, name = posixpath.split(path)
    stem = posixpath.join(directory, name.partition(".")[0])
    return stem.removesuffix("/__init__").replace("/", ".")
