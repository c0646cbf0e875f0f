"""The Python projects here: the one at the top and those that it names, or else all below it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gusset.errors import GussetError
from gusset.model.stacks.pins import canonical_name, name_of
from gusset.model.toolchains import FRAMEWORKS, is_compiled
from gusset.stacks.builds import needs
from gusset.stacks.reading.projects import ProjectFiles, paths_in

_NO_PACKAGE = re.compile(r"[._].*|bin|benchmarks?|ci|docs?|examples?|scripts|tests?|tools|utils?")
_NO_PROJECT = re.compile(
    r"[._].*|.*\{\{.*|3rdparty|benchmarks?|docs?|examples?|external|fixtures|templates?|testdata"
    r"|tests?|third[-_]?party|vendor(ed)?"
)
_BUILD_SCRIPT = re.compile(rb"setuptools|distutils|\bsetup\(")


@dataclass
class Member(ProjectFiles):
    is_package: bool = False  # pip could install it.
    frameworks: frozenset[str] = frozenset()  # Those that its code is compiled against.
    target: str = ""  # The name of its `python_project`.


def find_members(root: Path, files: Sequence[str]) -> tuple[list[Member], list[str]]:
    """Return the projects, with the top directory first, and a line for each that is left out."""
    declarations = (p for p in files if posixpath.basename(p) in ("pyproject.toml", "setup.py"))
    directories = sorted(set(map(posixpath.dirname, declarations)))
    found = [_member(root, "", files)]
    if not (found[0].declared.name or found[0].is_package or found[0].table("tool.uv.workspace")):
        found += _independent(root, directories, files)
    for member in found:  # It grows meanwhile.
        by_path = {path for _, path in paths_in(member)}
        for directory in (d for d in directories if d in by_path or member.has_member(d)):
            if all(directory != known.directory for known in found):
                found.append(_member(root, directory, files))
    return _one_for_each_name(found)


def _independent(root: Path, directories: Sequence[str], files: Sequence[str]) -> list[Member]:
    """Find the outermost projects, other than examples and other people's."""
    found: list[Member] = []
    for directory in filter(None, directories):
        is_within_one = any(directory.startswith(f"{each.directory}/") for each in found)
        if is_within_one or any(map(_NO_PROJECT.fullmatch, directory.split("/"))):
            continue
        member = _member(root, directory, files)
        is_a_project = (
            member.declared.name or member.is_package or member.table("tool.uv.workspace")
        )
        if is_a_project and not is_in_a_submodule(root, directory):
            found.append(member)
    return found


def is_in_a_submodule(root: Path, directory: str) -> bool:
    parts = directory.split("/") if directory else []
    return any((root.joinpath(*parts[: n + 1]) / ".git").exists() for n in range(len(parts)))


def _one_for_each_name(members: list[Member]) -> tuple[list[Member], list[str]]:
    """Of variants of one project, keep that whose directory has its name."""
    kept, left = [], []
    for member in members:
        name = member.declared.name
        namesakes = [each for each in members if name and each.declared.name == name]
        usual = [
            each for each in namesakes if canonical_name(posixpath.basename(each.directory)) == name
        ]
        if namesakes[1:] and len(usual) != 1:
            raise GussetError(
                f"{namesakes[0].declared.path} and {namesakes[1].declared.path} both declare the "
                f"project {name}. Rename one."
            )
        if namesakes[1:] and member is not usual[0]:
            left.append(f"{member.directory}, which declares {name} as {usual[0].directory} does.")
        else:
            kept.append(member)
    return kept, left


def _member(root: Path, directory: str, files: Sequence[str]) -> Member:
    member, script = (
        Member(**vars(ProjectFiles.read(root, directory))),
        root / directory / "setup.py",
    )
    prefix = posixpath.join(directory, "")
    own = [path.removeprefix(prefix) for path in files if path.startswith(prefix)]
    for link in (path for path in own if "/" not in path and (root / directory / path).is_dir()):
        real = f"{(root / directory / link).resolve()}/".removeprefix(f"{root.resolve()}/")
        own += [f"{link}/{path.removeprefix(real)}" for path in files if path.startswith(real)]
    # Some repositories have a script of this name that only downloads data.
    has_script = script.is_file() and _BUILD_SCRIPT.search(script.read_bytes())
    if has_script or (member.table("build-system") and (root / directory / "setup.cfg").is_file()):
        member.is_package = True
    else:
        member.is_package = bool(member.declared.name) and _has_a_package(member, own)
    for_uv, for_poetry = member.table("tool.uv"), member.table("tool.poetry")
    if False in (for_uv.get("package"), for_poetry.get("package-mode")):
        member.is_package = False
    if member.is_package and any(map(is_compiled, own)):
        required = map(name_of, map(str, member.listed("build-system.requires")))
        found = needs.frameworks(root / directory, own).union(required)
        member.frameworks = frozenset(found.intersection(FRAMEWORKS))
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
