"""Finding the repository's own modules by name."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Mapping

from gusset.inference.paths import ancestors, parent, within
from gusset.model.mentions import Mentions
from gusset.model.stacks.contents import outermost_modules, prefixes


class Modules:
    def __init__(self, names: Mapping[str, str], tests: Iterable[str]) -> None:
        """`names` has the module of each file that a target owns."""
        self.names, self.tests = dict(names), frozenset(tests)
        self._paths = sorted(names)
        self._by_name: dict[str, list[str]] = {}
        for path in self._paths:
            self._by_name.setdefault(names[path], []).append(path)
        self._parts = {part for name in self._by_name for part in name.split(".")}
        self.source_roots = frozenset(map(self.source_root, names))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Modules) and (self.names, self.tests) == (other.names, other.tests)

    def source_root(self, path: str) -> str:
        above = ancestors(path)
        depth = self.names[path].count(".") + (1 if path.endswith("__init__.py") else 0)
        return above[min(depth, len(above) - 1)]

    def named(self, name: str, origin: str) -> list[str]:
        """Find the files of the module that a dotted name is, or is an attribute of."""
        if name.partition(".")[0] not in self._parts:
            return []
        main = self._find(f"{name}.__main__", origin)  # It may be run with `python -m`.
        return main + next(filter(None, (self._find(each, origin) for each in prefixes(name))), [])

    def _find(self, module: str, origin: str) -> list[str]:
        return nearest(self._by_name.get(module, ()), origin) or self._beside(module, origin)

    def off_the_path(self, name: str, origin: str) -> list[str]:
        """Find an import that no source root has, as pytest and scripts do: beside its user."""
        return next(filter(None, (self._beside(each, origin) for each in prefixes(name)[:2])), [])

    def package_of(self, name: str, origin: str) -> list[str]:
        """Find the nearest package around a module that is no file, such as a generated one."""
        found = (nearest(self._by_name.get(each, ()), origin) for each in prefixes(name))
        return next(filter(None, found), [])

    def _beside(self, module: str, origin: str) -> list[str]:
        for directory in ancestors(origin):
            if found := [path for path in files_of(module, directory) if path in self.names]:
                return found
        return []

    def below(self, directory: str) -> list[str]:
        """List the modules below a directory, without tests: no scan of a package imports those."""
        return [path for path in within(self._paths, directory) if not self.is_for_tests(path)]

    def _is_in_a_package(self, path: str) -> bool:
        return "." in self.names[path] or path.endswith("__.py")

    def is_for_tests(self, path: str) -> bool:
        return path in self.tests or posixpath.basename(path) == "conftest.py"

    def mentioned(self, mentions: Mentions, origin: str) -> set[str]:
        """Find the files of the modules that a file names other than by importing them."""
        found = {path for name in mentions.modules for path in self.named(name, origin)}
        imported = (name for name, _, _ in mentions.imports)
        names = {name for name in imported if name.rpartition(".")[2] in mentions.imported_packages}
        directories = {
            posixpath.join(root, name.replace(".", "/"))
            for name in names.union(mentions.packages) - {"."}
            for root in {*self.source_roots, *ancestors(origin)}
        }
        if "." in mentions.packages and self._is_in_a_package(origin):
            directories.add(parent(origin))
        found.update(path for directory in directories for path in self.below(directory))
        scripts = (path for path in mentions.paths if path.endswith(".py"))
        places = (posixpath.join(each, path) for path in scripts for each in ancestors(origin))
        return found.union(filter(self.names.__contains__, places)) - self.tests

    def outermost(self, paths: Iterable[str] | None = None) -> dict[str, list[str]]:
        """Find the regular packages and modules that some files make up, and all their files."""
        by_root: dict[str, list[str]] = {}
        for path in self._paths if paths is None else filter(self.names.__contains__, paths):
            root = self.source_root(path)
            by_root.setdefault(root, []).append(path.removeprefix(f"{root}/"))
        found: dict[str, list[str]] = {}
        for root, relative in by_root.items():
            for name in outermost_modules(relative):
                stem = posixpath.join(root, name.replace(".", "/"))
                files = [f"{stem}.py"] if f"{stem}.py" in self.names else self.below(stem)
                found.setdefault(name, []).extend(set(files) - self.tests)
        return {name: files for name, files in found.items() if files}


def files_of(module: str, directory: str) -> tuple[str, str]:
    stem = posixpath.join(directory, module.replace(".", "/"))
    return f"{stem}/__init__.py", f"{stem}.py"


def nearest(paths: Iterable[str], origin: str) -> list[str]:
    """Choose, among modules of one name, those that share most of their path with `origin`."""
    shared = {path: len(posixpath.commonpath([path, origin])) for path in paths}
    return [path for path, length in shared.items() if length == max(shared.values())]
