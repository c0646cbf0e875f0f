"""JSON for frozen dataclasses, and digests of it."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import typing
from functools import cache
from typing import Any, TypeVar, cast

T = TypeVar("T")

_field_types = cache(typing.get_type_hints)


def dumps(value: object, *, indent: int | None = None) -> str:
    return json.dumps(value, default=dataclasses.asdict, indent=indent, sort_keys=True)


def digest(*values: object) -> str:
    return hashlib.sha256(dumps(values).encode()).hexdigest()


def loads(cls: type[T], text: str | bytes) -> T:
    return decode(cls, json.loads(text))


def decode(cls: type[T], value: object) -> T:
    """Rebuild a dataclass from parsed JSON. Raises ValueError when the shape is wrong.

    Fields are dataclasses, tuples and scalars. `X | None` is left out on purpose, because Python
    3.9, on which the backend and the launcher run, cannot evaluate it.
    """
    try:
        return cast(T, _decode(cls, value))
    except (TypeError, KeyError, AttributeError) as error:
        raise ValueError(f"not a {cls.__name__}: {error}") from error


def _decode(hint: Any, value: Any) -> object:
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        types = _field_types(hint)
        return hint(**{name: _decode(types[name], item) for name, item in value.items()})
    if typing.get_origin(hint) is tuple:
        hints = typing.get_args(hint)
        if hints[-1] is Ellipsis:
            hints = hints[:1] * len(value)
        if not isinstance(value, list) or len(hints) != len(value):
            raise TypeError(f"expected a list, found {value!r}")
        return tuple(map(_decode, hints, value))
    if not isinstance(value, (int, float) if hint is float else hint):
        raise TypeError(f"expected {hint.__name__}, found {value!r}")
    return value
