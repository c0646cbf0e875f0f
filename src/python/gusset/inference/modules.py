"""Finding the repository's own modules by name."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Mapping

from gusset.inference.mentions import Mentions
from gusset.inference.paths import ancestors, parent, within
from gusset.model.stacks.contents import outermost_modules, prefixes


class Modules:
    def __init__(self, names: Mapping[str, str], tests: Iterable[str]) -> None:
        """`names` has the module of each file that a target owns."""
        self.names, self.tests = dict(names), frozenset(tests)
        self._paths = sorted(names)
        self._by_name: dict[str, list[str]] = {}
        self._by_last_name: dict[str, list[str]] = {}
        for path in self._paths:
            self._by_name.setdefault(names[path], []).append(path)
            self._by_last_name.setdefault(names[path].rpartition(".")[2], []).append(path)
        self.source_roots = frozenset(map(self.source_root, names))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Modules) and (self.names, self.tests) == (other.names, other.tests)

    def source_root(self, path: str) -> str:
        above = ancestors(path)
        depth = self.names[path].count(".") + (1 if path.endswith("__init__.py") else 0)
        return above[min(depth, len(above) - 1)]

    def named(self, name: str, origin: str) -> list[str]:
        """Find the files of the module that a dotted name is, or is an attribute of."""
        main = self._find(f"{name}.__main__", origin)  # It may be run with `python -m`.
        return main + next(filter(None, (self._find(each, origin) for each in prefixes(name))), [])

    def _find(self, module: str, origin: str) -> list[str]:
        return nearest(self._by_name.get(module, ()), origin) or self._beside(module, origin)

    def off_the_path(self, name: str, origin: str) -> list[str]:
        """Find an import that no source root has.

        pytest and scripts put their own directory on `sys.path`, and tests may put any there.
        """
        is_test = origin in self.tests or origin.endswith("conftest.py")
        for module in prefixes(name)[:2]:
            if found := self._beside(module, origin) or (is_test and self._anywhere(module)):
                return found
        return []

    def package_of(self, name: str, origin: str) -> list[str]:
        """Find the nearest package around a module that is no file, such as a generated one."""
        found = (nearest(self._by_name.get(each, ()), origin) for each in prefixes(name))
        return next(filter(None, found), [])

    def _beside(self, module: str, origin: str) -> list[str]:
        for directory in ancestors(origin):
            if found := [path for path in files_of(module, directory) if path in self.names]:
                return found
        return []

    def _anywhere(self, module: str) -> list[str]:
        return [
            path
            for path in self._by_last_name.get(module.rpartition(".")[2], ())
            for directory in ancestors(path)
            if path in files_of(module, directory) and f"{directory}/__init__.py" not in self.names
        ]

    def below(self, directory: str) -> list[str]:
        """List the modules below a directory, without tests: no scan of a package imports those."""
        return [path for path in within(self._paths, directory) if not self.is_for_tests(path)]

    def _is_in_a_package(self, path: str) -> bool:
        return "." in self.names[path] or path.endswith("__.py")

    def is_for_tests(self, path: str) -> bool:
        return path in self.tests or posixpath.basename(path) == "conftest.py"

    def mentioned(self, mentions: Mentions, imported: Iterable[str], origin: str) -> set[str]:
        found = {path for name in mentions.modules for path in self.named(name, origin)}
        names = {name for name in imported if name.rpartition(".")[2] in mentions.imported_packages}
        directories = {
            posixpath.join(root, name.replace(".", "/"))
            for name in names | mentions.packages - {"."}
            for root in {*self.source_roots, *ancestors(origin)}
        }
        if "." in mentions.packages and self._is_in_a_package(origin):
            directories.add(parent(origin))
        scripts: set[str] = set()
        for path in mentions.paths:
            places = [posixpath.join(directory, path) for directory in ancestors(origin)]
            if path.endswith(".py"):
                elsewhere = self._by_last_name.get(posixpath.basename(path)[:-3], ())
                beside = [each for each in places if each in self.names]
                scripts.update(beside)
                # A test may join the name to any directory, even if a neighbour has it too.
                if not beside or origin in self.tests:
                    scripts.update(each for each in elsewhere if each.endswith(f"/{path}"))
            elif mentions.lists_python_files or (mentions.walks and origin in self.tests):
                directories.update(places)
        if mentions.lists_python_files and parent(origin) and not directories:
            directories.add(parent(origin))
        found.update(path for directory in directories for path in self.below(directory))
        # A test may run a script that is named like a test.
        return (found - self.tests) | (scripts if origin in self.tests else scripts - self.tests)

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
