"""The scalars in a TensorBoard event file.

TensorBoard's own reader would bring gRPC, NumPy and protobuf into every installation of Gusset.
"""

import struct
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from gusset.errors import GussetError
from gusset.files import CHUNK, size_text

MAX_RECORD_BYTES = 4_000_000  # Larger ones hold graphs or images, and are passed over.

# A record is its length and a checksum, an `Event` message, and another checksum.
_HEADER = struct.Struct("<Q4s")
_EVENT_STEP, _EVENT_SUMMARY, _SUMMARY_VALUE = 2, 5, 1
_VALUE_TAG, _VALUE_SIMPLE, _VALUE_TENSOR = 1, 2, 8
_TENSOR_TYPE, _TENSOR_NUMBERS = 1, (4, 5, 6)  # Raw content, floats, doubles.
_FORMATS = {1: "<f", 2: "<d"}
_CRC32C = list(range(256))  # The checksum's table: each byte, shifted through the polynomial.
for _ in range(8):
    _CRC32C = [(crc >> 1) ^ 0x82F63B78 if crc & 1 else crc >> 1 for crc in _CRC32C]


def scalars(path: Path, tag: str) -> Iterator[tuple[int, float]]:
    wanted, size = tag.encode(), path.stat().st_size
    # With the last byte of its length before it, so that `loss` is not found in `loss_scale`.
    named = bytes([len(wanted) >> 7 & 0x7F or len(wanted) & 0x7F]) + wanted
    try:
        with path.open("rb") as file:
            while header := file.read(_HEADER.size):
                length, checksum = _HEADER.unpack(header)
                if checksum != _checksum_of_length(header[:8]):
                    raise ValueError("a record's length has the wrong checksum")
                end = file.tell() + length + 4
                if end > size:
                    raise ValueError("it ends within a record")
                if length > MAX_RECORD_BYTES:
                    if _is_summary_with(named, file, length):
                        raise GussetError(
                            f"{path.name} has {tag} in a record of over "
                            f"{size_text(MAX_RECORD_BYTES)}. Write it apart from images."
                        )
                elif named in (event := file.read(length)):
                    if file.read(4) != _checksum(event):
                        raise ValueError("a record has the wrong checksum")
                    yield from _in_event(_known_fields(event), wanted)
                file.seek(end)
    except (ValueError, struct.error, IndexError, KeyError) as error:
        raise GussetError(
            f"{path.name} is damaged, or {tag} in it is no float ({error}). Close the writer "
            "before the program exits."
        ) from None


def _is_summary_with(text: bytes, file: BinaryIO, length: int) -> bool:
    """Search a large record, but only if it is a summary: a graph may have a node of that name."""
    window = file.read(CHUNK)
    starts = (number for number, _ in _fields(window) if number > _EVENT_STEP)
    if next(starts, 0) != _EVENT_SUMMARY:
        return False
    for left in range(length - CHUNK, 0, -CHUNK):
        if text in window:
            break
        window = window[-len(text) :] + file.read(min(left, CHUNK))
    return text in window


def _checksum(content: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in content:
        crc = _CRC32C[(crc ^ byte) & 0xFF] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


_checksum_of_length = lru_cache(1024)(_checksum)


def _in_event(event: dict[int, bytes], tag: bytes) -> Iterator[tuple[int, float]]:
    step = _varint(event.get(_EVENT_STEP, b"\0"), 0)[0]
    for number, content in _fields(event.get(_EVENT_SUMMARY, b"")):
        value = _known_fields(content) if number == _SUMMARY_VALUE else {}
        if value.get(_VALUE_TAG) != tag:
            continue
        if _VALUE_SIMPLE in value:
            yield step, struct.unpack("<f", value[_VALUE_SIMPLE])[0]
        else:
            tensor = _known_fields(value[_VALUE_TENSOR])
            raw = b"".join(tensor.get(field, b"") for field in _TENSOR_NUMBERS)
            yield step, struct.unpack(_FORMATS[tensor[_TENSOR_TYPE][0]], raw)[0]


def _known_fields(message: bytes) -> dict[int, bytes]:
    return {number: content for number, content in _fields(message) if number <= _VALUE_TENSOR}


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
