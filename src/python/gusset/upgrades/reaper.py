"""Clears a scratch checkout away once the command that made it has ended, however it ended.

Run as: reaper.py DIRECTORY, leading a process group of its own, which the Pants clients join.
Its standard input is a pipe that only that command holds open.
"""

from __future__ import annotations

import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

# For the daemon to see that its client has gone, and to stop the tests that it started.
_GRACE_SECONDS = 3


def main(directory: Path) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    finished = sys.stdin.read()
    os.killpg(0, signal.SIGTERM)
    if not finished:
        time.sleep(_GRACE_SECONDS)
    for file in directory.glob("*/.pids/*/pantsd/pid"):
        with suppress(OSError, ValueError):
            daemon = int(file.read_text())
            if Path(f"/proc/{daemon}/cwd").resolve().is_relative_to(directory.resolve()):
                os.kill(daemon, signal.SIGKILL)
    for _ in range(3):  # A dying process may yet write a file.
        shutil.rmtree(directory, ignore_errors=True)
        if not directory.exists():
            break
        time.sleep(1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
