"""Reading a project's TOML files, with errors that name the file."""

import sys
from collections.abc import Mapping
from typing import Any, TypeVar, cast

from gusset.errors import GussetError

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
