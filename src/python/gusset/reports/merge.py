"""Merging any number of runs into one result for each test and hardware."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self

from gusset.model.codec import Pairs
from gusset.model.tests.results import Outcome, Record, Run, case_key, unequal_shards, unsharded
from gusset.reports import coverage
from gusset.reports.inputs import ImageSummary, Inputs
from gusset.reports.lanes import Lane
from gusset.vendors.cpu import CPU

_NO_RUN = Run("", 0, "", "", "", True, ())  # It is given the tests that no run reported.


class Status(StrEnum):
    """The verdict on a group of tests."""

    PASSED = "passed"  # There are tests, and every one of them passed.
    FAILED = "failed"
    INCOMPLETE = "incomplete"


@dataclass(frozen=True)
class Tally:
    tests: tuple[Record, ...]

    def count(self, outcome: Outcome) -> int:
        return sum(test.outcome is outcome for test in self.tests)

    @property
    def status(self) -> Status:
        outcomes = {test.outcome for test in self.tests}
        if Outcome.FAILED in outcomes:
            return Status.FAILED
        return Status.PASSED if outcomes == {Outcome.PASSED} else Status.INCOMPLETE

    @property
    def text(self) -> str:
        counts = [f"{n} {outcome}" for outcome in Outcome if (n := self.count(outcome))]
        return ", ".join(counts) or "no tests"

    def on(self, hardware: str) -> Self:
        return type(self)(tuple(test for test in self.tests if hardware_of(test) == hardware))


@dataclass(frozen=True)
class Report:
    tests: tuple[Record, ...]
    images: tuple[ImageSummary, ...]
    runs: tuple[Run, ...]
    errors: tuple[str, ...]  # Why it fails although no test may have.
    gaps: tuple[str, ...]  # Lanes and files whose results are missing.
    notes: tuple[str, ...]
    nothing_to_run: bool  # The matrix had no lane, or none with a case.
    unrun_cases: Pairs = ()  # Those that ran on no machine, each with its reasons.
    lacks_only_coverage: bool = False

    @property
    def tally(self) -> Tally:
        return Tally(self.tests)

    @property
    def status(self) -> Status:
        return Status.FAILED if self.errors else self.status_of(self.tally)

    def status_of(self, tally: Tally) -> Status:
        """Missing results could belong to any group, so they keep every group from passing."""
        if (self.gaps or self.errors) and tally.status is Status.PASSED:
            return Status.INCOMPLETE
        return tally.status

    @property
    def headline(self) -> str:
        failed = ", a run failed" if self.errors else ""
        if self.lacks_only_coverage:
            failed = ", too little coverage"
        return self.tally.text + failed + (", results missing" if self.gaps else "")

    @property
    def title(self) -> str:
        if self.nothing_to_run and not (self.tests or self.gaps or self.errors):
            return "No test needed to run"
        return f"{self.status.capitalize()}: {self.headline}"

    @property
    def hardware(self) -> list[str]:
        return [name for _, name in sorted({(t.kind, hardware_of(t)) for t in self.tests})]

    @property
    def by_stack(self) -> dict[str, Tally]:
        stacks = sorted({test.stack for test in self.tests})
        return {name: Tally(tuple(t for t in self.tests if t.stack == name)) for name in stacks}

    def with_outcome(self, *outcomes: Outcome) -> list[Record]:
        return [test for test in self.tests if test.outcome in outcomes]

    @property
    def cache_hits(self) -> Counter[str]:
        return Counter(test.cache for test in self.tests if test.cache)

    @property
    def cache_hits_text(self) -> str:
        return (
            f"{self.cache_hits.total()} of {len(self.tests)} ({self.cache_hits['remote']} remote)"
        )

    @property
    def sandboxed_text(self) -> str:
        ran = self.with_outcome(Outcome.PASSED, Outcome.FAILED)
        return f"{sum(test.sandboxed for test in ran)} of {len(ran)}"

    @property
    def device_seconds_saved(self) -> float:
        """The time that the cached GPU and TPU tests took when they ran, times their devices."""
        return sum(t.seconds * t.devices for t in self.tests if t.cache and t.kind != CPU.kind)

    @property
    def commits(self) -> list[str]:
        return sorted({run.commit for run in self.runs if run.commit})


def hardware_of(test: Record) -> str:
    return "CPU" if test.kind == CPU.kind else test.hardware or test.kind.upper()


def duration(seconds: float) -> str:
    for unit, length in (("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.1f} s"


def merge(inputs: Inputs, lanes: Sequence[Lane] | None = None) -> Report:
    gaps, notes = list(inputs.problems), list(inputs.notes)
    found, set_aside = _results_that_count(inputs.runs)
    if set_aside:
        notes.append(f"Results of partial or altered runs, which replace no others: {set_aside}.")
    for lane in lanes or ():
        reported = {test.target for run, test in found if run.lane == lane.name}
        if not any(run.lane == lane.name for run in inputs.runs):
            gaps.append(f"The lane {lane.name} never reported.")
        detail = f"The lane {lane.name} did not report it."
        found += [
            (_NO_RUN, Record(target, stack, lane.hardware, detail=detail))
            for target, stack in zip(lane.targets, lane.stacks)
            if target not in reported
        ]
    tests = _worst(found)

    partial_first = sorted(inputs.runs, key=lambda run: not any(t.partial for t in run.tests))
    last_runs = {run.origin: run for run in partial_first}.values()
    errors = [
        f"The last run of {run.origin} failed, though no test did. Its log says why."
        for run in last_runs
        if not run.succeeded and not any(test.outcome == Outcome.FAILED for test in run.tests)
    ]
    latest = (test for run in last_runs for test in run.tests if not test.altered)
    gaps += unequal_shards((test.target, test.split) for test in latest)
    shortfalls, totals = coverage.judge([run for run in last_runs if run.lane])
    notes += totals
    if left_out := {t for run in last_runs for t in run.left_out} - {t.target for t in tests}:
        notes.append(f"Left out as nightly, and not counted: {len(left_out)}.")
    if len(commits := {run.commit[:12] for run, _ in found if run.commit}) > 1:
        gaps.append(
            f"These results are from several commits: {', '.join(sorted(commits))}. Run all the "
            "tests again, or delete the older results."
        )
    # A file that passes is not to blame for a shard that got only cases which skip.
    passed = {unsharded(test.target) for test in tests if test.outcome is Outcome.PASSED}
    with_cases = tuple(
        test
        for test in tests
        if test.outcome is not Outcome.NO_CASES
        and not (
            test.outcome is Outcome.NOT_RUN and test.split and unsharded(test.target) in passed
        )
    )
    return Report(
        with_cases,
        tuple(inputs.images),
        tuple(inputs.runs),
        (*errors, *shortfalls),
        tuple(gaps),
        tuple(notes),
        nothing_to_run=lanes is not None and not with_cases,
        unrun_cases=_unrun_cases([test for _, test in found]),
        lacks_only_coverage=bool(shortfalls and not errors),
    )


def _unrun_cases(tests: Sequence[Record]) -> Pairs:
    ran = {(_file_of(test), key) for test in tests for key in test.ran.split()}
    with_a_case = {file for file, _ in ran}
    reasons: dict[str, set[str]] = {}
    for test in tests:
        for case, reason in test.unrun:
            is_a_module = case == _file_of(test)
            if not (
                case in with_a_case if is_a_module else (_file_of(test), case_key(case)) in ran
            ):
                reasons.setdefault(case, set()).add(reason)
    return tuple((case, "; ".join(sorted(reasons[case]))) for case in sorted(reasons))


def _file_of(test: Record) -> str:
    """Cut an address down to what is the same for all targets of a file."""
    without_stack = test.target.partition("@")[0]
    return (
        without_stack
        if "#" in without_stack
        else without_stack.removeprefix("//").partition(":")[0]
    )


def _results_that_count(runs: Sequence[Run]) -> tuple[list[tuple[Run, Record]], int]:
    """Return the results that count, and the number of partial or altered ones that do not."""
    found, altered = _latest(runs, altered=False), _latest(runs, altered=True)
    whole = {(run.origin, test.target) for run, test in found}
    alone = [(run, test) for run, test in altered if (run.origin, test.target) not in whole]
    for run, test in alone:
        # A lane that is given another image or source is there to test that.
        if (
            test.outcome is not Outcome.FAILED
            and test.outcome is not Outcome.NO_RESULT
            and (test.partial or not run.lane)
        ):
            test = replace(
                test, outcome=Outcome.NO_RESULT, detail=f"It was run only with {test.altered}."
            )
        found.append((run, test))
    return found, len(altered) - len(alone)


def _latest(runs: Iterable[Run], *, altered: bool) -> list[tuple[Run, Record]]:
    """Find the newest result of each test on each hardware, from each lane or machine."""
    latest: dict[tuple[str, str], dict[str, tuple[Run, Record]]] = {}
    for run in runs:
        for test in (record for record in run.tests if bool(record.altered) == altered):
            results = latest.setdefault((run.origin, test.target), {})
            for hardware, (earlier, old) in list(results.items()):
                same_commit = earlier.commit == run.commit
                if not (same_commit and old.hardware) or old.outcome is Outcome.NO_RESULT:
                    del results[hardware]
                # Only a lane retries. A developer may have edited the files between two runs.
                retried = run.lane and run.commit and same_commit
                if retried and old.outcome is Outcome.FAILED and test.outcome is Outcome.PASSED:
                    test = replace(test, flaky=True)
            results[hardware_of(test)] = (run, test)
    return [result for results in latest.values() for result in results.values()]


def _worst(found: list[tuple[Run, Record]]) -> tuple[Record, ...]:
    """Where machines disagree the worst stands, but "not run" yields to one that did run it."""
    ran = {
        (r.commit, t.target)
        for r, t in found
        if t.outcome.is_a_verdict or t.outcome is Outcome.NO_CASES
    }
    cells: dict[tuple[str, str], Record] = {}
    for run, test in sorted(found, key=lambda pair: list(Outcome).index(pair[1].outcome)):
        if test.outcome != Outcome.NOT_RUN or (run.commit, test.target) not in ran:
            cells.setdefault((test.target, hardware_of(test)), test)
    return tuple(test for _, test in sorted(cells.items()))
