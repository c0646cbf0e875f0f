"""Choosing the first stack's version of Python."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from gusset.stacks.reading.requirement_files import logical_lines

_PYTHONS = ("3.12", "3.13", "3.11", "3.10", "3.9", "3.14")  # In order of preference.


def allows(specifier: str, minor: str) -> bool:
    with suppress(InvalidSpecifier):
        allowed = SpecifierSet(specifier)
        return any(f"{minor}.{patch}" in allowed for patch in range(100))
    return False


def choose_python(root: Path, constraints: Iterable[str]) -> tuple[str, list[str]]:
    """Return the version, and the requests that no known Python meets."""
    unmet, chosen = [], root / ".python-version"
    lines = logical_lines(chosen.name, chosen.read_bytes() if chosen.is_file() else b"")
    if line := next((text for _, text in lines), None):
        if (version := re.match(r"(?:c?python[-@]?)?(3\.\d+)", line)) and version[1] in _PYTHONS:
            return version[1], []
        unmet.append(f".python-version has {line!r}")
    required = ",".join(dict.fromkeys(filter(None, constraints)))
    for minor in _PYTHONS:
        if allows(required, minor):
            return minor, unmet
    return _PYTHONS[0], [*unmet, f"requires-python is {required!r}"]
