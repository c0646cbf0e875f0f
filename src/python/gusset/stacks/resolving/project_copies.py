"""The copy of a stack's projects on which uv resolves.

It has their declarations alone. Where uv would have to run a build backend, or would not
understand Poetry's tables, the declaration is completed with what Gusset has read.
"""

import copy
import posixpath
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gusset.files import decode_text
from gusset.model.platforms import Platform
from gusset.model.stacks.pins import canonical_name, name_of
from gusset.model.stacks.stack import Stack
from gusset.stacks.reading import poetry
from gusset.stacks.reading.following import check_choice
from gusset.stacks.reading.projects import (
    ProjectFiles,
    chosen_sources,
    is_a_file,
    list_files,
    uv_settings,
)
from gusset.stacks.reading.requirement_files import marker_environment, with_included
from gusset.stacks.reading.toml_files import to_toml
from gusset.stacks.resolving.indexes import Indexes
from gusset.store.context import Context

# For a project whose version only its backend knows. No other package's lower bound is above it.
_ANY_VERSION = "9999"


@dataclass(frozen=True)
class Copy:
    top: Path  # Stands for the build root.
    root: Path  # Where uv finds its settings.
    names: Mapping[str, str]  # Each project's, by its directory.
    indexes: Indexes
    # Lines for a file of requirements, and flags for uv.
    shipped: tuple[list[str], list[str]]
    for_tests: tuple[list[str], list[str]]
    # uv's pip interface forgets the source of a package that is overridden, so Gusset keeps them.
    overrides: tuple[str, ...]
    package_indexes: Mapping[str, str]  # Labels.
    urls: Mapping[str, str]
    from_sdist: tuple[str, ...]


def copy_for_uv(
    context: Context,
    stack: Stack,
    projects: Sequence[ProjectFiles],
    platform: Platform,
    scratch: Path,
    *,
    leaves_indexes_out: bool,
) -> Copy:
    """With `leaves_indexes_out`, no source names an index: uv.lock says where each package is."""
    assert stack.followed
    original, choice = Path(context.machine.build_root), stack.choice
    check_choice(stack.address, projects, choice, is_complete=True)
    top = Path(tempfile.mkdtemp(dir=scratch), "repository")
    (top / stack.followed.root).mkdir(parents=True)
    (top.parent / "uv.toml").touch()  # uv looks no further up.
    workspace = ProjectFiles.read(original, stack.followed.root)
    requirement_files = with_included(original, (*choice.files, *choice.test_files))
    directories = dict.fromkeys([workspace.directory, *(each.directory for each in projects)])
    indexes = Indexes.of(context, directories, requirement_files)

    for path in list_files(original, context.machine.client_environ()):
        is_for_uv = posixpath.basename(path) in ("pyproject.toml", "uv.toml")
        if is_for_uv or is_a_file(path) or path in requirement_files:
            (top / path).parent.mkdir(parents=True, exist_ok=True)
            (top / path).symlink_to(original / path)
    for path in {index.file for index in indexes.all}:
        _write(
            top / path, indexes.mirrored(path, decode_text((original / path).read_bytes(), path))
        )

    chosen = {*choice.extras, *choice.test_groups}
    environment = marker_environment(stack.python, platform)
    sources = chosen_sources((workspace, *projects), chosen, environment)
    unversioned = {p.declared.name for p in projects if "version" not in p.table("project")}
    for project in [
        *projects,
        *([] if workspace.directory in [p.directory for p in projects] else [workspace]),
    ]:
        document = (
            _completed(project, chosen, unversioned)
            if project is not workspace
            else copy.deepcopy(project.document)
        )
        if project.listed("tool.poetry.source"):
            own = {
                name: s["index"]
                for name, (p, s) in sources.items()
                if p is project and "index" in s
            }
            _add_poetrys_indexes(document, project, own, context.machine.index_url)
        if leaves_indexes_out:
            _drop_index_sources(document)
        if document != project.document:
            path = project.declared.path
            _write(top / path, indexes.mirrored(path, to_toml(document)))

    settings = uv_settings(original, workspace.directory)
    return Copy(
        top,
        top / workspace.directory,
        {each.directory: each.declared.name for each in projects},
        indexes,
        _arguments(top, projects, choice.extras, choice.files),
        _arguments(top, projects, choice.test_groups, choice.test_files),
        tuple(t for t in settings.get("override-dependencies", ()) if isinstance(t, str)),
        {name: indexes.named(str(s["index"])) for name, (_, s) in sources.items() if "index" in s},
        {name: url for name, (_, s) in sources.items() if (url := poetry.url_of(s))},
        tuple(map(canonical_name, settings.get("no-binary-package", ()))),
    )


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # It is a link to the user's file.
    path.write_text(text)


def _completed(project: ProjectFiles, chosen: set[str], unversioned: set[str]) -> dict[str, Any]:
    """Give a project a declaration that uv can read without building it."""

    def loosened(items: Iterable[Any]) -> list[Any]:
        return [
            re.sub(r"^(\s*[\w.-]+\s*(\[.*?\])?)[^;]*", r"\1", item)
            if isinstance(item, str) and name_of(item) in unversioned
            else item
            for item in items
        ]

    document, declared = copy.deepcopy(project.document), project.declared
    standard = {canonical_name(name) for name in project.table("dependency-groups")}
    for name in chosen.intersection(declared.groups):
        is_uvs_own = name == "dev" and project.listed("tool.uv.dev-dependencies")
        if not is_uvs_own and (name not in standard or project.table("tool.poetry.group")):
            document.setdefault("dependency-groups", {})[name] = loosened(declared.groups[name])
    if declared.name:
        table = document.setdefault("project", {})
        table.pop("dynamic", None)
        table.setdefault("name", declared.name)
        table.setdefault("version", _ANY_VERSION)
        # Even if there are none: beside [tool.poetry], uv takes a missing list for a dynamic one.
        table["dependencies"] = loosened(declared.dependencies or ())
        if declared.extras:
            table["optional-dependencies"] = {n: loosened(v) for n, v in declared.extras.items()}
    return document


def _add_poetrys_indexes(
    document: dict[str, Any], project: ProjectFiles, by_package: Mapping[str, str], public: str
) -> None:
    """Have uv search as Poetry does: all primary sources, and only then the supplemental ones."""
    by_priority: dict[str, list[dict[str, Any]]] = {
        "explicit": [],
        "supplemental": [],
        "primary": [],
    }
    for source in project.listed("tool.poetry.source"):
        priority = source.get("priority", "supplemental" if source.get("secondary") else "primary")
        table = {"name": canonical_name(source["name"]), "url": source.get("url", public)}
        by_priority.get(
            priority.replace("secondary", "supplemental"), by_priority["primary"]
        ).append(table)
    searched = [*(by_priority["primary"] or [{"url": public}]), *by_priority["supplemental"]]
    searched[-1]["default"] = True
    settings = document.setdefault("tool", {}).setdefault("uv", {})
    settings["index"] = [
        *searched,
        *(each | {"explicit": True} for each in by_priority["explicit"]),
    ]
    if by_priority["primary"][1:]:
        settings["index-strategy"] = "unsafe-best-match"
    known = {each.get("name") for each in settings["index"]}
    named = {package: canonical_name(index) for package, index in by_package.items()}
    settings["sources"] = {package: {"index": n} for package, n in named.items() if n in known}


def _drop_index_sources(document: dict[str, Any]) -> None:
    sources = document.get("tool", {}).get("uv", {}).get("sources", {})
    for name, value in list(sources.items()):
        sources[name] = [each for each in poetry.variants("", name, value) if "index" not in each]
        if not sources[name]:
            del sources[name]
        elif isinstance(value, dict):
            sources[name] = value


def _arguments(
    top: Path, projects: Sequence[ProjectFiles], names: Sequence[str], files: Sequence[str]
) -> tuple[list[str], list[str]]:
    def lines() -> Iterator[str]:
        for project in (each for each in projects if each.declared.name):
            extras = ",".join(name for name in names if name in project.declared.extras)
            yield f"-e {(top / project.directory).as_uri()}{f'[{extras}]' if extras else ''}"

    groups = (
        f"--group={p.declared.path}:{n}" for p in projects for n in names if n in p.declared.groups
    )
    return list(lines()), [*groups, *(f"./{path}" for path in files)]
