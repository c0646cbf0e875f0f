"""What must be undone after a run, however that ends."""

from __future__ import annotations

import json
import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gusset.store.progress import Progress
from gusset.testing import reaper_main

_DISMISSED = "dismissed"
# A shell waits for the steps, so that Python starts only if there is something for it to do. It is
# no child of this process, as a runner kills all of those.
_WATCH = f"""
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
    """Tell it of each thing before making that. It works through them last first."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process
        self._steps: list[dict[str, Any]] = []

    def kill_processes_with(self, variable: str, value: str) -> None:
        self._add(marker=f"{variable}={value}")

    def delete(self, directory: Path) -> None:
        self._add(directory=str(directory))

    def run(self, command: Sequence[str], environ: Mapping[str, str]) -> None:
        self._add(command=command, environ=dict(environ), attempts=3)

    def remove_containers(
        self, runtime: str, names: Sequence[str], environ: Mapping[str, str]
    ) -> None:
        """Both steps fail for a container that is gone, so that is not reported."""
        for verb in (["rm", "--force"], ["kill"]):
            for name in names:
                self._add(command=[runtime, *verb, name], environ=dict(environ), attempts=1)

    def finish(self) -> list[dict[str, Any]]:
        """Have it all done now. Returns the commands that failed."""
        last = ""
        if all("marker" in step for step in self._steps):
            for step in self._steps:
                reaper_main.kill_marked(step["marker"])
            last = f"{_DISMISSED}\n"
        return list(json.loads(self._process.communicate(last)[0] or "[]"))

    def _add(self, **step: object) -> None:
        self._steps.append(step)
        print(json.dumps(step), file=self._process.stdin, flush=True)


@contextmanager
def reaping(progress: Progress) -> Iterator[Reaper]:
    # As text, and from another directory, because the sandbox may be gone before it has finished.
    source = Path(reaper_main.__file__).read_text()
    process = subprocess.Popen(
        ["/bin/sh", "-c", _WATCH, "reaper", sys.executable, "-IS", "-c", source],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        cwd="/",
        start_new_session=True,
        close_fds=False,  # It shares this process's lease, which so lasts until all is cleaned up.
    )
    process.wait()
    reaper = Reaper(process)
    try:
        yield reaper
    finally:
        for failure in reaper.finish():
            problem = failure["problem"].splitlines()[-1]
            progress.warn(f"Could not clean up ({problem}). Run: {shlex.join(failure['command'])}")
