"""The file that each `./pants test` leaves in `dist/results`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from gusset import codec

FORMAT = 1
KIND = "gusset-results"
DIRECTORY = "results"

PASSED = "passed"
FAILED = "failed"
NOT_RUN = "not run"
NO_RESULT = "no result"  # It was to run, and its run or lane ended without a word of it.
OUTCOMES = (FAILED, NO_RESULT, NOT_RUN, PASSED)  # From worst to best.

_LONGEST_DETAIL = 20_000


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
class Record:
    target: str
    stack: str
    kind: str  # "cpu", "gpu" or "tpu"
    devices: float = 0  # On all nodes together.
    outcome: str = NO_RESULT
    hardware: str = ""  # The model of the devices that it ran on.
    cache: str = ""  # "local" or "remote" if an earlier run's result was used.
    seconds: float = 0  # Of the test itself, whenever it ran.
    flaky: bool = False
    detail: str = ""  # The output of a failure, or why it was not run.
    series: tuple[Series, ...] = ()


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
    kind: str = KIND
    format: int = FORMAT

    @property
    def origin(self) -> str:
        """A later run with the same origin supersedes this one's results."""
        return f"lane {self.lane}" if self.lane else self.host


def decode(document: Any) -> Run:
    """Raises ValueError."""
    run = codec.decode(Run, document)
    if not 0 <= run.finished < 2**35:
        raise ValueError(f"{run.finished} is no time")
    for test in run.tests:
        if test.outcome not in OUTCOMES or not math.isfinite(test.seconds + test.devices):
            raise ValueError(f"{test.target} has no known outcome or time")
    return run


def shortened(output: str) -> str:
    """The start and the end, which is where pytest and a crash say most."""
    if len(output) <= _LONGEST_DETAIL:
        return output
    head = _LONGEST_DETAIL // 4
    cut = len(output) - _LONGEST_DETAIL
    return f"{output[:head]}\n[{cut} characters left out]\n{output[head + cut :]}"
