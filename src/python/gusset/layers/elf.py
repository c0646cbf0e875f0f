"""Reading what a shared object needs, from bytes that pass by in order.

ELF libraries seek, which in a wheel means inflating gigabytes once more.
"""

import struct
from collections import deque
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian.
_HEADER = struct.Struct("<16xH14xQ16xH6x")
_SEGMENT = struct.Struct("<I4xQQ8xQ16x")
_TAG = struct.Struct("<qQ")
_SHARED_OBJECT = 3
_LOAD, _DYNAMIC = 1, 2
_NEEDED, _STRINGS, _STRINGS_SIZE, _SONAME, _RUNPATH = 1, 5, 10, 14, 29
_LONGEST_NAME = 4096
# patchelf leaves the names a little before the table that points to them.
_WINDOW = 8 << 20


@dataclass(frozen=True)
class SharedObject:
    soname: str = ""
    needed: tuple[str, ...] = ()
    # If so, the loader does not look for its needs where the program's own RPATH points.
    has_runpath: bool = False


class Reader:
    def __init__(self) -> None:
        self._parser = _parse()
        self._wanted: tuple[int, int] | None = next(self._parser)
        self._result: SharedObject | None = None
        self._window: deque[bytes] = deque()
        self._start = self._end = 0

    def feed(self, chunk: bytes) -> None:
        if not self._wanted:
            return
        self._window.append(chunk)
        self._end += len(chunk)
        while self._wanted and self._start <= self._wanted[0] and sum(self._wanted) <= self._end:
            at, size = self._wanted[0] - self._start, self._wanted[1]
            try:
                self._wanted = self._parser.send(b"".join(self._window)[at : at + size])
            except StopIteration as finished:
                self._wanted, self._result = None, finished.value
        if not self._wanted:
            self._window.clear()
            return
        keep = min(self._end - _WINDOW, self._wanted[0] if self._missed_none() else self._end)
        while self._start + len(self._window[0]) < keep:
            self._start += len(self._window.popleft())

    def finish(self, content: Callable[[], Iterable[bytes]]) -> SharedObject | None:
        """Return the result, or None for another kind of file. What was missed is read again."""
        while self._wanted and not (self._end and self._missed_none()):
            self._window.clear()
            self._start = self._end = 0
            for chunk in content():
                self.feed(chunk)
                if not (self._wanted and self._missed_none()):
                    break
            if not self._end:
                break
        self._window.clear()
        return self._result

    def _missed_none(self) -> bool:
        return not self._wanted or self._start <= self._wanted[0]


def _parse() -> Generator[tuple[int, int], bytes, SharedObject | None]:
    """Ask for one (offset, size) after another."""
    header = yield 0, _HEADER.size
    kind, table, count = _HEADER.unpack(header)
    if not header.startswith(_MAGIC) or kind != _SHARED_OBJECT:
        return None
    segments = list(_SEGMENT.iter_unpack((yield table, count * _SEGMENT.size)))
    dynamic = [(at, size - size % _TAG.size) for kind, at, _, size in segments if kind == _DYNAMIC]
    tags = list(_TAG.iter_unpack((yield dynamic[0]))) if dynamic else []
    values = dict(tags)
    named = [(tag, value) for tag, value in tags if tag in (_NEEDED, _SONAME)]
    starts = [
        at + values[_STRINGS] - address
        for kind, at, address, size in segments
        if kind == _LOAD and address <= values.get(_STRINGS, -1) < address + size
    ]
    if not (named and starts):
        return SharedObject()
    first, last = min(value for _, value in named), max(value for _, value in named)
    end = min(last + _LONGEST_NAME, values.get(_STRINGS_SIZE, 0))
    strings = yield starts[0] + first, max(end - first, 0)
    names = [
        (tag, strings[at - first : strings.find(0, at - first)].decode(errors="replace"))
        for tag, at in named
    ]
    needed = tuple(name for tag, name in names if tag == _NEEDED)
    return SharedObject(dict(names).get(_SONAME, ""), needed, _RUNPATH in values)
