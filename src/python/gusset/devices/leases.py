"""Leases that hold across all the runs and users of a machine.

Each process that has or wants devices keeps a ticket in one shared directory, and a lock on it. A
ticket without its lock is void, so the kernel ends the lease of a process that is killed. Whoever
changes the queue schedules it for everybody; those who wait only watch their own ticket.
"""

from __future__ import annotations

import fcntl
import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gusset.devices.scheduling import Ticket, schedule
from gusset.errors import GussetError
from gusset.files import named_like
from gusset.model import codec

# Not under TMPDIR, which differs between users. `v1` is the version of the tickets' format.
DIRECTORY = "/tmp/gusset-leases"
_SUFFIX = ".v1"
_POLL_SECONDS = 0.05
_SECONDS_BETWEEN_SEARCHES_FOR_THE_DEAD = 0.5
_MAX_TICKET_BYTES = 1 << 16


@contextmanager
def lease(
    directory: Path, wanted: Ticket, waiting: Callable[[], None]
) -> Iterator[tuple[str, ...]]:
    """Yield the ids of the devices. `waiting` is called often until then, and may raise."""
    with _locked(directory):
        path = directory / f"{time.time_ns():020}-{uuid.uuid4().hex}{_SUFFIX}"
        descriptor = os.open(path, os.O_CREAT | os.O_EXCL | os.O_RDWR)
        os.fchmod(descriptor, 0o666)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        os.set_inheritable(descriptor, True)  # For the reaper, and for pytest under `--debug`.
        _write(descriptor, wanted)
        _advance(directory)
    try:
        while not ((ticket := _read(descriptor)) and ticket.granted):
            waiting()
            time.sleep(_POLL_SECONDS)
            if not os.fstat(descriptor).st_nlink:
                raise GussetError(f"{path} was deleted while it waited its turn. Try again.")
            if (
                abs(time.time() - directory.stat().st_mtime)
                > _SECONDS_BETWEEN_SEARCHES_FOR_THE_DEAD
            ):
                with _locked(directory):
                    _advance(directory)
        yield ticket.granted
    finally:
        os.close(descriptor)
        with _locked(directory):
            _advance(directory)


@contextmanager
def _locked(directory: Path) -> Iterator[None]:
    with suppress(FileExistsError):
        directory.mkdir(parents=True)
        directory.chmod(0o777)  # Not sticky: anybody may delete a void ticket.
    if not os.access(directory, os.W_OK):
        time.sleep(0.1)  # Another user may be between those two steps.
    if not (directory.is_dir() and os.access(directory, os.W_OK)):
        raise GussetError(
            f"Cannot lease devices, because {directory} is not a directory that you can write to. "
            f"Have its owner run chmod 777 on it, or set GUSSET_LEASES to one that all users share."
        )
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _advance(directory: Path) -> None:
    os.utime(directory)
    queue: dict[int, Ticket] = {}
    with ExitStack() as opened:
        for path in sorted(named_like(directory, rf"\d+-[0-9a-f]{{32}}\{_SUFFIX}")):
            with suppress(OSError):  # Anybody can put anything here.
                descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)
                opened.callback(os.close, descriptor)
                if _is_void(descriptor):
                    path.unlink()
                elif ticket := _read(descriptor):
                    queue[descriptor] = ticket
        for (descriptor, old), new in zip(queue.items(), schedule(list(queue.values()))):
            if new != old:
                _write(descriptor, new)


def _is_void(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _write(descriptor: int, ticket: Ticket) -> None:
    os.pwrite(descriptor, codec.dumps(ticket).encode(), 0)  # A ticket only ever grows.


def _read(descriptor: int) -> Ticket | None:
    try:
        return codec.loads(Ticket, os.pread(descriptor, _MAX_TICKET_BYTES, 0))
    except ValueError:  # It is being written.
        return None
