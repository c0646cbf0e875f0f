"""A scratch copy of the working tree, with its own Pants daemon, in which locks are tried.

Cache keys hold no paths, so it shares every cached result and build with the real checkout.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from gusset import codec
from gusset.errors import GussetError
from gusset.stacks.builds.spec import LOCAL_SOURCES
from gusset.stacks.lock_directories import Files, replace_directories
from gusset.store.files import remove, sha256_of
from gusset.store.layout import Store
from gusset.store.machine import network_variables
from gusset.store.urls import redact
from gusset.upgrades import reaper, results
from gusset.upgrades.repository import Repository
from gusset.upgrades.results import Result
from gusset.upgrades.survey import Suite, Survey

_SLOW_START_SECONDS = 180


@dataclass(frozen=True)
class Workspace:
    origin: Path
    root: Path
    digest: str  # Of the files as they were copied.
    group: int  # The process group that is ended with the workspace.
    flags: tuple[str, ...]

    @property
    def log(self) -> Path:
        """The output of the run of Pants that is under way."""
        return self.root.parent / "pants.log"

    def _pants(self, *arguments: str) -> tuple[int, str]:
        with self.log.open("wb") as log:
            status = subprocess.call(
                [self.root / "pants", "--no-colors", "--no-dynamic-ui", *arguments],
                cwd=self.root,
                env={**os.environ, **dict(network_variables(os.environ)), "PWD": str(self.root)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=self.group,
            )
        return status, redact(self.log.read_text(encoding="utf-8", errors="replace"))

    def survey(self, specs: Sequence[str]) -> Survey:
        file = self.root.parent / "survey.json"
        status, output = self._pants("gusset-survey", f"--output={file}", *specs)
        if status and "while waiting for pantsd to start" in output:
            # Pants's client waits one minute, which a busy machine can need for a first start.
            deadline = time.monotonic() + _SLOW_START_SECONDS
            while not any(self.root.glob(".pids/*/pantsd/socket")) and time.monotonic() < deadline:
                time.sleep(1)
            status, output = self._pants("gusset-survey", f"--output={file}", *specs)
        if status:
            raise GussetError(f"Pants could not read the targets:\n{results.complaint(output)}")
        survey = codec.loads(Survey, file.read_bytes())
        file.unlink()
        # The relative path of a git source starts from the real checkout.
        return replace(survey, machine=replace(survey.machine, build_root=str(self.origin)))

    def test(
        self, locks: Mapping[str, Files], suites: Sequence[Suite], force: bool
    ) -> dict[Suite, Result]:
        """Run tests with these locks, which are by directory."""
        replace_directories(self.root, locks)
        reports, specs = self.root / "dist/trial", self.root.parent / "specs"
        remove(reports)
        specs.write_text("".join(f"{each}\n" for suite in suites for each in suite.addresses))
        status, output = self._pants(
            f"--spec-files={specs}",
            "--gusset-missing-hardware=skip",
            *self.flags,
            *("test", "--report", "--report-dir=dist/trial", "--output=failed"),
            *(["--force"] if force else []),
        )
        if status and suites[1:] and not any(reports.glob("*.xml")):
            # One failed build ends the whole run, and says nothing of the tests that do without it.
            half = len(suites) // 2
            return self.test(locks, suites[:half], force) | self.test(locks, suites[half:], force)
        return results.read(suites, reports, status, output)


@contextmanager
def workspace(repository: Repository, store: Store, flags: Sequence[str]) -> Iterator[Workspace]:
    """Inside it, the working directory is one that locking may use as its sandbox."""
    start = Path.cwd()
    with store.scratch() as scratch:
        cleaner = subprocess.Popen(
            [sys.executable, "-IB", reaper.__file__, scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        farewell = b""
        try:
            root = scratch.resolve() / "checkout"
            digest = _copy(repository, root)
            (scratch / LOCAL_SOURCES).symlink_to(root)
            os.chdir(scratch)
            yield Workspace(repository.root, root, digest, cleaner.pid, tuple(flags))
            farewell = b"finished"
        except GussetError:
            farewell = b"finished"
            raise
        finally:
            os.chdir(start)
            cleaner.communicate(farewell)


def _copy(repository: Repository, root: Path) -> str:
    contents = {}
    for name in repository.files():
        source, target = repository.root / name, root / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink():
            leaves = not source.resolve().is_relative_to(repository.root)
            contents[name] = str(source.resolve() if leaves else source.readlink())
            target.symlink_to(contents[name])
        elif source.is_file():
            shutil.copy(source, target)
            contents[name] = sha256_of(target)
    return codec.digest(contents)
