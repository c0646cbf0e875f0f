"""Cleans up once its standard input ends. Usage: python -c THIS_TEXT

Pants turns Ctrl-C into SIGKILL, so the process that started a run cannot be relied on to end it.
This one is in another session, and reads what to do as lines of JSON.
"""

from __future__ import annotations

import contextlib
import glob
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from typing import Any


def kill_marked(marker: str) -> None:
    """Kill the processes that inherited a variable, wherever they went in the process tree."""
    for _ in range(100):
        found = False
        for path in glob.glob("/proc/[0-9]*/environ"):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                if marker.encode() in file.read().split(b"\0"):
                    os.kill(int(path.split("/")[2]), signal.SIGKILL)
                    found = True
        if not found:
            return
        time.sleep(0.02)


def run(step: dict[str, Any]) -> str:
    """Return why it failed, if it did."""
    problem = ""
    for attempt in range(step["attempts"]):
        time.sleep(attempt)
        try:
            done = subprocess.run(
                step["command"], env=step["environ"], capture_output=True, timeout=30
            )
            problem = done.stderr.decode(errors="replace").strip() if done.returncode else ""
        except (OSError, subprocess.TimeoutExpired) as error:
            problem = str(error)
        if not problem:
            break
    return problem


def main() -> None:
    failures = []
    for step in reversed([json.loads(line) for line in sys.stdin if line.endswith("\n")]):
        if "marker" in step:
            kill_marked(step["marker"])
        elif "directory" in step:
            shutil.rmtree(step["directory"], ignore_errors=True)
        elif (problem := run(step)) and step["attempts"] > 1:
            failures.append({"command": step["command"], "problem": problem})
    with contextlib.suppress(OSError):
        print(json.dumps(failures), flush=True)


if __name__ == "__main__":
    main()
