"""One verdict for each test and hardware, from any number of runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from gusset.reports.inputs import Image, Inputs
from gusset.reports.lanes import Lane
from gusset.reports.runs import FAILED, NO_RESULT, NOT_RUN, OUTCOMES, PASSED, Record, Run

INCOMPLETE = "incomplete"


@dataclass(frozen=True)
class Tally:
    tests: tuple[Record, ...]

    def count(self, outcome: str) -> int:
        return sum(test.outcome == outcome for test in self.tests)

    @property
    def state(self) -> str:
        """Passed only if there are tests and every one of them did."""
        if self.count(FAILED):
            return FAILED
        return PASSED if self.tests and self.count(PASSED) == len(self.tests) else INCOMPLETE

    @property
    def text(self) -> str:
        counts = [f"{n} {outcome}" for outcome in OUTCOMES if (n := self.count(outcome))]
        return ", ".join(counts) or "no tests"


@dataclass(frozen=True)
class Report:
    tests: tuple[Record, ...]
    images: tuple[Image, ...]
    runs: tuple[Run, ...]
    errors: tuple[str, ...]  # Runs that failed although no test of theirs did.
    gaps: tuple[str, ...]  # Lanes and files whose results are missing.
    notes: tuple[str, ...]
    nothing_to_run: bool  # The matrix had no lane.

    @property
    def tally(self) -> Tally:
        return Tally(self.tests)

    @property
    def state(self) -> str:
        return FAILED if self.errors else self.state_of(self.tally)

    def state_of(self, tally: Tally) -> str:
        """What is missing could belong to any part, so it keeps each from being green."""
        return INCOMPLETE if (self.gaps or self.errors) and tally.state == PASSED else tally.state

    @property
    def headline(self) -> str:
        extras = ["a run failed"] * bool(self.errors) + ["results missing"] * bool(self.gaps)
        return ", ".join([self.tally.text, *extras])

    @property
    def stacks(self) -> list[str]:
        return sorted({test.stack for test in self.tests})

    @property
    def hardware(self) -> list[str]:
        return [name for _, name in sorted({(t.kind, hardware_of(t)) for t in self.tests})]

    def select(self, *, stack: str | None = None, hardware: str | None = None) -> Tally:
        return Tally(
            tuple(
                test
                for test in self.tests
                if stack in (None, test.stack) and hardware in (None, hardware_of(test))
            )
        )

    def with_outcome(self, *outcomes: str) -> list[Record]:
        return [test for test in self.tests if test.outcome in outcomes]

    @property
    def cache_hits(self) -> Counter[str]:
        return Counter(test.cache for test in self.tests if test.cache)

    @property
    def device_seconds_saved(self) -> float:
        """What the cached GPU and TPU tests took when they ran, times their devices."""
        return sum(t.seconds * t.devices for t in self.tests if t.cache and t.kind != "cpu")

    @property
    def commits(self) -> list[str]:
        return sorted({run.commit for run in self.runs if run.commit})


def hardware_of(test: Record) -> str:
    return "CPU" if test.kind == "cpu" else test.hardware or test.kind.upper()


def merge(inputs: Inputs, lanes: Sequence[Lane] | None = None) -> Report:
    gaps, notes = list(inputs.problems), list(inputs.notes)
    found = _latest(inputs.runs)
    for lane in lanes or ():
        reported = {test.target for run, test in found if run.lane == lane.name}
        if not any(run.lane == lane.name for run in inputs.runs):
            gaps.append(f"The lane {lane.name} never reported.")
        detail, silent = (
            f"The lane {lane.name} did not report it.",
            Run("", 0, "", "", "", True, ()),
        )
        found += [
            (silent, Record(target, stack, lane.hardware, detail=detail))
            for target, stack in zip(lane.targets, lane.stacks)
            if target not in reported
        ]
    tests = _worst(found)

    last_runs = {run.origin: run for run in inputs.runs}.values()
    errors = [
        f"The last run of {run.origin} failed, though no test did. Its log says why."
        for run in last_runs
        if not run.succeeded and not any(test.outcome == FAILED for test in run.tests)
    ]
    if left_out := {t for run in last_runs for t in run.left_out} - {t.target for t in tests}:
        notes.append(f"Left out as nightly, and not counted: {len(left_out)}.")
    if len(commits := {run.commit[:12] for run, _ in found if run.commit}) > 1:
        gaps.append(
            f"These results are from several commits: {', '.join(sorted(commits))}. Run all the "
            "tests again, or delete the older results."
        )
    return Report(
        tests,
        tuple(inputs.images),
        tuple(inputs.runs),
        tuple(errors),
        tuple(gaps),
        tuple(notes),
        nothing_to_run=lanes is not None and not lanes,
    )


def _latest(runs: Iterable[Run]) -> list[tuple[Run, Record]]:
    """The newest result of each test on each hardware, from each lane or machine."""
    latest: dict[tuple[str, str], dict[str, tuple[Run, Record]]] = {}
    for run in runs:
        for test in run.tests:
            results = latest.setdefault((run.origin, test.target), {})
            for hardware, (earlier, old) in list(results.items()):
                if earlier.commit != run.commit or old.outcome == NO_RESULT or not old.hardware:
                    del results[hardware]
                if (run.lane, old.outcome, test.outcome) == (earlier.lane, FAILED, PASSED):
                    # On a developer's machine the same commit may have been edited in between.
                    retried = bool(run.lane and run.commit) and earlier.commit == run.commit
                    test = replace(test, flaky=test.flaky or retried)
            results[hardware_of(test)] = (run, test)
    return [result for results in latest.values() for result in results.values()]


def _worst(found: list[tuple[Run, Record]]) -> tuple[Record, ...]:
    """Where machines disagree the worst stands, but "not run" yields to one that did run it."""
    ran = {(run.commit, test.target) for run, test in found if test.outcome in (PASSED, FAILED)}
    cells: dict[tuple[str, str], Record] = {}
    for run, test in sorted(found, key=lambda pair: OUTCOMES.index(pair[1].outcome)):
        if test.outcome != NOT_RUN or (run.commit, test.target) not in ran:
            cells.setdefault((test.target, hardware_of(test)), test)
    return tuple(test for _, test in sorted(cells.items()))
