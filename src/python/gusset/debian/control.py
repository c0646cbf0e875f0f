"""Debian's control format: paragraphs of `Field: value` lines, relations and versions."""

import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest


def paragraphs(lines: Iterable[str]) -> Iterator[dict[str, str]]:
    fields: dict[str, str] = {}
    name = ""
    for line in lines:
        if not line.strip():
            if fields:
                yield fields
            fields = {}
        elif line[0] in " \t":
            if name in fields:
                fields[name] += f"\n{line.strip()}"
        elif line[0] != "#":
            name, _, value = line.partition(":")
            fields[name] = value.strip()
    if fields:
        yield fields


def relations(field: str) -> list[list[str]]:
    """Parse `a (>= 1) | b:any, c` into [[a, b], [c]]. The newest versions in a release agree."""
    return [
        [re.split(r"[\s:(]", choice.strip())[0] for choice in relation.split("|")]
        for relation in field.split(",")
        if relation.strip()
    ]


def compare_versions(first: str, second: str) -> int:
    """Return -1, 0 or 1 as `first` is older than, the same as or newer than `second`."""
    for one, other in zip(_version_parts(first), _version_parts(second)):
        for left, right in zip_longest(_runs(one), _runs(other), fillvalue=([0], 0)):
            if left != right:
                return -1 if left < right else 1
    return 0


def _version_parts(version: str) -> tuple[str, str, str]:
    epoch, rest = version.split(":", 1) if ":" in version else ("0", version)
    upstream, revision = rest.rsplit("-", 1) if "-" in rest else (rest, "")
    return epoch, upstream, revision


def _runs(part: str) -> Iterator[tuple[list[int], int]]:
    """Split into text and number. A tilde sorts before the text's end, and letters before signs."""
    for text, digits in re.findall(r"([^0-9]*)([0-9]*)", part):
        weights = [-1 if c == "~" else ord(c) if c.isalpha() else ord(c) + 256 for c in text]
        yield [*weights, 0], int(digits or 0)
