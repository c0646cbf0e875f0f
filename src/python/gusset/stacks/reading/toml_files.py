"""A project's TOML files. An error in one names the file."""

import json
import sys
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any, TypeVar, cast

from gusset.errors import GussetError
from gusset.files import decode_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib  # pants: no-infer-dep

T = TypeVar("T")

_KINDS: dict[type, str] = {dict: "a table", list: "a list", str: "a string"}


def parse_toml(path: str, text: str) -> dict[str, Any]:
    try:
        return dict(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise GussetError(f"{path} is not TOML: {error}. Correct it.") from None


def read_toml(root: Path, name: str) -> dict[str, Any]:
    path = root / name
    return parse_toml(name, decode_text(path.read_bytes(), name)) if path.is_file() else {}


def to_toml(document: Mapping[str, Any]) -> str:
    """Write a document for a program to read. The standard library has no writer."""
    return "".join(f"{_inline(key)} = {_inline(value)}\n" for key, value in document.items())


def _inline(value: object) -> str:
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{_inline(k)} = {_inline(v)}' for k, v in value.items())}}}"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_inline, value))}]"
    return value.isoformat() if isinstance(value, date) else json.dumps(value, ensure_ascii=False)


def entry(path: str, table: Mapping[str, Any], keys: str, kind: type[T]) -> T:
    """Look up a value by its dotted key. It must be of this kind, and is empty if it is missing."""
    value: Any = table
    parts = keys.split(".")
    for depth, key in enumerate(parts, start=1):
        wanted = kind if depth == len(parts) else dict
        if not isinstance(value := value.get(key, wanted()), wanted):
            name = ".".join(parts[:depth])
            raise GussetError(f"{path}: `{name}` is not {_KINDS[wanted]}. Correct it.")
    return cast(T, value)
