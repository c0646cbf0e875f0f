"""A process that cleans up after this one, however this one ends.

Pants turns Ctrl-C into SIGKILL, so a process cannot be relied on to undo what it started. It sends
each step of the clean-up to the reaper as a line of JSON, and the reaper carries them out when that
pipe closes. The reaper runs the text of this module, which may thus import nothing of Gusset.
"""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

_DISMISSED = "dismissed"
_PID_FILES = (
    ".pids/*/pantsd/pid",
    ".pants.d/pids/*/pantsd/pid",
)  # Of Pants 2.17, and of later ones.
# A shell waits for the steps, so that Python starts only if there is something for it to do. It
# runs in the background, because a test's runner kills all of its own children.
_WAIT_FOR_STEPS = f"""
trap '' HUP INT TERM
exec 3<&0
{{
  steps=
  while IFS= read -r step; do
    [ "$step" != {_DISMISSED} ] || exit 0
    steps="$steps$step
"
  done
  printf %s "$steps" | "$@"
}} <&3 &
"""


class Reaper:
    """Tell the reaper of each thing before making it. It carries out the steps in reverse order.

    A step that is repeated for the same thing replaces the earlier one.
    """

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process
        self._steps: list[tuple[Callable[..., object], Sequence[object]]] = []
        self.process_group = process.pid

    def kill_processes_with(self, variable: str, value: str) -> None:
        self._add(_kill_processes_with, f"{variable}={value}")

    def delete(self, directory: Path) -> None:
        self._add(_delete, str(directory))

    def run(self, command: Sequence[str], environ: Mapping[str, str]) -> None:
        self._add(_run, command, dict(environ))

    def remove_containers(
        self, runtime: str, names: Sequence[str], environ: Mapping[str, str]
    ) -> None:
        """Kill and remove containers at the end. Failures are ignored, since they may be gone."""
        for verb in (["rm", "--force"], ["kill"]):
            for name in names:
                self._add(_try_once, [runtime, *verb, name], dict(environ))

    def stop_pants(self, build_root: Path, grace_seconds: float) -> None:
        """End the clients in `process_group`, wait, and kill the daemon of that build root."""
        self._add(_stop_pants, str(build_root), grace_seconds)

    def finish(self) -> list[str]:
        """Clean up now, and return a warning for each command that failed."""
        last_line = ""
        if all(action in (_kill_processes_with, _delete) for action, _ in self._steps):
            for action, arguments in reversed(self._steps):  # This is quicker than starting Python.
                action(*arguments)
            last_line = f"{_DISMISSED}\n"
        return list(json.loads(self._process.communicate(last_line)[0] or "[]"))

    def _add(self, action: Callable[..., object], *arguments: object) -> None:
        self._steps.append((action, arguments))
        print(json.dumps([action.__name__, *arguments]), file=self._process.stdin, flush=True)


@contextmanager
def reaping(warn: Callable[[str], object], *, own_session: bool = True) -> Iterator[Reaper]:
    """Start a reaper. Children can join its process group only if it has no session of its own."""
    # It gets its code as text and starts in /, because the sandbox may go before it has finished.
    python = [sys.executable, "-IS", "-X", "utf8", "-c", Path(__file__).read_text()]
    process = subprocess.Popen(
        ["/bin/sh", "-c", _WAIT_FOR_STEPS, "reaper", *python],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        cwd="/",
        start_new_session=own_session,
        process_group=None if own_session else 0,
        close_fds=False,  # It shares this process's lease, which so lasts until all is cleaned up.
    )
    process.wait()
    reaper = Reaper(process)
    try:
        yield reaper
    finally:
        for warning in reaper.finish():
            warn(warning)


def _kill_processes_with(variable: str) -> None:
    """Kill the processes that inherited NAME=VALUE, wherever they went in the process tree."""
    for _ in range(100):
        found = False
        for pid in filter(str.isdecimal, os.listdir("/proc")):
            with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
                if variable.encode() in file.read().split(b"\0"):
                    os.kill(int(pid), signal.SIGKILL)
                    found = True
        if not found:
            return
        time.sleep(0.02)


def _stop_pants(build_root: str, grace_seconds: float) -> None:
    os.killpg(0, signal.SIGTERM)  # The reaper itself ignores it.
    time.sleep(grace_seconds)
    for file in (f for each in _PID_FILES for f in Path(build_root).glob(each)):
        with suppress(OSError, ValueError):
            daemon = int(file.read_text())
            if Path(f"/proc/{daemon}/cwd").samefile(build_root):
                os.kill(daemon, signal.SIGKILL)


def _delete(directory: str) -> None:
    for delay in (0, 1, 1):  # A dying process may yet write a file.
        time.sleep(delay)
        shutil.rmtree(directory, ignore_errors=True)
        if not os.path.exists(directory):
            return


def _run(command: list[str], environ: dict[str, str]) -> str | None:
    """Try a command three times, and return a warning if it never succeeds."""
    for delay in (0, 1, 2):
        time.sleep(delay)
        try:
            done = subprocess.run(command, env=environ, capture_output=True, timeout=30)
            problem = done.stderr.decode(errors="replace").strip() if done.returncode else ""
        except (OSError, subprocess.TimeoutExpired) as error:
            problem = str(error)
        if not problem:
            return None
    return f"Could not clean up ({problem.splitlines()[-1]}). Run: {shlex.join(command)}"


def _try_once(command: list[str], environ: dict[str, str]) -> None:
    with suppress(OSError, subprocess.TimeoutExpired):
        subprocess.run(command, env=environ, capture_output=True, timeout=30)


def _main() -> None:
    lines = (json.loads(line) for line in sys.stdin if line.endswith("\n"))
    steps = {(action, str(arguments[0])): arguments for action, *arguments in lines}
    warnings = [globals()[action](*steps[action, subject]) for action, subject in reversed(steps)]
    with suppress(OSError):
        print(json.dumps(list(filter(None, warnings))), flush=True)


if __name__ == "__main__":
    _main()
