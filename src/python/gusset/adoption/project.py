"""What a repository already says about its requirements."""

from __future__ import annotations

import re
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from gusset.errors import GussetError
from gusset.stacks import requirement_files
from gusset.stacks.requirements import name_of, normalise
from gusset.store.files import decode_text
from gusset.store.urls import redact

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib  # pants: no-infer-dep

# In order of preference: what people write comes before what a tool compiles from it.
_CANDIDATES = (
    "requirements.in",
    "pyproject.toml",
    "requirements.txt",
    "requirements/base.txt",
    "requirements/requirements.txt",
    "3rdparty/requirements.txt",
    "3rdparty/python/requirements.txt",
)
_UNREAD = ("setup.py", "setup.cfg", "Pipfile", "environment.yml", "pyproject.toml")
_PYTHONS = ("3.12", "3.13", "3.11", "3.10", "3.9", "3.14")
_FIRST_TORCH_FOR_CUDA13 = 11  # As the minor version of torch 2.


@dataclass
class Project:
    requirements: list[str] = field(default_factory=list)
    file: str = ""  # Where they are from.
    refused: list[str] = field(default_factory=list)  # Why the stack cannot just name that file.
    pins_file: str = ""
    pins: dict[str, str] = field(default_factory=dict)
    python: str = _PYTHONS[0]
    unread: list[str] = field(default_factory=list)
    unmet: list[str] = field(default_factory=list)  # Wishes for a Python that cannot be had.

    @property
    def names(self) -> list[str]:
        return sorted(set(map(name_of, self.requirements)))

    @property
    def accelerator(self) -> str:
        text = " ".join([*self.requirements, *self.pins])
        if re.search(r"\[[^\]]*\btpu\b|\blibtpu\b", text):
            return "tpu"
        if cuda := re.search(r"(?:\bcuda|-cu|\+cu)(1[23])", text):
            return f"cuda{cuda[1]}"
        if "torch" not in self.names or "jax" in self.names or "+cpu" in text:
            return "cpu"
        pin = [f"torch=={self.pins['torch']}"] if "torch" in self.pins else []
        limits = [Requirement(each) for each in self.requirements + pin if name_of(each) == "torch"]
        newer = (f"2.{n}.{patch}" for n in range(_FIRST_TORCH_FOR_CUDA13, 99) for patch in range(4))
        allowed = any(all(version in each.specifier for each in limits) for version in newer)
        return "cuda13" if allowed else "cuda12"


def read_toml(path: Path, *tables: str) -> dict[str, Any]:
    if not path.is_file():
        return {}
    try:
        document = dict(tomllib.loads(decode_text(path.read_bytes())))
    except tomllib.TOMLDecodeError as error:
        raise GussetError(f"{path} is not TOML: {error}. Mend it. Nothing was written.") from None
    for name in tables:
        if not isinstance(document.get(name, {}), dict):
            raise GussetError(f"{path}: {name} is not a table. Mend it. Nothing was written.")
    return document


def inspect(root: Path) -> Project:
    metadata = read_toml(root / "pyproject.toml", "project").get("project", {})
    if not isinstance(metadata.get("dependencies", []), list):
        raise GussetError("pyproject.toml: [project].dependencies is not a list. Mend it.")
    found = Project()
    _choose_python(found, root, str(metadata.get("requires-python", "")))
    for name in _CANDIDATES:
        if name == "pyproject.toml":
            for text in metadata.get("dependencies", ()):
                _add(found, str(text), name)
        elif (root / name).is_file():
            _read(found, root, name, set(), constrains=False)
        if found.requirements or found.refused:
            found.file = name
            break
    else:
        found.unread = [name for name in _UNREAD if (root / name).is_file()]
    if found.file in _CANDIDATES[:2] and (compiled := root / "requirements.txt").is_file():
        found.pins = requirement_files.pinned_versions(compiled.read_bytes(), found.python)
        found.pins_file = compiled.name if found.pins else ""
    return found


def _choose_python(found: Project, root: Path, required: str) -> None:
    chosen = root / ".python-version"
    lines = requirement_files.logical_lines(chosen.read_bytes() if chosen.is_file() else b"")
    for _, line in islice(lines, 1):
        if (version := re.match(r"(?:c?python[-@]?)?(3\.\d+)", line)) and version[1] in _PYTHONS:
            found.python = version[1]
            return
        found.unmet.append(f".python-version has {line!r}")
    with suppress(InvalidSpecifier):
        allowed = SpecifierSet(required)
        for minor in _PYTHONS:
            if any(f"{minor}.{patch}" in allowed for patch in range(100)):
                found.python = minor
                return
    found.unmet.append(f"requires-python is {required!r}")


def _add(found: Project, text: str, origin: str) -> None:
    try:
        found.requirements.append(normalise(text, origin))
    except GussetError as error:
        found.refused.append(redact(str(error)))


def _read(found: Project, root: Path, name: str, seen: set[str], *, constrains: bool) -> None:
    """Line by line, so that one line which Gusset does not take costs no other."""
    seen.add(name)
    for number, line in requirement_files.logical_lines((root / name).read_bytes()):
        try:
            parsed = requirement_files.parse_text(name, b"\n" * (number - 1) + line.encode(), ())
        except GussetError as error:
            found.refused.append(redact(str(error)))
            continue
        found.requirements += [] if constrains else parsed.requirements
        for other, theirs in parsed.includes:
            if other.startswith(("../", "/")) or not (root / other).is_file():
                found.refused.append(f"{name}:{number} includes no file of this repository.")
            elif other not in seen:
                _read(found, root, other, seen, constrains=constrains or theirs)
