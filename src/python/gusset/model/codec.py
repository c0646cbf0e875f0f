"""JSON for frozen dataclasses, and digests of it.

Fields may be dataclasses, tuples, unions, enums and scalars. This is no library's job, because the
backend decodes too, in a Pants whose packages Gusset does not choose. That Pants runs on Python
3.9, which can evaluate `Optional[X]` but not `X | None`.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import typing
from contextlib import suppress
from enum import Enum
from functools import cache
from typing import Any, TypeVar, cast

T = TypeVar("T")
Pairs = tuple[tuple[str, str], ...]  # A dictionary of strings that can be hashed.

_field_types = cache(typing.get_type_hints)


class StrEnum(str, Enum):
    """An enum whose members are written and shown as their values, like Python 3.11's."""

    __str__ = str.__str__


def dumps(value: object, *, indent: int | None = None) -> str:
    return json.dumps(value, default=dataclasses.asdict, indent=indent, sort_keys=True)


def digest(*values: object) -> str:
    return hashlib.sha256(dumps(values).encode()).hexdigest()


def loads(cls: type[T], text: str | bytes) -> T:
    return decode(cls, json.loads(text))


def decode(cls: type[T], value: object) -> T:
    """Rebuild a value of the given type from parsed JSON. Raises ValueError if it does not fit."""
    try:
        return cast(T, _decode(cls, value))
    except (TypeError, KeyError, AttributeError) as error:
        raise ValueError(f"not a {getattr(cls, '__name__', cls)}: {error}") from error


def _decode(hint: Any, value: Any) -> object:
    if type(value) is hint:  # Most values are plain.
        return value
    origin, hints = typing.get_origin(hint), typing.get_args(hint)
    if origin is tuple:
        if hints[-1] is Ellipsis:
            hints = hints[:1] * len(value)
        if not isinstance(value, list) or len(hints) != len(value):
            raise TypeError(f"expected a list, found {value!r}")
        return tuple(map(_decode, hints, value))
    if hints:  # A union. Its dataclasses differ in their fields, so at most one fits.
        for member in hints[1:]:
            with suppress(TypeError, KeyError, AttributeError):
                return _decode(member, value)
        return _decode(hints[0], value)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        types = _field_types(hint)
        return hint(**{name: _decode(types[name], item) for name, item in value.items()})
    if issubclass(hint, Enum):
        with suppress(ValueError):
            return hint(value)
        raise ValueError(f"it has no known {hint.__name__.lower()}, but {value!r}")
    if not isinstance(value, (int, float) if hint is float else hint):
        raise TypeError(f"expected {hint.__name__}, found {value!r}")
    return value
