"""What a repository already says about its requirements, as the fields of a first stack."""

from __future__ import annotations

import email.message
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gusset.adoption import conflicts, for_tests
from gusset.adoption.accelerators import choose_accelerator
from gusset.adoption.members import Member, find_members, list_files, source_roots
from gusset.adoption.origins import Origins, find_origins
from gusset.adoption.pythons import choose_python
from gusset.adoption.reader import Reader
from gusset.errors import GussetError, choices
from gusset.model.platforms import AMD64
from gusset.model.projects import Project, ProjectTree
from gusset.model.stacks.pins import canonical_name, name_of
from gusset.model.stacks.stack import GitSource
from gusset.quoting import first_few
from gusset.stacks.reading import poetry
from gusset.stacks.reading.foreign_locks import ForeignPins, read_pins
from gusset.stacks.reading.requirement_files import marker_environment

# For a repository whose projects list nothing. The first that has any requirement is taken.
_FILES = (
    "requirements.txt",
    "requirements/base.txt",
    "requirements/requirements.txt",
    "3rdparty/requirements.txt",
    "3rdparty/python/requirements.txt",
)
_LOCKS = ("uv.lock", "poetry.lock", "pylock.toml", "requirements.txt")
_MAY_LIST_REQUIREMENTS = re.compile(
    r"Pipfile|environment\.ya?ml|setup\.py|pdm\.lock|pixi\.toml|([^/]+/)?[^/]*requirements.*\.(txt|in)"
    r"|(?!tests?/|docs?/)([^/]+/){1,2}pyproject\.toml"
)


@dataclass(frozen=True)
class Choices:
    """What the user chose on the command line."""

    accelerator: str = ""
    extras: Sequence[str] = ()
    test_groups: Sequence[str] | None = None  # None for the usual ones.
    # Runs a project's build backend for its METADATA file. With None, no project is built.
    ask_backend: Callable[[Path, ProjectTree], email.message.Message] | None = None


@dataclass
class Found:
    members: list[Member]
    has_code: bool
    source_options: Mapping[str, list[str]]
    python: str
    unmet_pythons: list[str]  # Requests that no known Python meets.
    accelerator: str = ""
    # Requirements, by a phrase that says where they are from.
    shipped: dict[str, list[str]] = field(default_factory=dict)
    for_tests: dict[str, list[str]] = field(default_factory=dict)
    linked: list[str] = field(default_factory=list)  # For `requirement_files`.
    copied: list[str] = field(default_factory=list)  # For `requirements`.
    overrides: list[str] = field(default_factory=list)
    exclude_newer: str = ""
    origins: Origins = field(default_factory=Origins)
    git_sources: list[GitSource] = field(default_factory=list)
    pins_file: str = ""
    left: list[str] = field(default_factory=list)

    @property
    def requirements(self) -> list[str]:
        return sorted({text for listed in self.shipped.values() for text in listed})

    @property
    def test_requirements(self) -> list[str]:
        listed = {text for listed in self.for_tests.values() for text in listed}
        by_url = (self.origins.by_url.get(name_of(text), "") for text in listed)
        return sorted({*listed, *by_url} - {*self.requirements, *self.copied, "pytest", ""})


def inspect(root: Path, chosen: Choices) -> Found:
    files = list_files(root)
    members = find_members(root, files)
    python, unmet = choose_python(root, _ask_backends(root, members, files, chosen))
    has_code = any(name.endswith(".py") for name in files)
    found = Found(members, has_code, source_roots(members, files), python, unmet)
    reader = Reader(root, {member.directory: member.declared for member in members})
    extras, groups = _selected(members, chosen, python)

    read = _read_shipped(found, reader, extras)
    read += _read_for_tests(found, reader, groups, files if chosen.test_groups is None else None)
    if not found.for_tests and "requirements.txt" in set(files) - set(read):
        listed = Reader(root, reader.projects).file("requirements.txt")
        if "pytest" in map(name_of, listed):  # Some projects keep it for their developers.
            read += _add(found.for_tests, "requirements.txt", reader.file("requirements.txt"))
    environment = marker_environment(python, AMD64)
    settings = members[0].table("tool.uv")
    overrides = members[0].listed("tool.uv.override-dependencies")
    found.overrides = reader.expander.items(members[0].declared, overrides)
    if re.match(r"\d{4}-\d\d-\d\d", str(settings.get("exclude-newer"))):
        found.exclude_newer = str(settings["exclude-newer"])
    overridden = set(map(name_of, found.overrides))
    lists = {
        origin: [text for text in listed if name_of(text) not in overridden]
        for origin, listed in {**found.shipped, **found.for_tests}.items()
    }
    conflicts.check_versions(lists, environment)

    required = set(map(name_of, (*found.requirements, *found.test_requirements)))
    found.origins = origins = find_origins(
        members, reader, required, {*extras, *groups}, environment
    )
    found.copied += (origins.by_url.get(name_of(text), "") for text in found.requirements)
    found.copied = sorted(set(found.copied) - {""})
    found.git_sources = [
        reader.git_sources[n] for n in sorted(required & reader.git_sources.keys())
    ]
    pins = _read_lock(root, found, read)
    origins.follow_lock(pins.indexes)
    torch_index = origins.package_urls.get("torch", "")
    found.accelerator = chosen.accelerator or choose_accelerator(
        [*found.requirements, *found.copied], pins.versions, torch_index
    )
    found.left = [*reader.refused, *origins.left]
    _note_what_is_left_out(found, {*extras, *groups}, set(files) - {*read, found.pins_file})
    return found


def _ask_backends(
    root: Path, members: Sequence[Member], files: Sequence[str], chosen: Choices
) -> list[str]:
    """Complete the projects that only a backend can describe. Returns all limits on Python."""
    constraints = []
    for member in members:
        constraints.append(str(member.table("project").get("requires-python", "")))
        wanted = member.table("tool.poetry.dependencies").get("python", "*")
        constraints.append(poetry.specifier(member.declared.path, str(wanted)))
    python, _ = choose_python(root, constraints)
    for member in members:
        if not chosen.ask_backend:
            member.is_package = False
        elif member.needs_backend:
            name = member.declared.name or (root / member.directory).resolve().name
            tree = ProjectTree(Project(member.directory, name, python), tuple(files))
            member.take_metadata(metadata := chosen.ask_backend(root, tree))
            constraints.append(metadata.get("Requires-Python", ""))
    return constraints


def _selected(
    members: Sequence[Member], chosen: Choices, python: str
) -> tuple[list[str], list[str]]:
    """Name the extras and groups for what ships, and those for the tests."""
    projects = [member.declared for member in members]
    known = {name for project in projects for name in (*project.extras, *project.groups)}
    extras = sorted(set(map(canonical_name, chosen.extras)))
    groups = sorted(set(map(canonical_name, filter(None, chosen.test_groups or ()))))
    if unknown := {*extras, *groups} - known:
        name = min(unknown)
        raise GussetError(f"No project here has an extra or group {name!r}. {choices(name, known)}")
    if chosen.test_groups is None:
        unfit = {name for member in members for name in for_tests.for_other_pythons(member, python)}
        groups = for_tests.usual_groups(known - unfit - set(extras))
    for member in members:
        conflicts.check_declared(member, {*extras, *groups})
    return extras, groups


def _add(lists: dict[str, list[str]], origin: str, requirements: list[str]) -> list[str]:
    """Keep a list unless it is empty. Returns its origin, as one that was read."""
    if requirements:
        lists[origin] = requirements
    return [origin]


def _origin(member: Member, group: str = "") -> str:
    file = member.declared.path
    if member.is_from_backend:
        file = posixpath.join(member.directory, "setup.py") if not member.table("project") else file
    return f"{file}[{group}]" if group else file


def _read_groups(
    lists: dict[str, list[str]], member: Member, reader: Reader, names: Sequence[str]
) -> list[str]:
    """Add a project's extras and groups of these names. Returns the names that it has."""
    declared = member.declared
    own = [name for name in names if name in declared.extras or name in declared.groups]
    for name in own:
        _add(lists, _origin(member, name), reader.expander.selected(declared, [name]))
    return own


def _read_shipped(found: Found, reader: Reader, extras: Sequence[str]) -> list[str]:
    """Read what the product requires. Returns the files that were read."""
    read = []
    # A stack leaves out only those of our projects whose pyproject.toml it reads.
    can_link = not any(member.is_from_backend for member in found.members)
    for member in found.members:
        declared, lists = member.declared, dict[str, list[str]]()
        _add(lists, _origin(member), reader.expander.items(declared, declared.dependencies or []))
        own = _read_groups(lists, member, reader, extras)
        found.shipped |= lists
        read += [declared.path, *([_origin(member)] if member.is_from_backend else [])]
        if can_link and declared.dependencies is not None and declared.path not in reader.altered:
            found.linked.append(_origin(member, ",".join(own)))
        else:
            found.copied += (text for listed in lists.values() for text in listed)
    for name in ("requirements.in", *_FILES):
        if (reader.root / name).is_file() and (name not in _FILES or not found.shipped):
            read += _add(found.shipped, name, listed := reader.file(name))
            if name in reader.altered:
                found.copied += listed
            elif listed:
                found.linked.append(name)
    return read


def _read_for_tests(
    found: Found, reader: Reader, groups: Sequence[str], files: Sequence[str] | None
) -> list[str]:
    """Read what the tests require: from `groups`, and from the usual ones among any `files`."""
    read = []
    for member in found.members:
        lists: dict[str, list[str]] = {}
        if files is not None:
            for name, items in member.declared.groups.items():
                member.declared.groups[name] = for_tests.without_other_chores(items)
        _read_groups(lists, member, reader, groups)
        for name in for_tests.usual_files(member, files or ()):
            read += _add(lists, name, reader.file(name))
        names = {name_of(text) for listed in lists.values() for text in listed}
        if files is not None and "pytest" not in names:
            for origin, listed in for_tests.from_task_runners(member, reader):
                _add(lists, origin, listed)
        found.for_tests |= lists
    return read


def _read_lock(root: Path, found: Found, read: Sequence[str]) -> ForeignPins:
    for name in _LOCKS:
        if (root / name).is_file() and name not in read:
            content, urls = (root / name).read_bytes(), found.origins.package_urls
            if pins := read_pins(name, content, found.python, indexes=urls):
                found.pins_file = name
                return pins
    return ForeignPins()


def _note_what_is_left_out(found: Found, chosen: set[str], unread: set[str]) -> None:
    for member in found.members:
        if names := sorted({*member.declared.extras, *member.declared.groups} - chosen):
            found.left.append(
                f"In {_origin(member)}: {', '.join(names)}. --extra and --test-group take those."
            )
    for name in sorted(set(found.origins.searched) - found.origins.used_indexes.keys()):
        found.left.append(
            f"The index {name}, since nothing says which packages come from it. Add it to "
            "[gusset].indexes, and those to the stack's `package_indexes`."
        )
    if files := sorted(n for n in unread if n in _LOCKS or _MAY_LIST_REQUIREMENTS.fullmatch(n)):
        found.left.append(f"Other files that may list requirements: {first_few(files, 10)}.")
