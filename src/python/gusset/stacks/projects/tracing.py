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

# A .pth file that notes each file that Python opens to read, while the variable names a log.
PYTHON_HOOK = (
    "import os, sys; log = os.environ.get('GUSSET_OPENED'); "
    "log and not hasattr(sys, '_gusset') and (setattr(sys, '_gusset', 1) or sys.addaudithook("
    "lambda event, args, os=os, fd=os.open(log, os.O_WRONLY | os.O_APPEND): "
    "event == 'open' and not isinstance(args[0], int) and not args[2] & os.O_WRONLY "
    "and os.write(fd, os.fsencode(os.path.abspath(args[0])) + b'\\0')))\n"
)
LOG_VARIABLE = "GUSSET_OPENED"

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
