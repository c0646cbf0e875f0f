"""The first stacks: which projects go together, and their extras for each accelerator."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from gusset.adoption import for_tests
from gusset.adoption.accelerators import accelerator_of_extra, choose_accelerator, is_for_hardware
from gusset.adoption.conflicts import conflict
from gusset.adoption.members import Member
from gusset.adoption.pythons import choose_python
from gusset.errors import GussetError
from gusset.model.platforms import host_platform
from gusset.model.stacks.pins import name_of
from gusset.stacks.reading import projects
from gusset.stacks.reading.foreign_locks import ForeignPins, read_pins
from gusset.stacks.reading.requirement_files import logical_lines, marker_environment, with_included
from gusset.stacks.reading.toml_files import read_toml

# For projects that list nothing themselves. The first that has any requirement is taken.
_FILES = (
    "requirements.txt",
    "requirements/base.txt",
    "requirements/requirements.txt",
    "3rdparty/requirements.txt",
    "3rdparty/python/requirements.txt",
)
_LOCKS = ("uv.lock", "poetry.lock", "pylock.toml", "requirements.txt")
_FIX = (
    "One stack cannot have both. Choose with --extra for what ships, and with --test-group for "
    "the tests. You can declare a second stack for the other later."
)


@dataclass
class NewStack:
    name: str
    accelerator: str
    extras: list[str]
    requirements: set[str]  # Those that ship.
    undeclared: list[str]  # Those of them that a project is compiled against, but does not list.
    test_groups: list[str] = field(default_factory=list)
    test_files: list[str] = field(default_factory=list)
    test_requirements: set[str] = field(default_factory=set)
    left: list[str] = field(default_factory=list)


@dataclass
class Unit:
    """Projects that are installed together, and their stacks."""

    root: Path
    members: list[Member]
    top: str  # The directory of its locks and its files of requirements.
    python: str = ""
    unmet_pythons: list[str] = field(default_factory=list)  # Requests that no known Python meets.
    files: list[str] = field(default_factory=list)  # Of requirements that ship.
    pins_file: str = ""
    stacks: list[NewStack] = field(default_factory=list)

    def lines_of(self, path: str) -> set[str]:
        files = with_included(self.root, [path])
        return {line for f in files for _, line in logical_lines(f, (self.root / f).read_bytes())}

    def lists(self, names: Collection[str], files: Collection[str]) -> dict[str, set[str]]:
        """Gather requirements by where they are from, without those that uv is told to override."""
        lists = {m.declared.path: projects.expanded([m], ()) for m in self.members}
        always = projects.expanded(self.members, ())
        lists |= {f"`{name}`": projects.expanded(self.members, [name]) - always for name in names}
        lists |= {path: self.lines_of(path) for path in (*self.files, *files)}
        overrides = projects.uv_settings(self.root, self.top).get("override-dependencies", ())
        ignored = {*map(name_of, map(str, overrides)), *(m.declared.name for m in self.members)}
        return {origin: {t for t in lists[origin] if name_of(t) not in ignored} for origin in lists}

    def obstacle(self, names: Collection[str], files: Collection[str] = ()) -> str:
        """Say why the projects cannot be installed with these extras, groups and files."""
        for member in self.members:
            if both := projects.declared_conflict(member, names):
                return f"{member.declared.path} says that {both[0]!r} and {both[1]!r} conflict"
        return conflict(
            self.lists(names, files), marker_environment(self.python or "3.12", host_platform())
        )


def units_of(
    root: Path,
    files: Sequence[str],
    members: Sequence[Member],
    limits: Mapping[str, list[str]],
    accelerator: str,
    extras: Sequence[str],
    groups: Sequence[str] | None,
) -> list[Unit]:
    """`limits` are each project's on Python. The last three are the command line's choices."""
    units = _divided(root, members)
    for unit in units:
        asked = (limit for member in unit.members for limit in limits[member.directory])
        has_its_own = (root / unit.top / ".python-version").is_file()
        unit.python, unit.unmet_pythons = choose_python(
            root / (unit.top if has_its_own else ""), asked
        )
        _find_files(unit, files)
        known = set().union(*(member.names for member in unit.members))
        unit.stacks = _stacks(unit, accelerator, [name for name in extras if name in known])
        for stack in unit.stacks:
            _add_for_tests(unit, stack, files, groups and [g for g in groups if g in known])
        if units[1:]:
            owner = next((m.declared.name for m in unit.members if m.declared.name), "top")
            for stack in unit.stacks:
                stack.name = f"{owner}-{stack.name}"
    return units


def _divided(root: Path, members: Sequence[Member]) -> list[Unit]:
    """Keep apart the projects that have a uv.lock or settings of their own, or that conflict."""
    by_path = {path for member in members for _, path in projects.paths_in(member)}
    by_top: dict[str, list[Member]] = {}
    for member in members:
        top = projects.workspace_root(root, member.directory)
        if member.directory not in by_path or top != member.directory or not top:
            by_top.setdefault(top, []).append(member)
    shared, units = Unit(root, [], ""), []
    for top, own in by_top.items():
        for member in own:  # It grows meanwhile.
            needed = {path for _, path in projects.paths_in(member)}
            own += [each for each in members if each.directory in needed and each not in own]
        together = Unit(root, [*shared.members, *(m for m in own if m not in shared.members)], "")
        if projects.has_its_own_settings(root, top) or (shared.members and together.obstacle(())):
            units.append(Unit(root, own, top))
        else:
            shared = together
    first = members[0]
    if shared.members == [first] and units and not (first.declared.name or first.is_package):
        units[0].members.insert(0, first)  # It is only the code outside the projects.
    elif shared.members:
        units.insert(0, shared)
    return units


def _find_files(unit: Unit, files: Sequence[str]) -> None:
    for directory in dict.fromkeys([unit.top, *(member.directory for member in unit.members)]):
        own = [m for m in unit.members if m.directory == directory]
        lists_its_own = any(
            m.declared.dependencies for m in (unit.members if directory == unit.top else own)
        )
        for name in ("requirements.in", *(() if lists_its_own else _FILES)):
            path = posixpath.join(directory, name)
            if path in files and any(line[0] != "-" for line in unit.lines_of(path)):
                unit.files.append(path)
                break
    locks = (posixpath.join(unit.top, name) for name in _LOCKS)
    unit.pins_file = next(
        (p for p in locks if p in files and p not in unit.files and _pins(unit, p)), ""
    )


def _pins(unit: Unit, path: str) -> ForeignPins | None:
    return read_pins(path, (unit.root / path).read_bytes(), unit.python) if path else None


def _torch_index(unit: Unit, extras: Collection[str]) -> str:
    environment = marker_environment(unit.python, host_platform())
    sources = projects.chosen_sources(unit.members, extras, environment)
    name = sources["torch"][1].get("index") if "torch" in sources else None
    tables = (
        t
        for m in unit.members
        for key in ("tool.uv.index", "tool.poetry.source")
        for t in m.listed(key)
    )
    in_files = (
        line
        for path in unit.files
        for line in unit.lines_of(path)
        if line[0] == "-" and "/whl/" in line
    )
    named = (
        str(t.get("url")) for t in tables if isinstance(t, dict) and name and t.get("name") == name
    )
    return next(named, "") or next(in_files, "")


def _needed(uv_lock: Mapping[str, Any], requirements: Collection[str]) -> set[str]:
    """Name the packages of a uv.lock that some requirements may bring in."""
    needs: dict[str, set[str]] = {}
    for package in uv_lock.get("package", ()):
        lists = [
            package.get("dependencies", ()),
            *package.get("optional-dependencies", {}).values(),
        ]
        needs.setdefault(package["name"], set()).update(each["name"] for each in chain(*lists))
    found = list(map(name_of, requirements))
    for name in found:  # It grows meanwhile.
        found += needs.pop(name, ())
    return set(found)


def _stacks(unit: Unit, accelerator: str, extras: list[str]) -> list[NewStack]:
    known = set().union(*(member.names for member in unit.members))
    for_hardware = sorted(filter(is_for_hardware, known))
    locked = (_pins(unit, unit.pins_file) or ForeignPins()).versions

    def stack(name: str, chosen: list[str]) -> NewStack:
        if problem := unit.obstacle(chosen):
            raise GussetError(f"{problem}.\n{_FIX}")
        listed = {t for texts in unit.lists(chosen, ()).values() for t in texts if t[0].isalnum()}
        against = {name for member in unit.members for name in member.frameworks}
        listed.update(undeclared := sorted(against - set(map(name_of, listed))))
        own = next(filter(is_for_hardware, chosen), "")
        # A lock has the packages of all extras.
        pins = {n: v for n, v in locked.items() if own or not for_hardware or n in ("jax", "torch")}
        if unit.pins_file.endswith("uv.lock"):
            needed = _needed(read_toml(unit.root, unit.pins_file), listed)
            pins = {name: version for name, version in pins.items() if name in needed}
        pins = {n: v for n, v in pins.items() if not (own and n.startswith("libtpu"))}
        guessed = choose_accelerator(sorted(listed), pins, _torch_index(unit, chosen))
        kind = accelerator or (accelerator_of_extra(own, guessed) if own else guessed)
        return NewStack(name or kind, kind, chosen, listed, undeclared)

    if accelerator or any(map(is_for_hardware, extras)):
        return [stack("", extras)]
    stacks = [stack(name, [*extras, name]) for name in for_hardware]
    if "cpu" not in for_hardware and (plain := stack("", extras)).name not in for_hardware:
        stacks.insert(0, plain)
    return stacks


def _add_for_tests(
    unit: Unit, stack: NewStack, files: Sequence[str], groups: Sequence[str] | None
) -> None:
    def add(names: Sequence[str], paths: Sequence[str]) -> None:
        for name, path in (*((name, "") for name in names), *(("", path) for path in paths)):
            if name in (*stack.extras, *stack.test_groups) or path in (
                *unit.files,
                *stack.test_files,
            ):
                continue
            own_groups = [*stack.test_groups, *filter(None, [name])]
            own_files = [*stack.test_files, *filter(None, [path])]
            if not (problem := unit.obstacle([*stack.extras, *own_groups], own_files)):
                stack.test_groups, stack.test_files = own_groups, own_files
            elif groups is None:
                stack.left.append(f"{name or path}, since {problem}.")
            else:
                raise GussetError(f"{problem}.\n{_FIX}")
        lists = unit.lists([*stack.extras, *stack.test_groups], stack.test_files)
        stack.test_requirements = set().union(*lists.values()) - stack.requirements

    if groups is not None:
        add(groups, ())
        return
    usual = [path for member in unit.members for path in for_tests.usual_files(member, files)]
    add(for_tests.usual_groups(unit.members, unit.python), usual)
    for member in unit.members if "pytest" not in map(name_of, stack.test_requirements) else ():
        add(for_tests.of_task_runners(member), [path for path in member.tox_files if path in files])
    # Some projects keep this for their developers.
    if (
        not stack.test_requirements
        and (path := posixpath.join(unit.top, "requirements.txt")) in files
    ):
        add((), [path] if "pytest" in map(name_of, unit.lines_of(path)) else ())
