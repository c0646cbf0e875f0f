"""Requirements from the files that a project already has."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from gusset.errors import GussetError, choices
from gusset.stacks.lockfile import decode_text
from gusset.stacks.requirements import name_of, normalise
from gusset.store.pins import canonical_name

_INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[\s=]*(.+)")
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
            other = posixpath.join(posixpath.dirname(path), include[2].strip("'\""))
            found.includes.append((posixpath.normpath(other), include[1] in ("-c", "--constraint")))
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


def pinned_versions(content: bytes) -> dict[str, str]:
    """The `name==version` lines of pip-compile's or pip freeze's output, and no others."""
    pins = (
        re.match(r"[\w.-]+\s*(?:\[.*?\])?\s*==\s*([\w.+!-]+)", line)
        for _, line in logical_lines(content)
    )
    return {name_of(pin[0]): pin[1] for pin in pins if pin}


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
    project = document.get("project", {})
    if "dependencies" in project.get("dynamic", ()) or not (project or selected):
        raise GussetError(
            f"{path} does not list its dependencies under [project]. Name the file that does, or "
            "make the project a `local_source`."
        )
    groups = {**document.get("dependency-groups", {}), **project.get("optional-dependencies", {})}
    groups = {canonical_name(name): items for name, items in groups.items()}
    pending = [*project.get("dependencies", ()), *({"include-group": name} for name in selected)]
    requirements, seen = [], set()
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            name = canonical_name(item.get("include-group", ""))
            if name not in groups:
                raise GussetError(f"{path} has no extra or group {name!r}. {choices(name, groups)}")
            pending += [] if name in seen else groups[name]
            seen.add(name)
        elif name_of(item) == canonical_name(project.get("name", "")):
            extras = re.findall(r"[\w.-]+", item.partition("[")[2].partition("]")[0])
            pending += ({"include-group": name} for name in extras)
        else:
            requirements.append(normalise(item, path, supplied))
    return requirements
