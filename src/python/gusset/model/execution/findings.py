"""The result of the process that runs a test or a workload. Paths are from the build root."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Optional

from gusset.model.codec import Pairs
from gusset.model.execution import junit


@dataclass(frozen=True)
class Lookups:
    """What a test, or any Python that it started, looked for."""

    # In the repository:
    paths: tuple[str, ...] = ()  # That it opened or asked about, or that a failure named.
    directories: tuple[str, ...] = ()  # That had only to exist, as for a new file in one.
    globs: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()  # Where it sought a module, without the suffix.
    collected: tuple[str, ...] = ()  # The directories that pytest listed.
    # In the repository or the stack:
    modules: tuple[str, ...] = ()  # That it did not find.
    # In the stack:
    distributions: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()  # Of entry points.
    installed: tuple[str, ...] = ()  # The packages that it listed. "" is all that is installed.
    # In the system:
    programs: tuple[str, ...] = ()  # That it did not find.
    libraries: tuple[str, ...] = ()  # That `ctypes.util.find_library` did not find.
    hosts: tuple[str, ...] = ()  # Other than this one.
    # Why cases failed or skipped, for hints:
    failures: tuple[str, ...] = ()
    skips: tuple[str, ...] = ()
    failed_imports: tuple[str, ...] = ()  # Each as "MODULE FILE:LINE".


@dataclass(frozen=True)
class CoverageSettings:
    """What pytest-cov was asked for. That is done once, for the whole suite."""

    sources: tuple[str, ...]
    config: str
    reports: Pairs  # Each kind, with its destination or modifier.
    fail_under: float


@dataclass(frozen=True)
class Session:
    """What became of the cases, as `testing/pytest_checks.py` saw it."""

    selected: int = 0
    unfinished: tuple[str, ...] = ()
    failed: bool = False
    interrupted: bool = False
    ran: tuple[str, ...] = ()  # The files of which a case ran.
    skipped: Pairs = ()  # Files and directories, each with its first reason.
    only_looked: bool = False
    fallbacks: tuple[str, ...] = ()  # To the CPU.
    # Cases, as FILE::NAME. A skipped module is one, as FILE.
    ran_cases: tuple[str, ...] = ()
    skipped_cases: Pairs = ()  # Each with its reason.
    deselected: tuple[str, ...] = ()
    other_half: tuple[str, ...] = ()  # Selected, but for the other target of a `device_marker`.
    ignored: tuple[str, ...] = ()  # The files that pytest's own search would have passed over.
    sharded: Pairs = ()  # The files that were split, each with a digest of all its cases' names.
    coverage: Optional[CoverageSettings] = None


@dataclass(frozen=True)
class Attempt:
    """One run of pytest, or of a workload."""

    status: Optional[int]  # Its exit code, or None if it was stopped.
    report: str = ""  # In JUnit's format. Empty unless it left a whole one.
    session: Optional[Session] = None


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
class Findings:
    """The evidence that `model/tests/verdicts.py` judges."""

    attempts: tuple[Attempt, ...]  # All but the last failed, and `retries` allowed another.
    lookups: Lookups = Lookups()
    # It lacked something, and was stopped or failed. It is cached for its lookups alone.
    cut_short: bool = False
    changed: Optional[str] = None  # A file of the environment that changed during the run.
    series: tuple[Series, ...] = ()
    # Among the repository's files:
    written: tuple[str, ...] = ()
    deleted: tuple[str, ...] = ()
    shortfall: Optional[str] = None  # Why it was not run on the node that it got.

    @property
    def session(self) -> Optional[Session]:
        return self.attempts[-1].session if self.attempts else None

    def rewritten(self, change: Callable[[str], str]) -> Findings:
        """Pass all that a test could have chosen through `change`."""
        lookups = {kind: tuple(map(change, notes)) for kind, notes in vars(self.lookups).items()}
        # A path that is masked with asterisks still matches as a glob.
        own = self.lookups
        paths = (*own.paths, *own.directories, *(f"{each}/*" for each in own.collected))
        paths += tuple(stem + end for stem in own.imports for end in (".py", "/__init__.py"))
        masked = (change(path) for path in paths if change(path) != path)
        lookups["globs"] = tuple(each.replace("***", "*") for each in (*lookups["globs"], *masked))
        attempts = []
        for attempt in self.attempts:
            if session := attempt.session:
                session = replace(
                    session,
                    unfinished=tuple(map(change, session.unfinished)),
                    skipped=tuple((file, change(reason)) for file, reason in session.skipped),
                    fallbacks=tuple(map(change, session.fallbacks)),
                    ran_cases=tuple(map(change, session.ran_cases)),
                    skipped_cases=tuple((change(c), change(r)) for c, r in session.skipped_cases),
                    deselected=tuple(map(change, session.deselected)),
                    other_half=tuple(map(change, session.other_half)),
                )
            report = attempt.report and junit.rewritten(attempt.report, change)
            attempts.append(Attempt(attempt.status, report, session))
        return replace(
            self,
            attempts=tuple(attempts),
            lookups=Lookups(**lookups),
            changed=self.changed and change(self.changed),
            written=tuple(map(change, self.written)),
        )
