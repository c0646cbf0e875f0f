"""The file that each `./pants test` leaves in `dist/results`."""

import math
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Optional

from gusset.model import codec
from gusset.model.codec import Pairs, StrEnum
from gusset.model.execution.findings import Series
from gusset.model.execution.junit import Cases

# 1 lacked the fields of a record from `altered` on, and 2 those from `inputs` on and `coverage`.
FORMAT = 3
KIND = "gusset-results"
DIRECTORY = "results"

_LONGEST_DETAIL = 20_000


class Outcome(StrEnum):
    """What became of a test, from worst to best."""

    FAILED = "failed"
    NO_RESULT = "no result"  # It was to run, and its run or lane ended without a word of it.
    NOT_RUN = "not run"
    PASSED = "passed"
    NO_CASES = "no cases"  # None of its file's were meant for it. Reports leave it out.

    @property
    def is_a_verdict(self) -> bool:
        return self in (Outcome.PASSED, Outcome.FAILED)


@dataclass(frozen=True)
class Record:
    target: str
    stack: str
    kind: str  # Of its devices.
    devices: float = 0  # On all nodes together.
    outcome: Outcome = Outcome.NO_RESULT
    hardware: str = ""  # The model of the devices that it ran on.
    cache: str = ""  # "local" or "remote" if an earlier run's result was used.
    seconds: float = 0  # Of the test itself, whenever it ran.
    flaky: bool = False
    detail: str = ""  # The output of a failure, or why it was not run or has no result.
    series: tuple[Series, ...] = ()
    altered: str = ""  # What made it differ from the test as declared.
    partial: bool = False  # That may have left cases out.
    cases: Optional[Cases] = None  # Those of its whole batch. None if it never started.
    slice: tuple[str, ...] = ()  # The packages that it had, if not all of its stack's.
    sandboxed: bool = False
    # For `tailor` to write down:
    inputs: tuple[str, ...] = ()  # The globs of the files that it needed, beyond those declared.
    lacked: tuple[str, ...] = ()  # The programs and libraries that its sandbox lacked.
    # To find the cases that ran on no machine:
    unrun: Pairs = ()  # Each case that it had and did not run, with the reason.
    ran: str = ""  # The `case_key` of each that it ran, with spaces between.
    split: str = ""  # For a shard: a digest of the names of all the cases that were dealt out.


@dataclass(frozen=True)
class FileCoverage:
    path: str
    total: int  # Its statements and branches.
    missed: str  # Statements as LINE and branches as LINE>LINE, with spaces between.


@dataclass(frozen=True)
class LaneCoverage:
    """What one lane covers of a suite that has a threshold for pytest-cov."""

    suite: str  # What it measures and where, as in "lab in toy". Lanes are matched by it.
    threshold: float
    precision: int  # The decimal places to which the total is rounded before it is judged.
    files: tuple[FileCoverage, ...]
    # The rest of the suite: for each file's cases, the tests of which any one has them.
    elsewhere: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Run:
    id: str
    finished: float  # In seconds since 1970.
    host: str
    lane: str
    commit: str
    succeeded: bool
    tests: tuple[Record, ...]
    left_out: tuple[str, ...] = ()  # Selected, but tagged `nightly`.
    coverage: tuple[LaneCoverage, ...] = ()
    kind: str = KIND
    format: int = FORMAT

    @property
    def origin(self) -> str:
        """Where it ran. A later run with the same origin supersedes this one's results."""
        return f"lane {self.lane}" if self.lane else self.host


def case_key(case: str) -> str:
    """Stand for a case's name among those of its file. A suite may have 100,000 long ones."""
    return f"{zlib.crc32(case.encode(errors='replace')):x}"


def unsharded(target: str) -> str:
    return re.sub(r"(?<=[@,])shard=\d+,", "", target)


def unequal_shards(splits: Iterable[tuple[str, str]]) -> list[str]:
    """Complain of each test whose shards found different cases. Takes targets and `split`s."""
    found: dict[str, set[str]] = {}
    for target, split in splits:
        if split:
            found.setdefault(unsharded(target), set()).add(split)
    return [
        f"The shards of {test} collected different cases, so some may not have run. Give its cases "
        "`ids` that are the same in every process, or remove `shards`."
        for test, own in sorted(found.items())
        if len(own) > 1
    ]


def decode(document: Any) -> Run:
    """Read a parsed results file of any format up to FORMAT. Raises ValueError."""
    run = codec.decode(Run, document)
    if not 0 <= run.finished < 2**35:
        raise ValueError(f"{run.finished} is no time")
    for test in run.tests:
        if not math.isfinite(test.seconds + test.devices):
            raise ValueError(f"{test.target} has no known time")
    return run


def shortened(output: str) -> str:
    """Keep the start and the end of a long output, which is where pytest and a crash say most."""
    if len(output) <= _LONGEST_DETAIL:
        return output
    head = _LONGEST_DETAIL // 4
    cut = len(output) - _LONGEST_DETAIL
    return f"{output[:head]}\n[{cut} characters left out]\n{output[head + cut :]}"
