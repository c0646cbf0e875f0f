"""A Python project as its files declare it."""

from __future__ import annotations

import configparser
import os
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from gusset import git
from gusset.errors import GussetError
from gusset.files import decode_text
from gusset.model.stacks.pins import canonical_name, name_of
from gusset.stacks.reading import poetry, pyprojects
from gusset.stacks.reading.pyprojects import Declared, Expander
from gusset.stacks.reading.requirement_files import applies
from gusset.stacks.reading.requirements import normalise
from gusset.stacks.reading.toml_files import entry, read_toml

TOX = "tox"  # The name of the group that tox's `deps` make.
# These of uv's settings count in any project. All others count only at the root of a workspace.
_OF_ANY_PROJECT = {"build-backend", "cache-keys", "conflicts", "default-groups", "index", "package"}
_OF_ANY_PROJECT |= {"dependency-groups", "dev-dependencies", "managed", "sources", "workspace"}
_NOT_SOURCE = re.compile(r"\..*|__pycache__|build|dist|node_modules")


@dataclass
class ProjectFiles:
    directory: str
    document: dict[str, Any]  # Its pyproject.toml, or nothing.
    declared: Declared
    # What tox installs besides its group: files of requirements, and extras or groups.
    tox_files: list[str]
    tox_groups: list[str]

    @classmethod
    def read(cls, root: Path, directory: str) -> ProjectFiles:
        path = posixpath.join(directory, "pyproject.toml")
        document = read_toml(root, path)
        declared = pyprojects.read(path, document)
        lines, groups = _tox(root, directory, entry(path, document, "tool.tox.env_run_base", dict))
        if plain := [line for line in lines if re.match(r"\w[\w.-]*\s*($|[\[<>=!~;])", line)]:
            declared.groups.setdefault(TOX, plain)
        names = (line[2:].strip() for line in lines if line.startswith("-r"))
        files = [posixpath.normpath(posixpath.join(directory, name)) for name in names]
        return cls(directory, document, declared, files, list(map(canonical_name, groups)))

    def table(self, keys: str) -> dict[str, Any]:
        return entry(self.declared.path, self.document, keys, dict)

    def listed(self, keys: str) -> list[Any]:
        return entry(self.declared.path, self.document, keys, list)

    @property
    def is_dynamic(self) -> bool:
        """Whether only a build backend could say what it requires."""
        has_dynamic_extras = "optional-dependencies" in self.listed("project.dynamic")
        return self.declared.dependencies is None or has_dynamic_extras

    @property
    def names(self) -> set[str]:
        """Its extras and groups."""
        return {*self.declared.extras, *self.declared.groups}

    def sources(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield uv's and Poetry's sources by package, with the conditions in uv's words."""
        path = self.declared.path
        for name, value in self.table("tool.uv.sources").items():
            yield from ((canonical_name(name), each) for each in poetry.variants(path, name, value))
        tables = [("", self.table("tool.poetry.dependencies"))]
        tables.append(("dev", self.table("tool.poetry.dev-dependencies")))
        tables += (
            (n, g.get("dependencies", {})) for n, g in self.table("tool.poetry.group").items()
        )
        for group, table in tables:
            for name, value in table.items():
                for variant in poetry.variants(path, name, value):
                    source = {"path": variant["path"]} if "path" in variant else {}
                    source |= {"index": variant["source"]} if "source" in variant else {}
                    conditions = {"group": group, "marker": poetry.marker(path, variant)}
                    yield from [(canonical_name(name), source | conditions)] if source else ()

    def has_member(self, directory: str) -> bool:
        """Say whether a directory is in the uv workspace that this project declares."""

        def matches(key: str) -> bool:
            globs = (
                posixpath.join(self.directory, str(g))
                for g in self.listed(f"tool.uv.workspace.{key}")
            )
            parts = directory.split("/")
            return any(
                fnmatchcase(directory, each) and ("**" in each or each.count("/") == len(parts) - 1)
                for each in map(posixpath.normpath, globs)
            )

        return directory == self.directory or (matches("members") and not matches("exclude"))


def expanded(projects: Sequence[ProjectFiles], names: Collection[str]) -> set[str]:
    """List what some projects require, with those of these extras and groups that each has."""

    def checked(text: str, origin: str) -> str:
        plain = normalise(text, origin, [name_of(text)])
        return text.strip() if "://" in text else plain

    # What a project asks of one that only its backend can describe stays as it is.
    known = (each.declared for each in projects if each.declared.name and not each.is_dynamic)
    expander, found = Expander({each.name: each for each in known}, checked), set[str]()
    for project in projects:
        found.update(expander.items(project.declared, project.declared.dependencies or []))
        found.update(expander.selected(project.declared, project.names.intersection(names)))
    return found


def paths_in(project: ProjectFiles) -> list[tuple[str, str]]:
    """List the packages that a project takes by path, each with that path from the build root."""
    paths = ((name, str(source["path"])) for name, source in project.sources() if "path" in source)
    joined = ((name, posixpath.join(project.directory, path)) for name, path in paths)
    return [(name, posixpath.normpath(path).removesuffix(".")) for name, path in joined]


def is_a_file(path: str) -> bool:
    return path.endswith((".whl", ".tar.gz", ".zip"))


def declared_conflict(project: ProjectFiles, chosen: Collection[str]) -> list[str]:
    """Return chosen extras and groups that `[tool.uv].conflicts` keeps apart, if there are such."""
    for group in project.listed("tool.uv.conflicts"):
        tables = (
            (item for item in group if isinstance(item, dict)) if isinstance(group, list) else ()
        )
        names = {canonical_name(str(table.get("extra") or table.get("group"))) for table in tables}
        if len(both := sorted(names.intersection(chosen))) > 1:
            return both
    return []


def uv_settings(root: Path, directory: str) -> dict[str, Any]:
    own = ProjectFiles.read(root, directory).table("tool.uv")
    return own | read_toml(root, posixpath.join(directory, "uv.toml"))


def has_its_own_settings(root: Path, directory: str) -> bool:
    """Say whether uv would resolve a directory's projects otherwise from any other directory."""
    has_a_lock = (root / directory / "uv.lock").is_file()
    return has_a_lock or bool(uv_settings(root, directory).keys() - _OF_ANY_PROJECT)


def chosen_sources(
    projects: Sequence[ProjectFiles], chosen: Collection[str], environment: Mapping[str, str]
) -> dict[str, tuple[ProjectFiles, dict[str, Any]]]:
    """Find the sources that hold with some extras and groups, each with its project."""

    def holds(source: Mapping[str, Any]) -> bool:
        only_for = canonical_name(str(source.get("extra") or source.get("group") or ""))
        marker = source.get("marker")  # Poetry's may name extras.
        results = [applies(marker, {**environment, "extra": each}) for each in chosen or [""]]
        fits = (
            all(results)
            if "extra !=" in str(marker) and "extra ==" not in str(marker)
            else any(results)
        )
        return fits and (not only_for or only_for in chosen)

    return {name: (p, source) for p in projects for name, source in p.sources() if holds(source)}


def workspace_root(root: Path, directory: str) -> str:
    """Find the directory whose settings and uv.lock count for a project."""
    for above in ("/".join(each.parts) for each in Path(directory).parents):
        if ProjectFiles.read(root, above).has_member(directory):
            return above
    return directory


def _tox(root: Path, directory: str, table: dict[str, Any]) -> tuple[list[str], list[str]]:
    """Read the requirements, and the extras and groups, of tox's default environment."""
    name = posixpath.join(directory, "tox.ini")
    settings = configparser.RawConfigParser(strict=False, inline_comment_prefixes=("#",))
    try:
        if (root / name).is_file():
            settings.read_string(decode_text((root / name).read_bytes(), name))
    except configparser.Error:
        raise GussetError(f"{name} is not an INI file. Correct it.") from None
    deps, *groups = (
        settings.get("testenv", key, fallback="") or "\n".join(map(str, table.get(key, ())))
        for key in ("deps", "extras", "dependency_groups")
    )
    lines = re.sub(r"\{tox_?(inidir|root)\}/", "", deps).splitlines()
    # A line for only some of tox's environments starts with their names and a colon.
    always = (line for line in lines if not re.match(r"[\w!,{}. -]+:\s", line) and "{" not in line)
    return list(filter(None, map(str.strip, always))), re.findall(r"[\w.-]+", " ".join(groups))


def list_files(root: Path, environ: Mapping[str, str] = os.environ) -> list[str]:
    """List the files that git does not ignore or, without git, those that look like sources."""
    with suppress(git.GitError):
        tracked, untracked, _ = git.list_files(str(root), environ)
        if listed := tracked | untracked:
            return sorted(path for path in listed if os.path.lexists(root / path))
    found: list[str] = []
    for directory, below, names in os.walk(root):
        is_virtualenv = "pyvenv.cfg" in names
        below[:] = [name for name in below if not (is_virtualenv or _NOT_SOURCE.fullmatch(name))]
        found += (os.path.relpath(os.path.join(directory, name), root) for name in names)
    return sorted(path for path in found if (root / path).is_file())
