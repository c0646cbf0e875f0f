"""Which files bare pytest collects, by a project's own settings."""

from __future__ import annotations

import argparse
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from gusset.model.requests import Request

ONLY_FOR_PYTEST = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
SETTINGS_FILES = (*ONLY_FOR_PYTEST, "pyproject.toml", "tox.ini", "setup.cfg")
NEVER_IMPORTED = ("__main__.py", "conftest.py", "setup.py")
_SKIPPED_BY_DEFAULT = ("*.egg", ".*", "_darcs", "build", "CVS", "dist", "node_modules", "venv")

_FLAGS = argparse.ArgumentParser("pytest", add_help=False, allow_abbrev=False, exit_on_error=False)
_FLAGS.add_argument("-n", "--numprocesses", dest="n", default="")
for _names in (["-p"], ["-W"], ["--ignore", "--ignore-glob"], ["--doctest-glob"]):
    _FLAGS.add_argument(*_names, action="append", default=[])
_FLAGS.add_argument("--doctest-rst", action="append_const", dest="doctest_glob", const="*.rst")
_FLAGS.add_argument("--doctest-modules", "--doctest-plus", "--xdoctest", action="store_true")
_FLAGS.add_argument("--nbmake", "--nbval", "--nbval-lax", action="store_true")


@dataclass(frozen=True)
class Collection:
    root: str = ""  # The directory of the settings, from which `testpaths` and `ignored` start.
    testpaths: tuple[str, ...] = ()
    python_files: tuple[str, ...] = ("test_*.py", "*_test.py")
    norecursedirs: tuple[str, ...] = _SKIPPED_BY_DEFAULT
    ignored: tuple[str, ...] = ()
    has_doctests: bool = False  # In modules.
    doctest_globs: tuple[str, ...] = ()
    has_notebooks: bool = False
    modules: tuple[str, ...] = ()  # The plugins and the classes of warnings that it names.
    markers: tuple[str, ...] = ()
    workers: int = 0  # What `-n` says, if that is a number.

    def with_arguments(self, arguments: Sequence[str]) -> Collection:
        """Add what some of pytest's arguments say. Raises `argparse.ArgumentError`."""
        options, _ = _FLAGS.parse_known_args(arguments)
        categories = (parts[2].strip() for each in options.W if (parts := each.split(":"))[2:])
        return replace(
            self,
            ignored=(*self.ignored, *map(posixpath.normpath, options.ignore)),
            has_doctests=self.has_doctests or options.doctest_modules,
            doctest_globs=(*self.doctest_globs, *options.doctest_glob),
            workers=int(options.n) if options.n.isdecimal() else self.workers,
            has_notebooks=self.has_notebooks or options.nbmake,
            modules=(
                *self.modules,
                *map(str.strip, options.p),
                *(name for name in categories if "." in name),
            ),
        )

    def started_in(self, directory: str) -> Collection:
        """Search all of a directory, unless `testpaths` chooses within it."""
        if directory == self.root or self.testpaths_within(directory):
            return self
        return replace(self, testpaths=(self._relative(directory),))

    def testpaths_within(self, directory: str) -> list[str]:
        """Select the globs of `testpaths` that lie below a directory, from the build root."""
        own, found = directory.split("/") if directory else [], []
        for pattern in self.testpaths:
            parts = posixpath.normpath(posixpath.join(self.root, pattern)).split("/")
            if parts != ["."] and len(parts) > len(own) and all(map(fnmatchcase, own, parts)):
                found.append("/".join([*own, *parts[len(own) :]]))
        return found

    def reaches(self, path: str) -> bool:
        """Say whether pytest's search comes by a file, whatever its name."""
        parts = self._relative(path).split("/")
        steps = ["/".join(parts[:end]) for end in range(1, len(parts) + 1)]
        start = 0
        if self.testpaths and "." not in self.testpaths:
            named = (any(fnmatchcase(step, each) for each in self.testpaths) for step in steps)
            if not (
                start := max((n for n, is_named in enumerate(named, 1) if is_named), default=0)
            ):
                return False
        if any(fnmatchcase(step, pattern) for step in steps[start:] for pattern in self.ignored):
            return False
        return not any(
            _matches(step, each) for step in steps[start:-1] for each in self.norecursedirs
        )

    def enters(self, directory: str) -> bool:
        return self.reaches(posixpath.join(directory, "_"))

    def collects(self, path: str) -> bool:
        """Say whether a file is a Python file of tests, or a notebook that is run."""
        if not path.endswith(".py"):
            return self.has_notebooks and path.endswith(".ipynb") and self.reaches(path)
        has_the_name = any(_matches(path, pattern) for pattern in self.python_files)
        is_a_test = has_the_name and not path.endswith(("/__init__.py", "conftest.py"))
        return (is_a_test or self._is_named(path)) and self.reaches(path)

    def runs_doctests_of(self, path: str) -> bool:
        if path.endswith(".py"):
            wanted = self.has_doctests and posixpath.basename(path) not in NEVER_IMPORTED
        else:
            wanted = any(_matches(path, each) for each in self.doctest_globs or ["test*.txt"])
            wanted |= path.endswith((".txt", ".rst")) and self._is_named(path)
        return wanted and "no:doctest" not in self.modules and self.reaches(path)

    def _relative(self, path: str) -> str:
        return path[len(self.root) :].lstrip("/")

    def _is_named(self, path: str) -> bool:
        parts = self._relative(path).split("/")
        patterns = (each.split("/") for each in self.testpaths)
        return any(len(p) == len(parts) and all(map(fnmatchcase, parts, p)) for p in patterns)


def _matches(path: str, pattern: str) -> bool:
    if "/" in pattern:
        return fnmatchcase(f"/{path}", f"*/{pattern.strip('/')}")
    return fnmatchcase(posixpath.basename(path), pattern)


@dataclass(frozen=True)
class CollectionRequest(Request[Collection]):
    """Read pytest's settings."""

    handler = "testing.configuration:read_collection"

    paths: tuple[str, ...]  # The files that may hold them, in the order in which pytest tries.
