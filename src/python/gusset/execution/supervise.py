"""Running a command against a deadline, and leaving none of its processes behind.

The command stays in this process's group, because that is what Pants kills on Ctrl-C. A
cluster's node runs this module too, with Python 3.9 or later and no library.
"""

from __future__ import annotations

import contextlib
import ctypes
import math
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence

_prctl = ctypes.CDLL(None).prctl
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 2
# Sent when the time runs out, before SIGTERM. Programs use the named signals for their own ends.
TIMEOUT_SIGNAL = signal.SIGRTMIN + 7


def run(
    command: Sequence[str],
    environ: Mapping[str, str],
    timeout: float | None,
    *,
    adopt: bool = True,
    depth: int = 0,
    should_stop: Callable[[], bool] = lambda: False,
) -> int | None:
    """Return the exit code, as a shell gives it, or None if it was stopped.

    The process that is told when the time has run out is `depth` generations below the command.
    """
    adopt_orphans(adopt)
    child = subprocess.Popen(
        command, env=environ, stdin=subprocess.DEVNULL, preexec_fn=die_with_parent
    )
    exited = threading.Event()
    threading.Thread(target=_reap, args=(child, exited), daemon=True).start()
    parent, deadline = os.getppid(), time.monotonic() + (timeout or math.inf)
    signals = [(TIMEOUT_SIGNAL, 0.5), (signal.SIGTERM, _GRACE_SECONDS)]
    # If Pants itself is killed, nobody wants the result, and the devices should be free.
    while not exited.is_set() and time.monotonic() < deadline and os.getppid() == parent:
        if not exited.wait(0.1) and should_stop():
            signals = signals[1:]
            break
    in_time = exited.is_set()
    if not in_time:
        pid = child.pid
        for _ in range(depth):
            pid = next(iter(_living_children(pid)), pid)
        for number, seconds in signals:
            if not exited.is_set():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
                exited.wait(seconds)
    kill_descendants()
    if not in_time:
        return None
    return child.returncode if child.returncode >= 0 else 128 - child.returncode


def adopt_orphans(adopt: bool) -> None:
    """Have orphans come to this process and not to init, so that even daemons are found."""
    _prctl(_PR_SET_CHILD_SUBREAPER, int(adopt), 0, 0, 0)


def die_with_parent() -> None:
    """Have the kernel kill this process when its parent ends, which may have held its lease."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def _reap(child: subprocess.Popen[bytes], exited: threading.Event) -> None:
    """Collect adopted orphans as init would, or a test that waits for one to end waits forever."""
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, status = os.wait()
            if pid == child.pid:
                child.returncode = os.waitstatus_to_exitcode(status)
                exited.set()


def kill_descendants() -> None:
    # Killing a child hands its own children to this process, so repeat until there are none.
    while children := _living_children(os.getpid()):
        for pid in children:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)


def _living_children(of: int) -> list[int]:
    """List a process's children, the oldest first."""
    children = []
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb", 0) as file:
            fields = file.read().rpartition(b")")[2].split()
            if int(fields[1]) == of and fields[0] != b"Z":
                children.append((int(fields[19]), int(pid)))
    return [pid for _, pid in sorted(children)]
