"""What holds for all of a run's tests together. Pants takes it for one more test."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pants.engine.rules import rule

from gusset.backend import engine
from gusset.backend.execution.options import TestOptions, alteration_of
from gusset.backend.execution.plans import NoPlan, Plan
from gusset.backend.notices import post_now
from gusset.backend.targets.tests import ShardsField
from gusset.backend.tests.order import Turn
from gusset.backend.tests.pytest_cov import Runs, report_coverage
from gusset.backend.tests.running import Run, RunRequest
from gusset.backend.tests.shares import files_of
from gusset.backend.tests.writes import handle_writes
from gusset.backend.versions import Get, MultiGet
from gusset.model.tests.results import unequal_shards, unsharded

_NONE_RAN = "This run fails, because it could run none of the tests that it asked for:"
_NO_CASE = "This run fails, because its arguments leave no case to run."
_SKIPPED = "Skipped cases: {skipped} of {total}. ./gusset report lists those that ran nowhere."
_MOST_REASONS = 10


@dataclass(frozen=True)
class Suite:
    runs: tuple[RunRequest, ...]
    unrunnable_tags: tuple[str, ...]  # The kinds of device that were asked for, and are not here.
    asks_for_devices: bool  # By a tag.
    is_a_part: bool  # A shard, a lane or a change set, which is not to blame for what it holds.
    last_turns: tuple[Turn, ...] = ()  # It asks for every run, which must not jump the queue.
    description: None = None  # Pants asks for one.


@dataclass(frozen=True)
class SuiteVerdict:
    complaints: tuple[str, ...]


async def _count_skips(runs: Sequence[Run]) -> None:
    sessions = [run.session for run in runs if run.session]
    reasons = Counter(reason for each in sessions for _, reason in each.skipped_cases)
    skipped = sum(reasons.values())
    total = skipped + sum(len(each.ran_cases) for each in sessions)
    width = len(str(max(reasons.values(), default=0)))
    lines = [
        f"- {count:{width}} skipped: {' '.join(reason.split())}"
        for reason, count in reasons.most_common(_MOST_REASONS)
    ]
    if skipped:
        await post_now(_SKIPPED.format(skipped=skipped, total=total), "\n".join(lines))


def _has_cases(run: Run) -> bool:
    if isinstance(run.plan, NoPlan):
        return not run.plan.is_empty
    return not run.session or bool(run.session.selected or run.session.failed)


async def _shards_complaints(runs: Runs) -> list[str]:
    """Hold the shards of each file together to what a whole file is held to."""
    splits, only_skipped = [], Counter[str]()
    complaints = []
    for addresses, run in runs.items():
        if not (run.session and run.session.sharded and isinstance(run.plan, Plan)):
            continue
        tests, kind = await engine.targets(addresses), run.plan.expected.kind
        for test, file in zip(tests, files_of(tests)):
            splits.append((test.address.spec, run.split_of(file)))
            if kind != "cpu" and file in dict(run.session.sharded) and file not in run.session.ran:
                name = unsharded(test.address.spec)
                only_skipped[name] += 1
                if only_skipped[name] == test[ShardsField].value and not run.session.only_looked:
                    complaints.append(f"{name} is a {kind.upper()} test, but no shard ran a case.")
    return [*complaints, *unequal_shards(splits)]


@rule
async def judge_suite(suite: Suite, options: TestOptions) -> SuiteVerdict:
    runs = await MultiGet(Get(Run, RunRequest, request) for request in suite.runs)
    by_test = {request.tests: run for request, run in zip(suite.runs, runs)}
    complaints = []
    await _count_skips(runs)
    for tag in suite.unrunnable_tags:
        await post_now(_NONE_RAN, f"- --tag={tag}. ./gusset doctor describes this machine.")
        complaints.append(f"No test tagged {tag} can run here.")
    (first,) = await engine.targets(suite.runs[0].tests[:1])
    is_partial = (await alteration_of(first, options)).partial
    if (is_partial or suite.asks_for_devices) and not (
        suite.is_a_part or any(map(_has_cases, runs))
    ):
        await post_now(_NO_CASE, "")
        complaints.append(_NO_CASE)
    for complaint in await _shards_complaints(by_test):
        await post_now(complaint, "")
        complaints.append(complaint)
    complaints += await handle_writes(by_test, options)
    complaints += await report_coverage(by_test, options)
    return SuiteVerdict(tuple(complaints))
