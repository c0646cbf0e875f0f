"""`./pants test`: which tests run, and which of them run together."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from pants.backend.python.subsystems.pytest import PyTest
from pants.build_graph.address import Address
from pants.core.goals.test import (
    ShowOutput,
    TestDebugRequest,
    TestFieldSet,
    TestRequest,
    TestResult,
)
from pants.core.util_rules.partitions import Partition, PartitionerType, Partitions
from pants.engine.process import InteractiveProcess
from pants.engine.rules import rule
from pants.engine.target import Tags, Target
from pants.engine.unions import UnionMembership
from pants.option.global_options import GlobalOptions
from pants.util.filtering import and_filters, create_filters
from pants.util.logging import LogLevel
from pants.vcs.changed import Changed

from gusset.backend import engine, versions
from gusset.backend.execution.options import TestOptions
from gusset.backend.execution.plans import NoPlan, Scope
from gusset.backend.notices import post
from gusset.backend.tags import asked_tags
from gusset.backend.targets import tests as fields
from gusset.backend.tests import records
from gusset.backend.tests.batches import batches
from gusset.backend.tests.hardware import placement_of, probed_devices
from gusset.backend.tests.order import Turn, TurnHasCome, turns_of
from gusset.backend.tests.planning import plan_for
from gusset.backend.tests.records import Records
from gusset.backend.tests.reporting import Report, report
from gusset.backend.tests.running import Run, RunRequest
from gusset.backend.tests.shares import files_of, without_needless_shards
from gusset.backend.tests.suite import Suite, SuiteVerdict
from gusset.backend.tests.unowned import check_all_are_owned
from gusset.backend.versions import Get, MultiGet
from gusset.errors import GussetError
from gusset.vendors.registry import DEVICE_VENDORS

_NONE_SELECTED = "No test was selected, so none ran."
_SUITE = Address("", target_name="whole-suite")  # What Pants's log calls a `Suite`.
_LEFT_OUT = (
    "Left out as nightly ({count}); --gusset-nightly runs them, and "
    "./pants --tag=nightly list :: lists them."
)


@dataclass(frozen=True)
class AcceleratorTestFieldSet(TestFieldSet):
    """Tests, downstream tests and the rows of workloads."""

    required_fields = (fields.SkipTestsField,)

    @classmethod
    def opt_out(cls, tgt: Target) -> bool:
        return tgt[fields.SkipTestsField].value


class AcceleratorTestRequest(TestRequest):
    tool_subsystem = PyTest  # type: ignore[assignment]
    field_set_type = AcceleratorTestFieldSet
    partitioner_type = PartitionerType.CUSTOM
    supports_debug = True


@dataclass(frozen=True)
class Group:
    """The tests of one process. Pants is given only the first, or it might split them up."""

    request: RunRequest
    description: str | None
    turn: Turn | None = None


def _groups(batched: list[list[Target]], turns: dict[Address, Turn]) -> list[Group]:
    """Tell the marked half of a `device_marker` of an unmarked one, at best on its own stack."""

    def key(tests: list[Target], **either: str) -> tuple[Address, ...]:
        return tuple(test.address.parametrize({"using": "any", **either}) for test in tests)

    unmarked = {}
    for tests in (each for each in batched if each[0].get(fields.TakesMarkedField).value is False):
        unmarked[key(tests)] = unmarked[key(tests, stack="any")] = tuple(t.address for t in tests)
    groups = []
    for tests in batched:
        other: tuple[Address, ...] = ()
        if tests[0].get(fields.TakesMarkedField).value:
            other = unmarked.get(key(tests)) or unmarked.get(key(tests, stack="any"), ())
        request = RunRequest(tuple(test.address for test in tests), other)
        groups.append(
            Group(request, tests[0].get(fields.BatchTagField).value, turns.get(tests[0].address))
        )
    return groups


async def _can_run_one(tests: Iterable[Target], options: TestOptions) -> bool:
    for test in tests:
        if not (await placement_of(test, options.gusset)).shortfall:
            return True
    return False


async def _another_backend_matches(options: GlobalOptions, unions: UnionMembership) -> bool:
    """Whether another backend has a test with these tags, selected or not: we cannot tell."""
    kinds = set(unions.get(TestFieldSet)) - {AcceleratorTestFieldSet}
    matches = and_filters(create_filters(options.tag, lambda tag: lambda test: _has(test, tag)))
    tagged = filter(matches, await engine.all_targets())
    return any(kind.is_applicable(test) for test in tagged for kind in kinds)


@rule
async def partition_tests(
    request: AcceleratorTestRequest.PartitionRequest[AcceleratorTestFieldSet],
    options: TestOptions,
    global_options: GlobalOptions,
    changed: Changed,
    unions: UnionMembership,
) -> Partitions[AcceleratorTestFieldSet, Any]:
    if not options.pytest.skip:
        await check_all_are_owned()
    asked = asked_tags(global_options)
    field_sets = {each.address: each for each in request.field_sets if not options.pytest.skip}
    selected = without_needless_shards(await engine.targets(field_sets), options)
    with_nightly = options.gusset.nightly or "nightly" in asked
    to_run = [test for test in selected if with_nightly or not _has(test, "nightly")]
    groups, left_out = batches(to_run), set(selected).difference(to_run)
    if left_out:
        await post(_LEFT_OUT.format(count=len(left_out)), "")
    addresses = tuple(sorted(test.address.spec for test in left_out))
    await records.post(Records(await records.pending(to_run, options), addresses))

    # A shard or a change set is not to blame for which tests it holds, only for its machine.
    partial = bool(options.test.shard or changed.since or changed.diffspec)
    unrunnable, kinds = [], sorted(asked & {vendor.kind for vendor in DEVICE_VENDORS})
    for tag in kinds:
        tagged = [tests[0] for tests in groups if _has(tests[0], tag)]
        if not tagged and not partial and any(_has(test, tag) for test in left_out):
            raise GussetError(
                f"Every selected test with the tag {tag} is also tagged nightly, so none would "
                "run. Add --gusset-nightly."
            )
        excused = groups or partial or options.pytest.skip
        if not (excused or await _another_backend_matches(global_options, unions)):
            flags = " ".join(f"--tag={each}" for each in global_options.tag)
            raise GussetError(
                f"{flags} leaves no test to run. A test gets the tag {tag} from `devices` above 0 "
                f"on a {tag.upper()} stack, and `skip_tests` leaves it out. Select other tests or "
                "tags."
            )
        if not tagged or await _can_run_one(tagged, options):
            continue
        if not (partial and (await probed_devices()).of_kind(tag)):
            unrunnable.append(tag)
    if not (
        request.field_sets or partial or await _another_backend_matches(global_options, unions)
    ):
        await post(_NONE_SELECTED, "")
    turns = await turns_of(groups)
    parts: list[Partition[AcceleratorTestFieldSet, Any]] = [
        Partition((field_sets[group.request.tests[0]],), group) for group in _groups(groups, turns)
    ]
    if parts and not options.test.debug:
        requests = tuple(part.metadata.request for part in parts)
        befores = {turn.before for turn in turns.values()}
        last = tuple(turn for turn in dict.fromkeys(turns.values()) if turn not in befores)
        suite = Suite(requests, tuple(unrunnable), bool(kinds), partial or options.is_strict, last)
        last_part = Partition((replace(parts[0].elements[0], address=_SUITE),), suite)
        # For when all are planned already, and no test has to wait.
        parts.sort(key=lambda part: part.metadata.turn.position if part.metadata.turn else 0)
        parts.append(last_part)
    elif unrunnable:
        raise GussetError(f"No test tagged {unrunnable[0]} can run here.")
    return Partitions(parts)


def _has(test: Target, tag: str) -> bool:
    return tag in (test.get(Tags).value or ())


@dataclass(frozen=True)
class _BatchRequest:
    batch: Any


@rule
async def test_batch(request: _BatchRequest, options: TestOptions) -> Report:
    """Plan, run, judge and report."""
    batch = request.batch
    tests = await engine.targets(batch.partition_metadata.request.tests)
    try:
        run = await Get(Run, RunRequest, batch.partition_metadata.request)
    except GussetError as error:  # It ends the run. `bump` and `bisect` find the cause here.
        await records.post(Records(await records.pending(tests, options, str(error))))
        raise
    return await report(batch, tests, run, options)


@rule(desc="Run tests", level=LogLevel.DEBUG)
async def run_accelerator_tests(
    batch: AcceleratorTestRequest.Batch[AcceleratorTestFieldSet, Any],
) -> TestResult:
    if isinstance(suite := batch.partition_metadata, Suite):
        await MultiGet(Get(TurnHasCome, Turn, turn) for turn in suite.last_turns)
        verdict = await Get(SuiteVerdict, Suite, replace(suite, last_turns=()))
        result = TestResult.no_tests_found(_SUITE, ShowOutput.FAILED)
        if not verdict.complaints:
            return result
        return versions.with_stderr(replace(result, exit_code=1), "\n".join(verdict.complaints))
    if turn := batch.partition_metadata.turn:
        await Get(TurnHasCome, Turn, turn)
        batch = replace(batch, partition_metadata=replace(batch.partition_metadata, turn=None))
    reported = await Get(Report, _BatchRequest(batch))
    await records.post(reported.records)
    return reported.result


@rule(desc="Set up pytest to run interactively", level=LogLevel.DEBUG)
async def debug_accelerator_tests(
    batch: AcceleratorTestRequest.Batch[AcceleratorTestFieldSet, Group], options: TestOptions
) -> TestDebugRequest:
    tests = await engine.targets(batch.partition_metadata.request.tests)
    is_asked_for = not options.named.files.isdisjoint(files_of(tests))
    everything = Scope((), True, True, stops_at_a_miss=False, is_asked_for=is_asked_for)
    plan = await plan_for(tests, everything, options)
    if isinstance(plan, NoPlan):
        script = f'printf "%s\\n" "$0" >&2; exit {int(bool(plan.objection))}'
        return TestDebugRequest(
            InteractiveProcess(["/bin/sh", "-c", script, plan.objection or plan.excuse])
        )
    return TestDebugRequest(
        InteractiveProcess.from_process(
            plan.call.process, forward_signals_to_process=False, restartable=True
        )
    )


EXTRA_RULES = [*AcceleratorTestRequest.rules()]
