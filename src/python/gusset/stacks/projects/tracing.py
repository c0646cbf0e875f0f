"""Seeing which files a build opens, and how often."""

import ctypes
import os
import select
import struct
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

# From inotify(7). Closing is watched only because the kernel merges equal events in a row.
_OPEN, _CLOSE, _OVERFLOW, _IS_DIRECTORY = 0x20, 0x18, 0x4000, 0x40000000
_EVENT = struct.Struct("iIII")


@dataclass
class Opened:
    counts: Counter[str] = field(default_factory=Counter)  # A directory's path ends with a slash.
    is_complete: bool = True


@contextmanager
def watching(directories: Iterable[tuple[str, Path]]) -> Iterator[Opened]:
    """Count what any program opens in some directories, each given with the name to report."""
    opened, libc = Opened(), ctypes.CDLL(None)
    descriptor = libc.inotify_init1(os.O_CLOEXEC | os.O_NONBLOCK)
    names = {
        libc.inotify_add_watch(descriptor, bytes(path), _OPEN | _CLOSE): os.path.join(name, "")
        for name, path in directories
    }
    opened.is_complete = -1 not in names
    if descriptor < 0:
        yield opened
        return
    finished = threading.Event()

    def read() -> None:
        while True:
            is_last = finished.is_set()
            if select.select([descriptor], [], [], 0 if is_last else 0.01)[0]:
                _count(os.read(descriptor, 1 << 20), names, opened)
            elif is_last:
                return

    reader = threading.Thread(target=read)
    reader.start()
    try:
        yield opened
    finally:
        finished.set()
        reader.join()
        os.close(descriptor)


def _count(events: bytes, names: dict[int, str], opened: Opened) -> None:
    at = 0
    while at < len(events):
        watch, mask, _, length = _EVENT.unpack_from(events, at)
        at += _EVENT.size + length
        name = os.fsdecode(events[at - length : at].rstrip(b"\0"))
        if mask & _OVERFLOW:
            opened.is_complete = False
        elif mask & _OPEN and not (name and mask & _IS_DIRECTORY):
            opened.counts[names[watch] + name or "/"] += 1
