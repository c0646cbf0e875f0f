"""The Python projects here: the one at the top, its workspace, and those that they name by path."""

from __future__ import annotations

import email.message
import glob
import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gusset import git
from gusset.files import decode_text
from gusset.model.stacks.pins import canonical_name
from gusset.stacks.reading import poetry, pyprojects
from gusset.stacks.reading.pyprojects import Declared
from gusset.stacks.reading.toml_files import entry, parse_toml

_NOT_SOURCE = re.compile(r"\..*|__pycache__|build|dist|node_modules")
_NO_PACKAGE = re.compile(r"[._].*|bin|benchmarks?|ci|docs?|examples?|scripts|tests?|tools|utils?")
_BUILD_SCRIPT = re.compile(rb"setuptools|distutils|\bsetup\(")
_ONLY_WITH_AN_EXTRA = re.compile(r"""( and )?\bextra\s*==\s*["']([^"']+)["'](?(1)|( and )?)""")


@dataclass
class Member:
    directory: str
    document: dict[str, Any]  # Its pyproject.toml, or nothing.
    declared: Declared
    is_package: bool  # pip could install it.
    is_from_backend: bool = False  # Its requirements are in no file that a stack can read.

    def table(self, keys: str) -> dict[str, Any]:
        return entry(self.declared.path, self.document, keys, dict)

    def listed(self, keys: str) -> list[Any]:
        return entry(self.declared.path, self.document, keys, list)

    @property
    def needs_backend(self) -> bool:
        is_dynamic = "optional-dependencies" in self.listed("project.dynamic")
        return self.is_package and (self.declared.dependencies is None or is_dynamic)

    def sources(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield each package for which uv or Poetry names a path, an index or a repository."""
        groups = self.table("tool.poetry.group").values()
        for table in (
            self.table("tool.uv.sources"),
            self.table("tool.poetry.dependencies"),
            self.table("tool.poetry.dev-dependencies"),
            *(group.get("dependencies", {}) for group in groups if group),
        ):
            for name, value in table.items():
                for variant in poetry.variants(self.declared.path, name, value):
                    yield canonical_name(name), variant

    def take_metadata(self, metadata: email.message.Message) -> None:
        """Take the name and requirements from the METADATA file that the build backend wrote."""
        declared, always = self.declared, []
        declared.extras = {canonical_name(e): [] for e in metadata.get_all("Provides-Extra", ())}
        for text in metadata.get_all("Requires-Dist", ()):
            if match := _ONLY_WITH_AN_EXTRA.search(text):
                plain = _ONLY_WITH_AN_EXTRA.sub("", text).rstrip("; ")
                declared.extras.setdefault(canonical_name(match[2]), []).append(plain)
            else:
                always.append(text)
        declared.name, declared.dependencies = canonical_name(metadata["Name"]), always
        self.is_from_backend = True


def read_toml(root: Path, name: str) -> dict[str, Any]:
    path = root / name
    return parse_toml(name, decode_text(path.read_bytes(), name)) if path.is_file() else {}


def list_files(root: Path) -> list[str]:
    """List the files that git does not ignore or, without git, those that look like sources."""
    with suppress(git.GitError):
        tracked, untracked, _ = git.list_files(str(root), os.environ)
        if listed := tracked | untracked:
            return sorted(path for path in listed if (root / path).is_file())
    found: list[str] = []
    for directory, below, names in os.walk(root):
        is_virtualenv = "pyvenv.cfg" in names
        below[:] = [name for name in below if not (is_virtualenv or _NOT_SOURCE.fullmatch(name))]
        found += (os.path.relpath(os.path.join(directory, name), root) for name in names)
    return sorted(path for path in found if (root / path).is_file())


def find_members(root: Path, files: Sequence[str]) -> list[Member]:
    found = [_member(root, "", files)]
    for member in found:  # It grows meanwhile.
        for directory in _named_by(root, member):
            has_declaration = any(
                (root / directory / name).is_file() for name in ("pyproject.toml", "setup.py")
            )
            is_new = all(directory != known.directory for known in found)
            if has_declaration and is_new and not directory.startswith(("..", "/")):
                found.append(_member(root, directory, files))
    return found


def _named_by(root: Path, member: Member) -> list[str]:
    def matching(key: str) -> set[str]:
        globs = map(posixpath.normpath, map(str, member.listed(f"tool.uv.workspace.{key}")))
        base = glob.escape(str(root / member.directory))
        return {path for wanted in globs for path in glob.glob(f"{base}/{wanted}", recursive=True)}

    paths = matching("members") - matching("exclude")
    paths |= {f"{root / member.directory}/{s['path']}" for _, s in member.sources() if "path" in s}
    relative = (os.path.relpath(path, root) for path in paths)
    return sorted("" if path == "." else path for path in relative)


def _member(root: Path, directory: str, files: Sequence[str]) -> Member:
    path, script = posixpath.join(directory, "pyproject.toml"), root / directory / "setup.py"
    document = read_toml(root, path)
    member = Member(directory, document, pyprojects.read(path, document), is_package=False)
    prefix = posixpath.join(directory, "")
    own = [path.removeprefix(prefix) for path in files if path.startswith(prefix)]
    # Some repositories have a script of this name that only downloads data.
    has_script = script.is_file() and _BUILD_SCRIPT.search(script.read_bytes())
    if has_script or (member.table("build-system") and (root / directory / "setup.cfg").is_file()):
        member.is_package = True
    else:
        member.is_package = bool(member.declared.name) and _has_a_package(member, own)
    for_uv, for_poetry = member.table("tool.uv"), member.table("tool.poetry")
    if False in (for_uv.get("package"), for_poetry.get("package-mode")):
        member.is_package = False
    return member


def _has_a_package(member: Member, files: Sequence[str]) -> bool:
    """Say whether a backend would find code to install. An application may have none."""
    backend = str(member.table("build-system").get("build-backend", ""))
    if "setuptools" in member.table("tool"):
        return True
    if not backend or backend.startswith("setuptools"):
        tops = {path.partition("/")[0] for path in files if path.endswith(".py") and "/" in path}
        packages = [top for top in tops if top.isidentifier() and not _NO_PACKAGE.fullmatch(top)]
        if backend:
            return "src" in tops or len(packages) < 2
        is_plain = len(packages) == 1 and f"{packages[0]}/__init__.py" in files
        return "src" in tops or is_plain
    tables = ("tool.hatch.build", "tool.flit.module", "tool.uv.build-backend")
    says_where = any([member.listed("tool.poetry.packages"), *map(member.table, tables)])
    if says_where or not backend.startswith(("flit", "hatchling", "poetry", "uv_build")):
        return True
    module = member.declared.name.replace("-", "[_/]")
    return any(re.match(rf"(?i)([^/]+/)?{module}(/|\.py$)", path) for path in files)


def source_roots(members: Sequence[Member], files: Sequence[str]) -> Mapping[str, list[str]]:
    """Give the options of `[source]` under which the members' modules have their usual names."""
    markers = [path.removesuffix("/__init__.py") for path in files if path.endswith("/__init__.py")]
    roots: list[str] = []
    for member in (project for project in members if project.is_package):
        module = member.declared.name.replace("-", "_")
        pattern = re.compile(
            rf"(?i){re.escape(posixpath.join(member.directory, ''))}(\w+/)?{module}"
        )
        found = [posixpath.dirname(marker) for marker in markers if pattern.fullmatch(marker)]
        roots += (root for root in found if root not in markers and member.directory not in found)
        if member.directory and not member.document:
            roots.append(member.directory)
    # Pants takes every directory named `src` for a source root, even a package of that name.
    layouts = {posixpath.join(member.directory, "src") for member in members if member.is_package}
    if any(posixpath.basename(marker) == "src" and marker not in layouts for marker in markers):
        return {"root_patterns": sorted({"/", *(f"/{root}" for root in (*roots, *layouts))})}
    unusual = sorted({f"/{root}" for root in roots if root not in layouts})
    return {"root_patterns.add": unusual} if unusual else {}
