"""The scalars in a TensorBoard event file.

TensorBoard's own reader would bring gRPC, NumPy and protobuf into every installation of Gusset.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from pathlib import Path

from gusset.errors import GussetError

# A record is its length and a checksum, an `Event` message, and another checksum.
_HEADER = struct.Struct("<Q4x")
_LARGEST_SCALAR_EVENT = 1 << 22  # Larger ones hold graphs or images, and are not read.
_EVENT_STEP, _EVENT_SUMMARY, _SUMMARY_VALUE = 2, 5, 1
_VALUE_TAG, _VALUE_SIMPLE, _VALUE_TENSOR = 1, 2, 8
_TENSOR_TYPE, _TENSOR_NUMBERS = 1, (4, 5, 6)  # Raw content, floats, doubles.
_FORMATS = {1: "<f", 2: "<d"}


def scalars(path: Path, tag: str) -> Iterator[tuple[int, float]]:
    wanted, size = tag.encode(), path.stat().st_size
    try:
        with path.open("rb") as file:
            while header := file.read(_HEADER.size):
                (length,) = _HEADER.unpack(header)
                end = file.tell() + length + 4
                if end > size:
                    raise ValueError("it ends within a record")
                event = file.read(length) if length <= _LARGEST_SCALAR_EVENT else b""
                file.seek(end)
                if wanted in event:
                    yield from _in_event(dict(_fields(event)), wanted)
    except (ValueError, struct.error, IndexError, KeyError) as error:
        raise GussetError(
            f"{path.name} is damaged, or {tag} in it is no float ({error}). Close the writer "
            "before the program exits."
        ) from None


def _in_event(event: dict[int, bytes], tag: bytes) -> Iterator[tuple[int, float]]:
    step = _varint(event.get(_EVENT_STEP, b"\0"), 0)[0]
    for number, content in _fields(event.get(_EVENT_SUMMARY, b"")):
        value = dict(_fields(content)) if number == _SUMMARY_VALUE else {}
        if value.get(_VALUE_TAG) != tag:
            continue
        if _VALUE_SIMPLE in value:
            yield step, struct.unpack("<f", value[_VALUE_SIMPLE])[0]
        else:
            tensor = dict(_fields(value[_VALUE_TENSOR]))
            raw = b"".join(tensor.get(field, b"") for field in _TENSOR_NUMBERS)
            yield step, struct.unpack(_FORMATS[tensor[_TENSOR_TYPE][0]], raw)[0]


def _fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    position = 0
    while position < len(message):
        key, position = _varint(message, position)
        if key & 7 == 0:
            length = _varint(message, position)[1] - position
        elif key & 7 == 2:
            length, position = _varint(message, position)
        else:
            length = {1: 8, 5: 4}[key & 7]
        yield key >> 3, message[position : position + length]
        position += length


def _varint(content: bytes, position: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= (content[position] & 0x7F) << shift
        position += 1
        if content[position - 1] < 0x80:
            return value, position
    raise ValueError("a number is too long")
