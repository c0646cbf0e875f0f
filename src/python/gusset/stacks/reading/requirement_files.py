"""Requirements from files in pip's format."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from packaging.markers import Marker

from gusset.errors import GussetError
from gusset.files import decode_text
from gusset.model.platforms import MACOS, Platform
from gusset.stacks.reading.requirements import declared_requirement

_INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[\s=]*(.+)")
_HARMLESS = ("--require-hashes", "--prefer-binary", "--only-binary", "--trusted-host")


@dataclass
class RequirementsFile:
    requirements: list[str] = field(default_factory=list)
    # Other files, by path from the build root, and whether each holds constraints.
    includes: list[tuple[str, bool]] = field(default_factory=list)


def parse_text(path: str, content: bytes, supplied: Collection[str]) -> RequirementsFile:
    """Parse pip's format: requirements.txt, requirements.in and constraints files."""
    found = RequirementsFile()
    for number, line in logical_lines(path, content):
        origin = f"{path}:{number}"
        if include := _INCLUDE.fullmatch(line):
            if "://" in include[2]:
                raise GussetError(
                    f"{origin}: Gusset includes no file by URL. Commit a copy, and name that."
                )
            found.includes.append(_included(path, include))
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
            found.requirements.append(declared_requirement(line, origin, supplied))
    return found


def included_files(path: str, content: bytes) -> list[tuple[str, bool]]:
    """List the files that `-r` and `-c` lines name, even if other lines are invalid."""
    includes = (_INCLUDE.fullmatch(line) for _, line in logical_lines(path, content))
    return [_included(path, include) for include in includes if include]


def with_included(root: Path, paths: Iterable[str]) -> list[str]:
    """List some files and all that they include, if those exist."""
    found = list(paths)
    for path in found:  # It grows meanwhile.
        included = included_files(path, (root / path).read_bytes())
        found += (name for name, _ in included if name not in found and (root / name).is_file())
    return found


def _included(path: str, include: re.Match[str]) -> tuple[str, bool]:
    other = posixpath.join(posixpath.dirname(path), include[2].strip("'\""))
    return posixpath.normpath(other), include[1] in ("-c", "--constraint")


def marker_environment(python: str, platform: Platform) -> dict[str, str]:
    """Give the values against which to evaluate a requirement's marker."""
    return {
        "python_version": ".".join(python.split(".")[:2]),
        "python_full_version": python if python.count(".") > 1 else f"{python}.99",
        "platform_machine": platform.machine,
        "platform_system": "Darwin" if platform == MACOS else "Linux",
        "sys_platform": "darwin" if platform == MACOS else "linux",
        "extra": "",
    }


def applies(marker: object, environment: Mapping[str, str]) -> bool:
    """Evaluate a marker, if there is one. One that cannot be read or evaluated does not apply."""
    with suppress(ValueError, KeyError):
        return not marker or Marker(str(marker)).evaluate(dict(environment))
    return False


def logical_lines(path: str, content: bytes) -> Iterator[tuple[int, str]]:
    """Yield pip's lines and their numbers: joined at backslashes, without comments or hashes."""
    pending, start = "", 0
    for number, line in enumerate([*decode_text(content, path).split("\n"), ""], start=1):
        start = start if pending else number
        line = re.sub(r"(^|\s)#.*", "", line).rstrip()
        pending += line.removesuffix("\\")
        if not line.endswith("\\"):
            if text := re.sub(r"\s--hash[= ]\S+", "", pending).strip():
                yield start, text
            pending = ""
