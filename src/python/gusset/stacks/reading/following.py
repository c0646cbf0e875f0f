"""Reading a stack's projects with no network: enough to tell whether its lock is stale."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from gusset.errors import GussetError, choices
from gusset.files import decode_text
from gusset.model import codec
from gusset.model.stacks.pins import canonical_name, name_of
from gusset.model.stacks.project_pins import FollowRequest
from gusset.model.stacks.stack import BuildSettings, Choice, Followed
from gusset.stacks.reading.projects import (
    ProjectFiles,
    declared_conflict,
    expanded,
    has_its_own_settings,
    is_a_file,
    paths_in,
    uv_settings,
    workspace_root,
)
from gusset.stacks.reading.requirement_files import logical_lines, with_included
from gusset.stacks.reading.requirements import normalise
from gusset.store.context import Context
from gusset.urls import has_credentials

_URL = re.compile(r"""(?:git\+)?((?:https?|ssh|file)://[^\s"'#]+)""")
_IN_UV_LOCK = re.compile(r"""(?m)^source = \{ (?:git|url) = "([^"?#]+)""")


def follow(context: Context, request: FollowRequest) -> Followed:
    root, choice = Path(), request.choice
    projects = [ProjectFiles.read(root, each.directory) for each in choice.projects]
    is_complete = not any(
        p.is_dynamic and each.is_built for p, each in zip(projects, choice.projects)
    )
    check_choice(request.stack, projects, choice, is_complete=is_complete)
    top = settings_root(root, request.stack, projects)
    settings = uv_settings(root, top)
    shipped, for_tests = (
        expanded(projects, names) for names in (choice.extras, choice.test_groups)
    )
    _check_paths(request.stack, projects, ProjectFiles.read(root, top), {*shipped, *for_tests})
    lines = {
        path: [line for _, line in logical_lines(path, (root / path).read_bytes())]
        for path in with_included(root, (*choice.files, *choice.test_files))
    }
    described = [
        (
            each.directory,
            each.table("tool.uv"),
            list(each.sources()),
            each.listed("tool.poetry.source"),
        )
        for each in projects
    ]
    chosen = (choice.extras, choice.test_groups, choice.files, choice.test_files)
    text = repr((chosen, sorted(shipped), sorted(for_tests - shipped), lines, settings, described))
    uv_lock = root / top / "uv.lock"
    locked = decode_text(uv_lock.read_bytes(), str(uv_lock)) if uv_lock.is_file() else ""
    addresses = {*_addresses(text), *_IN_UV_LOCK.findall(locked)}
    return Followed(
        codec.digest(text),
        top,
        uv_lock_digest(locked) if uv_lock.is_file() else "",
        tuple(sorted(normalise(line, "", [name_of(line)]) for line in shipped)),
        tuple(sorted({unquote(url) for url in addresses if not has_password(url)})),
        tuple(_builds(settings)),
    )


def uv_lock_digest(text: str) -> str:
    return codec.digest(text.splitlines())


def has_password(url: str) -> bool:
    return has_credentials(re.sub(r"^ssh://[\w.-]+@", "ssh://", url))  # There, a user is no secret.


def _addresses(text: str) -> Iterator[str]:
    for url in _URL.findall(text):
        yield from (url, re.sub(r"(://[^/]*/[^@]*)@.*", r"\1", url))  # Also without git's ref.


def check_choice(
    stack: str, projects: Sequence[ProjectFiles], choice: Choice, *, is_complete: bool
) -> None:
    """Refuse unknown and conflicting names. Without `is_complete`, a backend may know more."""
    known = set().union(*(each.names for each in projects))
    chosen = {*choice.extras, *choice.test_groups}
    if is_complete and (name := min(chosen - known, default="")):
        raise GussetError(
            f"{stack}: none of its projects has an extra or group {name!r}. {choices(name, known)}"
        )
    by_name: dict[str, ProjectFiles] = {}
    for project in projects:
        if (
            other := by_name.setdefault(project.declared.name, project)
        ) is not project and other.declared.name:
            raise GussetError(
                f"{stack}: {other.declared.path} and {project.declared.path} both declare "
                f"{other.declared.name}. Keep one of them in `projects`."
            )
        if both := declared_conflict(project, chosen):
            raise GussetError(
                f"{stack}: {project.declared.path} says that {both[0]!r} and {both[1]!r} conflict. "
                "Give each a stack of its own."
            )


def settings_root(root: Path, stack: str, projects: Sequence[ProjectFiles]) -> str:
    """Find the one directory whose settings and uv.lock the projects go by."""
    roots = list(dict.fromkeys(workspace_root(root, each.directory) for each in projects))
    # What a project takes by path is resolved as a part of that project.
    by_path = {path for each in projects for _, path in paths_in(each)}
    roots = [each for each in roots if each not in by_path or not each] or roots
    deciding = [each for each in roots if has_its_own_settings(root, each)]
    if deciding[1:]:
        raise GussetError(
            f"{stack}: {deciding[0] or '.'} and {deciding[1]} each have a uv.lock or settings for "
            "uv, and a stack can follow only one. Give each a stack, or make them one workspace."
        )
    with_indexes = (each for each in roots if "index" in uv_settings(root, each))
    return next(iter(deciding), next(with_indexes, roots[0]))


def _check_paths(
    stack: str, projects: Sequence[ProjectFiles], top: ProjectFiles, required: Collection[str]
) -> None:
    names = set(map(name_of, required)) - {each.declared.name for each in projects}
    listed = {each.directory for each in projects}
    for project in (top, *projects):
        members = (name for name, source in project.sources() if source.get("workspace") is True)
        by_path = (n for n, path in paths_in(project) if path not in listed and not is_a_file(path))
        if name := min(names.intersection((*members, *by_path)), default=""):
            raise GussetError(
                f"{stack}: {project.declared.path} takes {name} from a directory, which is none "
                "of the stack's `projects`. Give that a python_project, and add it there."
            )


def _builds(settings: dict[str, Any]) -> Iterator[BuildSettings]:
    """Pass on what uv would do for a build, since Gusset builds the packages itself."""

    def by_name(key: str) -> dict[str, Any]:
        table = settings.get(key, {})
        listed = table if isinstance(table, dict) else dict.fromkeys(table, True)
        return {canonical_name(name): value for name, value in listed.items()}

    requires, env = by_name("extra-build-dependencies"), by_name("extra-build-variables")
    config, shared = by_name("config-settings-package"), by_name("no-build-isolation-package")
    for name in sorted({*requires, *env, *config, *shared}):
        texts = (r["requirement"] if isinstance(r, dict) else r for r in requires.get(name, ()))
        yield BuildSettings(
            name,
            tuple(texts),
            env=tuple((key, str(value)) for key, value in env.get(name, {}).items()),
            config_settings=tuple((key, str(value)) for key, value in config.get(name, {}).items()),
            is_isolated=name not in shared,
        )
