"""The result of the process that runs a test or a workload. Paths are from the build root."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Optional

from gusset.model.codec import Pairs


@dataclass(frozen=True)
class Lookups:
    """What a test, or any Python that it started, looked for."""

    modules: tuple[str, ...] = ()  # And did not find.
    distributions: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()  # Of entry points.
    # The installed packages whose content it listed, as dotted names. "" is all that is installed.
    installed: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()  # The directories whose modules it listed.
    globs: tuple[str, ...] = ()
    # Only in a sandbox:
    programs: tuple[str, ...] = ()  # That it did not find.
    hosts: tuple[str, ...] = ()  # Other than this one.
    libraries: tuple[str, ...] = ()  # That `ctypes.util.find_library` did not find.


@dataclass(frozen=True)
class Series:
    """One metric of a workload."""

    name: str
    unit: str
    warmup: int
    steps: tuple[int, ...]
    values: tuple[float, ...]
    baseline: tuple[float, ...]  # At each step after the warm-up, if there is one.


@dataclass(frozen=True)
class Cases:
    """What became of the cases of one process. A crash or a timeout has none."""

    passed: int = 0
    failed: tuple[str, ...] = ()
    first_failure: str = ""  # The end of its text.


@dataclass(frozen=True)
class Findings:
    status: int  # The verdict, as an exit code. The process's own says only whether to cache it.
    not_run: Pairs = ()  # Files of which no case ran, and why.
    missing_modules: Pairs = ()  # That made a case fail, each with the FILE:LINE of its import.
    missing_files: tuple[str, ...] = ()  # That made a case fail.
    lookups: Lookups = Lookups()
    changed: Optional[str] = None  # A file of the environment that changed during the run.
    cases: Cases = Cases()
    seconds: float = 0  # Without making the environment and waiting for devices.
    attempts: int = 1
    series: tuple[Series, ...] = ()

    def rewritten(self, change: Callable[[str], str]) -> Findings:
        """Pass all that a test could have chosen through `change`."""
        lookups = {name: tuple(map(change, each)) for name, each in vars(self.lookups).items()}
        return replace(
            self,
            not_run=tuple((file, change(reason)) for file, reason in self.not_run),
            missing_modules=tuple((change(a), change(b)) for a, b in self.missing_modules),
            missing_files=tuple(map(change, self.missing_files)),
            lookups=Lookups(**lookups),
            changed=self.changed and change(self.changed),
        )
