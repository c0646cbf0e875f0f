"""The processes of a cache server, and keeping its blobs within a size."""

import ctypes
import os
import signal
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gusset.errors import GussetError

_PR_SET_PDEATHSIG = 1
# As BuildGrid names its blobs, and the files in which it receives them.
_OBJECTS = f"cas/objects/??/{'[0-9a-f]' * 62}"
_UNFINISHED = f"tmp/tmp{'[a-z0-9_]' * 8}"
_KEPT = 0.9  # Of the limit, after a sweep, so that the next is not due at once.


def start(command: Sequence[str | Path]) -> subprocess.Popen[bytes]:
    """Start a process that ends with this one, however that ends."""
    prctl = ctypes.CDLL(None).prctl
    return subprocess.Popen(
        command, preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    )


def wait_for_port(process: subprocess.Popen[bytes], port: int, log: Path) -> None:
    while process.poll() is None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.05)
    raise GussetError(
        f"The store of results did not start; {log} says why.\nTo start with no results, delete "
        f"{log.parent}."
    )


def delete_unfinished(blobs: Path) -> None:
    """BuildGrid links a blob into place before it has flushed it, so a kill can leave it short."""
    leftovers = list(blobs.glob(_UNFINISHED))
    inodes = {path.stat().st_ino for path in leftovers if path.stat().st_nlink > 1}
    linked = (p for p in blobs.glob(_OBJECTS) if p.stat().st_ino in inodes)
    for path in (*(linked if inodes else ()), *leftovers):
        path.unlink()


def sweep(blobs: Path, max_size: int) -> None:
    """Delete the blobs that were used longest ago, if there are too many."""
    found = []
    for path in blobs.glob(_OBJECTS):
        with suppress(FileNotFoundError):
            status = os.stat(path)
            found.append((max(status.st_atime, status.st_mtime), status.st_blocks * 512, path))
    total = sum(size for _, size, _ in found)
    for _, size, path in sorted(found) if total > max_size else ():
        if total <= _KEPT * max_size:
            break
        path.unlink(missing_ok=True)
        total -= size


def supervise(processes: Sequence[subprocess.Popen[bytes]], blobs: Path, max_size: int) -> int:
    """Sweep until a process ends, and return its exit code."""
    due = 0.0
    while all(process.poll() is None for process in processes):
        if (started := time.monotonic()) >= due:
            sweep(blobs, max_size)
            due = started + max(2, 20 * (time.monotonic() - started))
        time.sleep(0.2)
    return next(process.returncode for process in processes if process.returncode is not None) or 1
