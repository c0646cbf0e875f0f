"""What a repository already says about its projects, as the fields of its first targets."""

from __future__ import annotations

import email.message
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gusset.adoption import for_tests
from gusset.adoption.members import Member, find_members, source_roots
from gusset.adoption.pythons import choose_python
from gusset.adoption.stacks import Unit, units_of
from gusset.errors import GussetError, choices
from gusset.model.projects import Project
from gusset.model.stacks.pins import canonical_name
from gusset.quoting import first_few
from gusset.stacks.reading import poetry
from gusset.stacks.reading.projects import TOX, list_files
from gusset.stacks.reading.pyprojects import take_metadata

_MAY_LIST_REQUIREMENTS = re.compile(
    r"Pipfile|environment\.ya?ml|pdm\.lock|pixi\.toml|([^/]+/)?[^/]*requirements.*\.(txt|in)"
    r"|(?!tests?/|docs?/)([^/]+/){1,2}pyproject\.toml"
)


@dataclass(frozen=True)
class Choices:
    """What the user chose on the command line."""

    accelerator: str = ""
    extras: Sequence[str] = ()
    test_groups: Sequence[str] | None = None  # None for the usual ones.
    # Runs a project's build backend for its METADATA file. With None, no project is built.
    ask_backend: Callable[[Path, Project], email.message.Message] | None = None


@dataclass
class Found:
    files: list[str]
    members: list[Member]
    units: list[Unit]
    source_options: Mapping[str, list[str]]
    device_marker: str
    left: list[str] = field(default_factory=list)

    @property
    def has_code(self) -> bool:
        return any(name.endswith(".py") for name in self.files)


def inspect(root: Path, chosen: Choices) -> Found:
    files = list_files(root)
    members, left = find_members(root, files)
    limits = {member.directory: _complete(root, member, chosen) for member in members}
    extras = sorted(set(map(canonical_name, chosen.extras)))
    groups = None
    if chosen.test_groups is not None:
        groups = sorted(set(map(canonical_name, filter(None, chosen.test_groups))))
    known = set().union(*(member.names for member in members))
    if name := min({*extras, *(groups or ())} - known, default=""):
        raise GussetError(f"No project here has an extra or group {name!r}. {choices(name, known)}")
    units = units_of(root, files, members, limits, chosen.accelerator, extras, groups)
    found = Found(
        files,
        members,
        units,
        source_roots(members, files),
        for_tests.device_marker(root, files),
        left,
    )
    _note_what_is_left_out(found)
    return found


def _complete(root: Path, member: Member, chosen: Choices) -> list[str]:
    """Describe a project through its backend if its files do not. Returns its limits on Python."""
    wanted = member.table("tool.poetry.dependencies").get("python", "*")
    limits = [str(member.table("project").get("requires-python", ""))]
    limits.append(poetry.specifier(member.declared.path, str(wanted)))
    if not chosen.ask_backend:
        member.is_package = False
    elif member.is_package and member.is_dynamic:
        name = member.declared.name or (root / member.directory).resolve().name
        project = Project(member.directory, name, choose_python(root, limits)[0])
        take_metadata(member.declared, metadata := chosen.ask_backend(root, project))
        member.document.get("project", {}).pop("dynamic", None)
        limits.append(metadata.get("Requires-Python", ""))
    return limits


def _note_what_is_left_out(found: Found) -> None:
    stacks = [stack for unit in found.units for stack in unit.stacks]
    found.left += dict.fromkeys(line for stack in stacks for line in stack.left)
    chosen = {name for stack in stacks for name in (*stack.extras, *stack.test_groups)}
    unchosen = set().union(*(member.names for member in found.members)) - chosen - {TOX}
    if names := sorted(name for name in unchosen if not name.startswith("hatch-")):
        found.left.append(
            f"The extras and groups {', '.join(names)}. A stack takes those in `extras` or "
            "`test_groups`."
        )
    read = {path for unit in found.units for path in (*unit.files, unit.pins_file)}
    read.update(path for stack in stacks for path in stack.test_files)
    read.update(posixpath.join(member.directory, "pyproject.toml") for member in found.members)
    if files := sorted(n for n in set(found.files) - read if _MAY_LIST_REQUIREMENTS.fullmatch(n)):
        found.left.append(f"Other files that may list requirements: {first_few(files, 10)}.")
