"""Debian's control format: paragraphs of `Field: value` lines."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator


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
    """`a (>= 1) | b:any, c` as [[a, b], [c]]. Within one suite, versions always agree."""
    return [
        [re.split(r"[\s:(]", choice.strip())[0] for choice in relation.split("|")]
        for relation in field.split(",")
        if relation.strip()
    ]
