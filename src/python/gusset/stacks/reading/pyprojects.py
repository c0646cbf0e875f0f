"""The requirements in a pyproject.toml: in the standard tables, or in Poetry's."""

from __future__ import annotations

import email.message
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from packaging.markers import Marker
from packaging.requirements import Requirement

from gusset.errors import GussetError, choices
from gusset.model.stacks.pins import canonical_name, name_of
from gusset.stacks.reading import poetry
from gusset.stacks.reading.requirements import declared_requirement
from gusset.stacks.reading.toml_files import entry

Lists = dict[str, list[Any]]

_ONLY_WITH_AN_EXTRA = re.compile(r"""( and )?\bextra\s*==\s*["']([^"']+)["'](?(1)|( and )?)""")


@dataclass
class Declared:
    """A project's requirements, as they are written."""

    path: str
    name: str = ""
    dependencies: list[Any] | None = None  # None if they are not in this file.
    extras: Lists = field(default_factory=dict)
    groups: Lists = field(default_factory=dict)


def read(path: str, document: Mapping[str, Any]) -> Declared:
    def lists(keys: str) -> Lists:
        table = entry(path, document, keys, dict)
        for name, items in table.items():
            if not isinstance(items, list):
                raise GussetError(f"{path}: `{name}` is not a list. Correct it.")
        return {canonical_name(name): items for name, items in table.items()}

    project, of_poetry = (entry(path, document, keys, dict) for keys in ("project", "tool.poetry"))
    found = Declared(
        path,
        canonical_name(entry(path, project, "name", str) or entry(path, of_poetry, "name", str)),
        extras=lists("project.optional-dependencies"),
        groups=lists("dependency-groups"),
    )
    is_dynamic = "dependencies" in entry(path, project, "dynamic", list)
    if "dependencies" in project or not ("dependencies" in of_poetry or is_dynamic or not project):
        found.dependencies = entry(path, project, "dependencies", list)
    elif main := entry(path, of_poetry, "dependencies", dict):
        found.dependencies = _from_poetry(path, main, optional=False)
        optional = _from_poetry(path, main, optional=True)
        for extra, names in lists("tool.poetry.extras").items():
            wanted = {name_of(str(name)) for name in names}
            found.extras[extra] = [text for text in optional if name_of(text) in wanted]

    tables = [("dev", entry(path, of_poetry, "dev-dependencies", dict))]
    for name, group in entry(path, of_poetry, "group", dict).items():
        if not isinstance(group, dict):
            raise GussetError(f"{path}: `tool.poetry.group.{name}` is not a table. Correct it.")
        tables.append((name, entry(path, group, "dependencies", dict)))
    others = [
        *((name, _from_poetry(path, table, optional=False)) for name, table in tables),
        ("dev", entry(path, document, "tool.uv.dev-dependencies", list)),
        *lists("tool.pdm.dev-dependencies").items(),
        *(
            (
                f"hatch-{name}",
                [*table.get("dependencies", ()), *table.get("extra-dependencies", ())],
            )
            for name, table in entry(path, document, "tool.hatch.envs", dict).items()
            if isinstance(table, dict)
        ),
    ]
    for name, items in others:
        if items:
            found.groups[canonical_name(name)] = found.groups.get(canonical_name(name), []) + items
    return found


def _from_poetry(path: str, table: Mapping[str, Any], *, optional: bool) -> list[str]:
    return [
        requirement
        for name, declared in table.items()
        for variant in poetry.variants(path, name, declared)
        if name != "python" and bool(variant.get("optional")) == optional
        for requirement in poetry.requirements(path, name, variant)
    ]


@dataclass(frozen=True)
class Expander:
    """Lists requirements, with those on the repository's own projects replaced by their extras."""

    own: Mapping[str, Declared]  # By name.
    spell: Callable[[str, str], str]  # Takes a requirement and its origin. "" drops it.

    def selected(self, project: Declared, names: Iterable[str]) -> list[str]:
        """List the requirements of some extras or groups. One name may be both."""
        known = {*project.extras, *project.groups}
        found = []
        for name in map(canonical_name, names):
            if name not in known:
                raise _unknown(project, name, known)
            for among in (project.extras, project.groups):
                found += self.items(project, among.get(name, []))
        return found

    def items(self, project: Declared, items: list[Any], within: tuple[int, ...] = ()) -> list[str]:
        if id(items) in within:
            return []
        within, found = (*within, id(items)), []
        for item in items:
            if isinstance(item, dict) and "include-group" in item:
                group = _named(project, str(item["include-group"]), project.groups)
                found += self.items(project, group, within)
            elif other := self.own.get(name_of(str(item))):
                own = Requirement(declared_requirement(str(item), project.path, self.own))
                for name in sorted(own.extras):
                    extra = self.items(other, _named(other, name, other.extras), within)
                    found += (only_if(own.marker, text) for text in extra)
            elif text := self.spell(str(item), project.path):
                found.append(text)
        return found


def requirements_of(
    project: Declared,
    selected: Collection[str],
    supplied: Collection[str],
    siblings: Iterable[Declared] = (),
) -> list[str]:
    """List a project's dependencies, and the extras or dependency groups that are `selected`."""
    if project.dependencies is None and (project.name or not selected):
        raise GussetError(
            f"{project.path} does not list its dependencies under [project] or [tool.poetry]. "
            "Name the file that does, or copy them into the stack's `requirements`."
        )
    expander = Expander(
        {declared.name: declared for declared in (*siblings, project) if declared.name},
        lambda text, origin: declared_requirement(text, origin, supplied),
    )
    always = expander.items(project, project.dependencies or [])
    return list(dict.fromkeys([*always, *expander.selected(project, selected)]))


def take_metadata(declared: Declared, metadata: email.message.Message) -> None:
    """Complete a project with the METADATA file that its build backend wrote."""
    declared.name, declared.dependencies = canonical_name(metadata["Name"]), []
    declared.extras = {canonical_name(e): [] for e in metadata.get_all("Provides-Extra", ())}
    for text in metadata.get_all("Requires-Dist", ()):
        if match := _ONLY_WITH_AN_EXTRA.search(text):
            plain = _ONLY_WITH_AN_EXTRA.sub("", text).rstrip("; ")
            declared.extras.setdefault(canonical_name(match[2]), []).append(plain)
        else:
            declared.dependencies.append(text)


def only_if(marker: object, requirement: str) -> str:
    """Put a requirement under one more marker, if there is one."""
    if not marker:
        return requirement
    plain, _, own = requirement.partition("; ")
    gap = " " if " @ " in plain and not own else ""
    return f"{plain}{gap}; {Marker(f'({own}) and ({marker})' if own else str(marker))}"


def _named(project: Declared, name: str, among: Lists) -> list[Any]:
    if canonical_name(name) not in among:
        raise _unknown(project, name, among)
    return among[canonical_name(name)]


def _unknown(project: Declared, name: str, known: Iterable[str]) -> GussetError:
    return GussetError(f"{project.path} has no extra or group {name!r}. {choices(name, known)}")
