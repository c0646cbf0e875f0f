"""The package indexes that a project's own files name.

A lock has only an index's label, FILE#NAME. Its address is read from that file when it is needed.
"""

import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from gusset.errors import GussetError
from gusset.files import decode_text

_OPTION = re.compile(r"(?m)^\s*(-i|--index-url|--extra-index-url|-f|--find-links)[\s=]+(\S+)")
_LONG = {"-i": "index-url", "-f": "find-links"}


@dataclass(frozen=True)
class ProjectIndex:
    file: str
    name: str
    declared: str  # A URL, or a path from the file. Empty for Poetry's own name for the public one.
    is_default: bool = False
    is_explicit: bool = False
    is_flat: bool = False
    is_poetrys: bool = False

    @property
    def label(self) -> str:
        return f"{quote(self.file)}#{quote(self.name)}"


def indexes_in(root: Path, file: str) -> list[ProjectIndex]:
    """Read a pyproject.toml, a uv.toml or a file of requirements."""
    if not (root / file).is_file():
        return []
    text = decode_text((root / file).read_bytes(), file)
    if not file.endswith(".toml"):
        options: dict[str, list[str]] = {}
        for flag, value in _OPTION.findall(text):
            options.setdefault(_LONG.get(flag, flag[2:]), []).append(value.strip("'\""))
        return list(_by_options(file, options))
    try:
        document = tomllib.loads(text)
        tools = {"uv": document} if file.endswith("uv.toml") else document.get("tool", {})
        for_uv = tools.get("uv", {})
        return [
            *_by_tables(file, for_uv.get("index", ())),
            *_by_options(file, for_uv | for_uv.get("pip", {})),
            *(
                replace(each, is_poetrys=True)
                for each in _by_tables(file, tools.get("poetry", {}).get("source", ()))
            ),
        ]
    except (ValueError, TypeError, AttributeError) as error:
        raise GussetError(f"The indexes in {file} are malformed: {error}. Correct them.") from None


def _by_tables(file: str, tables: list[dict[str, Any]]) -> Iterator[ProjectIndex]:
    for number, table in enumerate(tables, start=1):
        yield ProjectIndex(
            file,
            str(table.get("name", f"index-{number}")),
            str(table.get("url", "")),
            bool(table.get("default")),
            bool(table.get("explicit")) or table.get("priority") == "explicit",
            table.get("format") == "flat",
        )


def _by_options(file: str, options: Mapping[str, Any]) -> Iterator[ProjectIndex]:
    for option in ("extra-index-url", "index-url", "find-links"):
        given = options.get(option, ())
        for number, url in enumerate([given] if isinstance(given, str) else given, start=1):
            name = option if number == 1 else f"{option}-{number}"
            yield ProjectIndex(
                file, name, str(url), option == "index-url", False, option == "find-links"
            )


def labelled(root: Path, label: str) -> ProjectIndex:
    file, _, name = map(unquote, label.partition("#"))
    for index in indexes_in(root, file):
        if index.name == name:
            return index
    raise GussetError(
        f"A lock takes packages from the index {name!r} in {file}, which no longer names it.\n"
        "Run ./pants generate-lockfiles --gusset-keep-pins"
    )
