"""Requirements from the files that a project already has."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from packaging.markers import Marker
from packaging.requirements import Requirement

from gusset.errors import GussetError, choices
from gusset.platforms import AMD64, Platform
from gusset.stacks.requirements import name_of, normalise
from gusset.store.files import decode_text
from gusset.store.pins import canonical_name

T = TypeVar("T")

_INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[\s=]*(.+)")
_PIN = re.compile(r"\w[\w.-]*\s*(?:\[.*?\])?\s*===?\s*(\d[\w.+!-]*)\s*(?:;(.*))?")
_KINDS: dict[type, str] = {dict: "a table", list: "a list", str: "a string"}
_HARMLESS = ("--require-hashes", "--prefer-binary", "--only-binary", "--trusted-host")


@dataclass
class RequirementsFile:
    requirements: list[str] = field(default_factory=list)
    # Other files, by path from the build root, and whether each holds constraints.
    includes: list[tuple[str, bool]] = field(default_factory=list)


def parse_text(path: str, content: bytes, supplied: Collection[str]) -> RequirementsFile:
    """pip's format: requirements.txt, requirements.in and constraints files."""
    found = RequirementsFile()
    for number, line in logical_lines(content):
        origin = f"{path}:{number}"
        if include := _INCLUDE.fullmatch(line):
            if "://" in include[2]:
                raise GussetError(
                    f"{origin}: Gusset includes no file by URL. Commit a copy, and name that."
                )
            constrains = include[1] in ("-c", "--constraint")
            found.includes.append((_included(path, include), constrains))
        elif line.startswith(_HARMLESS):
            continue
        elif line.startswith("-"):
            option = re.split(r"[\s=]", line)[0] if line.startswith("--") else line[:2]
            raise GussetError(
                f"{origin}: Gusset does not take {option} from a file. Remove the line. Indexes go "
                "in [gusset].index_url and the stack's `package_indexes`; projects go in "
                "`git_sources` and `local_sources`."
            )
        else:
            found.requirements.append(normalise(line, origin, supplied))
    return found


def included_files(path: str, content: bytes) -> list[str]:
    """What its `-r` and `-c` lines name, whatever else is wrong with it."""
    includes = (_INCLUDE.fullmatch(line) for _, line in logical_lines(content))
    return [_included(path, include) for include in includes if include]


def _included(path: str, include: re.Match[str]) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), include[2].strip("'\"")))


def pinned_versions(content: bytes, python: str, platform: Platform = AMD64) -> dict[str, str]:
    """The `name==version` lines of pip-compile's or pip freeze's output that apply there.

    A universal file pins a package several times, each under a marker.
    """
    environment = {
        "python_version": ".".join(python.split(".")[:2]),
        "python_full_version": python if python.count(".") > 1 else f"{python}.99",
        "platform_machine": platform.machine,
        "platform_system": "Linux",
        "sys_platform": "linux",
        "extra": "",
    }
    versions = {}
    for _, line in logical_lines(content):
        if pin := _PIN.fullmatch(line):
            with suppress(ValueError, KeyError):  # A marker that cannot be read or evaluated.
                if not pin[2] or Marker(pin[2]).evaluate(environment):
                    versions[name_of(line)] = pin[1]
    return versions


def logical_lines(content: bytes) -> Iterator[tuple[int, str]]:
    pending, start = "", 0
    for number, line in enumerate([*decode_text(content).split("\n"), ""], start=1):
        start = start if pending else number
        line = re.sub(r"(^|\s)#.*", "", line).rstrip()
        pending += line.removesuffix("\\")
        if not line.endswith("\\"):
            if text := re.sub(r"\s--hash[= ]\S+", "", pending).strip():
                yield start, text
            pending = ""


def parse_pyproject(
    path: str, document: Mapping[str, Any], selected: Collection[str], supplied: Collection[str]
) -> list[str]:
    """`[project].dependencies`, and the extras or dependency groups that are `selected`."""

    def entry(table: Any, key: str, kind: type[T]) -> T:
        if not isinstance(value := table.get(key, kind()), kind):
            raise GussetError(f"{path}: `{key}` is not {_KINDS[kind]}. Correct it.")
        return value

    def lists(table: dict[str, Any]) -> dict[str, list[Any]]:
        return {canonical_name(name): entry(table, name, list) for name in table}

    project = entry(document, "project", dict)
    poetry = entry(entry(document, "tool", dict), "poetry", dict)
    elsewhere = "dependencies" in entry(project, "dynamic", list) or (
        "dependencies" in poetry and "dependencies" not in project
    )
    if elsewhere or not (project or selected):
        raise GussetError(
            f"{path} does not list its dependencies under [project]. Name the file that does, or "
            "make the project a `local_source`."
        )
    extras = lists(entry(project, "optional-dependencies", dict))
    groups = lists(entry(document, "dependency-groups", dict))
    either = {name: extras.get(name, []) + groups.get(name, []) for name in {*extras, *groups}}
    own_name = canonical_name(entry(project, "name", str))

    def named(name: str, among: Mapping[str, list[Any]], within: tuple[object, ...]) -> list[str]:
        if (name := canonical_name(name)) not in among:
            raise GussetError(f"{path} has no extra or group {name!r}. {choices(name, among)}")
        return [] if among[name] in within else expanded(among[name], (*within, among[name]))

    def expanded(items: list[Any], within: tuple[object, ...]) -> list[str]:
        found = []
        for item in items:
            if isinstance(item, dict) and "include-group" in item:
                found += named(str(item["include-group"]), groups, within)
            elif name_of(text := normalise(str(item), path, supplied)) != own_name:
                found.append(text)
            else:  # The project's own extras, under the marker that they are asked for with.
                own = Requirement(text)
                inner = (
                    each for name in sorted(own.extras) for each in named(name, extras, within)
                )
                found += (_only_if(own.marker, each) for each in inner)
        return found

    chosen = (each for name in selected for each in named(name, either, ()))
    return list(dict.fromkeys([*expanded(entry(project, "dependencies", list), ()), *chosen]))


def _only_if(marker: Marker | None, requirement: str) -> str:
    if not marker:
        return requirement
    plain, _, own = requirement.partition("; ")
    return f"{plain}; {Marker(f'({own}) and ({marker})') if own else marker}"
