"""What must be undone after a run, however that ends."""

from __future__ import annotations

import json
import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from gusset.store.progress import Progress

SCRIPTS = ("gusset.testing.reaper_main",)


class Reaper:
    """Tell it of each thing before making that. It works through them last first."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process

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

    def _add(self, **step: object) -> None:
        print(json.dumps(step), file=self._process.stdin, flush=True)


@contextmanager
def reaping(progress: Progress) -> Iterator[Reaper]:
    # As text, and from another directory, because the sandbox may be gone before it has finished.
    source = Path(__file__).with_name("reaper_main.py").read_text()
    process = subprocess.Popen(
        [sys.executable, "-IS", "-c", source],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        cwd="/",
        start_new_session=True,
        close_fds=False,  # It shares this process's lease, which so lasts until all is cleaned up.
    )
    try:
        yield Reaper(process)
    finally:
        for failure in json.loads(process.communicate()[0] or "[]"):
            problem = failure["problem"].splitlines()[-1]
            progress.warn(f"Could not clean up ({problem}). Run: {shlex.join(failure['command'])}")
