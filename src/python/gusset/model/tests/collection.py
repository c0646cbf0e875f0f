"""Which files bare pytest collects, by a project's own settings."""

import posixpath
from dataclasses import dataclass
from fnmatch import fnmatchcase

from gusset.model.requests import Request

ONLY_FOR_PYTEST = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
SETTINGS_FILES = (*ONLY_FOR_PYTEST, "pyproject.toml", "tox.ini", "setup.cfg")
NEVER_IMPORTED = ("__main__.py", "conftest.py", "setup.py")
_SKIPPED_BY_DEFAULT = ("*.egg", ".*", "_darcs", "build", "CVS", "dist", "node_modules", "venv")


@dataclass(frozen=True)
class Collection:
    root: str = ""  # The directory of the settings, from which `testpaths` and `ignored` start.
    testpaths: tuple[str, ...] = ()
    # The default is that of Pants's test targets. pytest runs a tests.py only if it is named.
    python_files: tuple[str, ...] = ("test_*.py", "*_test.py", "tests.py")
    norecursedirs: tuple[str, ...] = _SKIPPED_BY_DEFAULT
    ignored: tuple[str, ...] = ()
    has_doctests: bool = False  # In modules.
    doctest_texts: tuple[str, ...] = ()  # Globs of other files that have some.
    modules: tuple[str, ...] = ()  # The plugins and the classes of warnings that it names.

    def reaches(self, path: str) -> bool:
        """Say whether pytest's search comes by a file, whatever its name."""
        parts = posixpath.relpath(path, self.root or ".").split("/")
        steps = ["/".join(parts[:end]) for end in range(1, len(parts) + 1)]
        if any(fnmatchcase(step, pattern) for step in steps for pattern in self.ignored):
            return False
        start = 0
        if self.testpaths and "." not in self.testpaths:
            named = (any(fnmatchcase(step, each) for each in self.testpaths) for step in steps)
            if not (
                start := max((n for n, is_named in enumerate(named, 1) if is_named), default=0)
            ):
                return False
        return not any(
            _matches(step, each) for step in steps[start:-1] for each in self.norecursedirs
        )

    def collects(self, path: str) -> bool:
        is_named = posixpath.relpath(path, self.root or ".") in self.testpaths
        has_the_name = any(_matches(path, pattern) for pattern in self.python_files)
        return path.endswith(".py") and (is_named or has_the_name) and self.reaches(path)

    def runs_doctests_of(self, path: str) -> bool:
        is_module = path.endswith(".py") and posixpath.basename(path) not in NEVER_IMPORTED
        return self.has_doctests and is_module and self.reaches(path)


def _matches(path: str, pattern: str) -> bool:
    if "/" in pattern:
        return fnmatchcase(f"/{path}", f"*/{pattern.strip('/')}")
    return fnmatchcase(posixpath.basename(path), pattern)


@dataclass(frozen=True)
class CollectionRequest(Request[Collection]):
    """Read pytest's settings."""

    handler = "testing.configuration:read_collection"

    paths: tuple[str, ...]  # The files that may hold them, in the order in which pytest tries.
    arguments: tuple[str, ...]  # Those that Pants's options add.
