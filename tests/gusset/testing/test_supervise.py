import subprocess
import sys
from pathlib import Path

import pytest

from gusset.execution import supervise

DAEMON = "setsid sleep 600 >/dev/null 2>&1 & echo $!"


def supervised(script, timeout):
    """In a process of its own, because supervising adopts and kills all of a process's children."""
    code = (
        f"import {supervise.__name__} as s; print(s.run(['sh', '-c', {script!r}], {{}}, {timeout}))"
    )
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True
    ).stdout.split()


@pytest.mark.parametrize(
    ("rest", "timeout", "status"),
    [("exit 3", None, "3"), ("kill -9 $$", 60, "137"), ("trap '' TERM; sleep 600", 0.5, "None")],
)
def test_the_status_is_reported_and_not_even_a_daemon_survives(rest, timeout, status):
    pid, reported = supervised(f"{DAEMON}; {rest}", timeout)
    assert reported == status
    state = Path("/proc", pid, "stat")
    assert not state.exists() or state.read_text().split()[2] == "Z"
