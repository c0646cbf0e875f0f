"""Where `gusset init` may write: in no package or submodule, and only what git will commit."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gusset.adoption.members import is_in_a_submodule
from gusset.adoption.pants_toml import OWN_BUILD_FILE
from gusset.errors import GussetError
from gusset.git import answer


@dataclass(frozen=True)
class Places:
    root: Path
    beside_bazel: bool = False

    def ignoring(self, path: str) -> str:
        """Return the file whose pattern makes git ignore a path, or ""."""
        found = answer(
            str(self.root), os.environ, "check-ignore", "--verbose", "--no-index", "--", path
        )
        source, _, rest = found.partition(":")
        return "" if rest.partition(":")[2].startswith("!") else source

    def _is_open(self, directory: str) -> bool:
        parts = directory.split("/")
        above = [self.root.joinpath(*parts[: n + 1]) for n in range(len(parts))]
        return not (
            any(
                each.is_file() or each.is_symlink() or (each / "__init__.py").exists()
                for each in above
            )
            or is_in_a_submodule(self.root, directory)
            or self.ignoring(f"{directory}/")
        )

    def home_of(self, project: str) -> str:
        """Choose the directory whose BUILD file declares a project."""
        return project if project and self._is_open(project) else ""

    @cached_property
    def images(self) -> str:
        return (
            "images"
            if self._is_open("images") and not self.ignoring("images/README")
            else "3rdparty/images"
        )

    def smoke_test(self) -> str:
        names = ("tests/smoke/test_stack.py", "tests/smoke/test_gusset_stack.py")
        free = (name for name in names if not os.path.lexists(self.root / name))
        return next(free, "") if self._is_open("tests/smoke") else ""

    def build_file(self, directory: str) -> str:
        for name in (OWN_BUILD_FILE,) if self.beside_bazel else ("BUILD", OWN_BUILD_FILE):
            if not os.path.lexists(self.root / directory / name):
                return posixpath.join(directory, name)
        raise GussetError(f"{self.root / directory / OWN_BUILD_FILE} is in the way. Move it.")

    def lines_to_commit(self, paths: Iterable[str], locks: Iterable[str]) -> list[str]:
        """Write the lines of .gitignore without which git would ignore some files and locks."""
        lines = [line for path in paths for line in self._taking_back(path, f"!/{path}")]
        for directory in locks:
            for name in ("linux-amd64.txt", "python-linux-amd64.json", "builds/package.txt"):
                lines += self._taking_back(
                    f"{directory}/cpu/{name}", f"!/{directory}/", f"!/{directory}/**"
                )
        return list(dict.fromkeys(lines))

    def _taking_back(self, path: str, *lines: str) -> Iterator[str]:
        if is_in_a_submodule(self.root, posixpath.dirname(path)):
            raise GussetError(
                f"{path} would be in a submodule. Give Gusset a build root of its own with "
                "`gusset init DIRECTORY`."
            )
        if not (source := self.ignoring(path)):
            return
        own = answer(str(self.root), os.environ, "rev-parse", "--show-prefix")
        if (
            source.endswith("/.gitignore")
            and source.startswith(own)
            and source != f"{own}.gitignore"
            and not os.path.isabs(source)
        ):
            raise GussetError(
                f"{source} would keep {path} out of git. Take it back there with `!`."
            )
        parts = lines[0][2:].rstrip("/").split("/")
        for directory in ("/".join(parts[:end]) for end in range(1, len(parts))):
            if self.ignoring(f"{directory}/"):  # All else in it stays ignored.
                yield from (f"!/{directory}/", f"/{directory}/*")
        yield from lines
