"""Judging the imports of the code in an image or PEX file against all that it holds."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from gusset.files import directories_of
from gusset.model.images.imports import Import, Module, Runs
from gusset.model.stacks.contents import prefixes

_FOR_TESTS = re.compile(r"(^|[/_])(tests?|testing|conftest)([/_]|\.py$)")


@dataclass(frozen=True)
class Unmet:
    """An import that nothing in the image provides."""

    file: str
    statement: Import
    for_tests: str  # The package that provides it to tests, or "".
    is_fatal: bool


@dataclass(frozen=True)
class Code:
    """All paths are from a directory on `sys.path`."""

    paths: Collection[str]
    modules: Mapping[str, Module]
    loaded: Collection[str]  # The names of those that are sure to be imported or run.
    # The files of projects' wheels, each with the packages that its project's extras would add.
    installed: Mapping[str, Collection[str]]
    in_stack: Callable[[str], bool]

    @cached_property
    def _files(self) -> dict[str, str]:
        """Find each module's file. A package without an __init__.py has ""."""
        found = {each.replace("/", "."): "" for each in directories_of(self.paths)}
        for path in sorted(self.paths, key=lambda path: path.endswith("__init__.py")):
            if path.endswith((".py", ".so", ".pyc")):
                found[module_of(path)] = path
        return found

    def _has(self, module: str, name: str, importer: str) -> bool:
        beside = posixpath.dirname(importer).replace("/", ".")
        if f"{beside}.{module.partition('.')[0]}" in self._files and not self._files.get(beside):
            return True  # A script's neighbour.
        full = f"{module}.{name}" if name else module
        if full in self._files:
            return True
        if not (file := next(self._files_of(module), "")):
            return self.in_stack(full)
        names = self.modules[file].names if file in self.modules else None
        if names is None:  # It is no plain package, and may have anything.
            return True
        return module_of(file) == module and (
            name.startswith("__") or not {name, "*"}.isdisjoint(names)
        )

    def _files_of(self, name: str) -> Iterator[str]:
        return filter(None, map(self._files.get, prefixes(name)))

    @cached_property
    def _imports(self) -> dict[str, list[Import]]:
        """List each file's imports, without the fallbacks that are not needed."""
        return {
            file: [
                each
                for each in module.imports
                if not (each.instead_of and all(self._has(m, "", file) for m in each.instead_of))
            ]
            for file, module in sorted(self.modules.items())
        }

    def _reached(self, names: Iterable[str]) -> set[str]:
        found = {file for name in names for file in self._files_of(name)}
        pending = list(found)
        while pending:
            for each in self._imports.get(pending.pop(), ()):
                if each.runs is Runs.ALWAYS:
                    pending += (new := set(self._files_of(each.full_name)) - found)
                    found |= new
        return found

    def unmet(self, provider_for_tests: Callable[[str], str]) -> Iterator[Unmet]:
        statements = [(file, each) for file, imports in self._imports.items() for each in imports]
        loaded = self._reached(self.loaded)
        on_demand = self._reached(s.full_name for _, s in statements if s.runs is not Runs.ALWAYS)
        for file, each in statements:
            if self._has(each.module, each.name, file):
                continue
            for_tests, is_fatal = provider_for_tests(each.full_name), file in loaded
            if file in self.installed and not (file in on_demand or _FOR_TESTS.search(file)):
                extras = self.installed[file]
                # Of a package that no lock has, it is not known which modules it would provide.
                is_fatal |= for_tests not in extras if for_tests else not extras
            yield Unmet(file, each, for_tests, is_fatal and each.runs is Runs.ALWAYS)


def module_of(path: str) -> str:
    directory, name = posixpath.split(path)
    stem = posixpath.join(directory, name.partition(".")[0])
    return stem.removesuffix("/__init__").replace("/", ".")
