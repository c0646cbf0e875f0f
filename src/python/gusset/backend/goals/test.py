"""`./pants test`: which tests run together, and what their outcomes are."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from pants.backend.python.subsystems.pytest import PyTest
from pants.core.goals.test import TestDebugRequest, TestFieldSet, TestRequest, TestResult
from pants.core.util_rules.partitions import Partition, PartitionerType, Partitions
from pants.engine.fs import EMPTY_DIGEST
from pants.engine.process import (
    FallibleProcessResult,
    InteractiveProcess,
    Process,
    ProcessCacheScope,
)
from pants.engine.rules import Rule, collect_rules, rule
from pants.engine.target import Tags, Target
from pants.engine.unions import UnionMembership, UnionRule
from pants.option.global_options import GlobalOptions
from pants.util.filtering import and_filters, create_filters
from pants.util.logging import LogLevel
from pants.vcs.changed import Changed

from gusset.backend import engine, programs, records
from gusset.backend.entries import Tested, TestedRequest
from gusset.backend.goals import coverage
from gusset.backend.hardware import Placement, in_its_turn, placement_of
from gusset.backend.options import MissingHardware
from gusset.backend.pytest_runs import TestOptions, pytest_process, report_file, suite_of
from gusset.backend.tags import asked_tags
from gusset.backend.targets import tests as fields
from gusset.backend.targets.fields import StackField, TestImageField
from gusset.backend.targets.workloads import WorkloadRow
from gusset.backend.workload_runs import placement_of_row, plan_of, workload_process
from gusset.errors import GussetError
from gusset.testing import junit, secrets
from gusset.testing.spec import COVERAGE_DATA, EXTRA_OUTPUT

_NOT_RUN = "Not run on this machine, so neither passed nor failed ({count}):"
_LEFT_OUT = "Left out as nightly ({count}); --gusset-nightly runs them:"
_DRY_RUN = "Not run, because of --gusset-dry-run ({count}):"
_FLAKY = "Flaky: these failed, and then passed on a retry ({count}):"
_NONE_RAN = "This run fails, because it could run none of the tests that it asked for:"
# Tests share a process only if they agree on these.
_SHARED = (
    StackField,
    TestImageField,
    fields.DevicesField,
    fields.MinMemoryField,
    fields.MinCapabilityField,
    fields.RetriesField,
    fields.SecretsField,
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
    description: str | None
    # Set on one group if the run asked for the tag `gpu` or `tpu` and no test with it can run.
    tag_in_vain: str = ""


async def _placement(test: Target, options: TestOptions) -> Placement:
    if isinstance(test, WorkloadRow):
        return await placement_of_row(test, options)
    return await placement_of(test)


async def _can_run_one(tests: Iterable[Target], options: TestOptions) -> bool:
    for test in tests:
        if not (await _placement(test, options)).shortfall:
            return True
    return False


async def _another_backend_matches(options: GlobalOptions, unions: UnionMembership) -> bool:
    """Anywhere in the repository, since what the command line selects is hidden from this rule."""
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
) -> Partitions[AcceleratorTestFieldSet, Group]:
    asked = asked_tags(global_options)
    field_sets = {each.address: each for each in request.field_sets if not options.pytest.skip}
    groups: dict[object, list[Target]] = {}
    left_out = []
    for test in await engine.targets(field_sets):
        if _has(test, "nightly") and not (options.gusset.nightly or "nightly" in asked):
            await engine.post(_LEFT_OUT, f"- {test.address}")
            left_out.append(test)
            continue
        key: object = test.address
        if batch := test.get(fields.BatchTagField).value:
            key = (
                batch,
                *(test[f].value for f in _SHARED),
                test[fields.ExtraEnvVarsField].sorted(),
            )
        groups.setdefault(key, []).append(test)
    await records.expect(await engine.targets(field_sets), groups.values())

    # A shard or a change set is not to blame for which tests it holds, only for its machine.
    partial = bool(options.test.shard or changed.since or changed.diffspec)
    in_vain = {}
    for tag in sorted(asked & {"gpu", "tpu"}):
        tagged = [tests[0] for tests in groups.values() if _has(tests[0], tag)]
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
        if not (partial and any(each.kind == tag for each in (await engine.inventory()).devices)):
            in_vain[tagged[0].address] = tag
    return Partitions(
        Partition(
            tuple(field_sets[test.address] for test in tests),
            Group(tests[0].get(fields.BatchTagField).value, in_vain.get(tests[0].address, "")),
        )
        for tests in groups.values()
    )


def _has(test: Target, tag: str) -> bool:
    return tag in (test.get(Tags).value or ())


def _failing(message: str) -> Process:
    """Pants's summary lists a failure only if a process produced it."""
    return Process(
        ("/bin/sh", "-c", 'printf "%s\\n" "$0" >&2; exit 1', message),
        description="Report a failure",
        level=LogLevel.DEBUG,
        cache_scope=ProcessCacheScope.PER_SESSION,
    )


async def _process_or_excuse(tests: list[Target], options: TestOptions) -> Process | str:
    """Nothing is built or downloaded for a test that will not run."""
    is_row = isinstance(tests[0], WorkloadRow)
    if is_row:
        plan = await plan_of(tests[0], options)
    else:
        locked, suite = await suite_of(tests, options)
    placement = await _placement(tests[0], options)
    if options.gusset.dry_run and not placement.shortfall:
        if is_row:
            shown = await programs.succeed(await workload_process(plan, placement, options))
            await engine.show(shown.stdout.decode())
        await engine.post(_DRY_RUN, f"- {tests[0].address}")
        return "Not run: this was a dry run."
    if placement.shortfall and options.gusset.missing_hardware == MissingHardware.SKIP:
        for test in tests:
            await engine.post(_NOT_RUN, f"- {test.address} not run: it {placement.shortfall}.")
        return f"Not run: it {placement.shortfall}."
    if placement.shortfall:
        return _failing(f"It {placement.shortfall}, and [gusset].missing_hardware is `fail`.")
    if placement.problem:
        return _failing(placement.problem)
    names = tests[0][fields.SecretsField].value or ()
    try:
        # Also where a pass is cached, or the secret's absence would show only after an edit.
        secrets.values(tests[0].address.spec, names, await engine.variables(names))
    except GussetError as error:
        return _failing(str(error))
    if is_row:
        return await workload_process(plan, placement, options)
    return await pytest_process(tests, locked, suite, placement, options)


async def _not_run(
    batch: Any, tests: list[Target], excuse: str, options: TestOptions
) -> TestResult:
    skipped = junit.report(tests[0].address.spec, "skipped", excuse)
    result = replace(
        TestResult.no_tests_found_in_batch(batch, options.test.output),
        xml_results=await engine.snapshot(await engine.created({report_file(tests): skipped})),
    )
    if tag := batch.partition_metadata.tag_in_vain:
        await engine.post(_NONE_RAN, f"- --tag={tag}. ./gusset doctor describes this machine.")
        return replace(result, exit_code=1, stderr=f"No test tagged {tag} can run here. {excuse}")
    return result


async def _outcome(
    batch: Any, tests: list[Target], result: FallibleProcessResult, options: TestOptions
) -> TestResult:
    name, outputs = tests[0].address.spec, result.output_digest
    report = await engine.subset(outputs, [f"!{EXTRA_OUTPUT}", "*.xml"])
    if report == EMPTY_DIGEST:  # It never got as far as starting.
        error = junit.report(name, "error", result.stderr.decode(errors="replace"))
        report = await engine.created({report_file(tests): error})
    elif tests[0].get(fields.RetriesField).value:
        (content,) = (await engine.contents(report)).values()
        if (attempt := junit.passed_on_attempt(content)) > 1:
            await engine.post(_FLAKY, f"- {name} is flaky: it passed on attempt {attempt}.")
    measured = None
    if options.test.use_coverage and COVERAGE_DATA in (await engine.snapshot(outputs)).files:
        data = await engine.subset(outputs, [COVERAGE_DATA])
        measured = coverage.Measured(tuple(test.address for test in tests), data)
    extra = await engine.subset(outputs, [f"{EXTRA_OUTPUT}/**"])
    return TestResult.from_batched_fallible_process_result(
        result,
        batch,
        options.test.output,
        coverage_data=measured,
        xml_results=await engine.snapshot(report),
        extra_output=await engine.snapshot(await engine.unprefixed(extra, EXTRA_OUTPUT)),
    )


@rule
async def test_batch(
    request: TestedRequest, options: TestOptions, global_options: GlobalOptions
) -> Tested:
    batch = request.batch
    tests = await engine.targets(each.address for each in batch.elements)
    process = await _process_or_excuse(tests, options)
    if isinstance(process, str):
        return await records.of(tests, "", await _not_run(batch, tests, process, options))
    result = await in_its_turn(process)
    stdout, stderr = (
        _printable(each, global_options.colors) for each in (result.stdout, result.stderr)
    )
    outcome = await _outcome(batch, tests, replace(result, stdout=stdout, stderr=stderr), options)
    return await records.of(tests, (await _placement(tests[0], options)).hardware, outcome)


@rule(desc="Run tests", level=LogLevel.DEBUG)
async def run_accelerator_tests(
    batch: AcceleratorTestRequest.Batch[AcceleratorTestFieldSet, Group],
) -> TestResult:
    tested = await engine.tested(batch)
    await engine.record(tested.entries)
    return tested.result


def _printable(output: bytes, colors: bool) -> bytes:
    """Pants would raise on what is not UTF-8. A cached result may come from a run with colours."""
    text = output.decode(errors="replace")
    return (text if colors else re.sub(r"\x1b\[[\d;]*m", "", text)).encode()


@rule(desc="Set up pytest to run interactively", level=LogLevel.DEBUG)
async def debug_accelerator_tests(
    batch: AcceleratorTestRequest.Batch[AcceleratorTestFieldSet, Group], options: TestOptions
) -> TestDebugRequest:
    tests = await engine.targets(each.address for each in batch.elements)
    process = await _process_or_excuse(tests, options)
    if isinstance(process, str):
        status = (await _not_run(batch, tests, process, options)).exit_code or 0
        return TestDebugRequest(InteractiveProcess(["/bin/sh", "-c", f"exit {status}"]))
    return TestDebugRequest(
        InteractiveProcess.from_process(process, forward_signals_to_process=False, restartable=True)
    )


def rules() -> Iterable[Rule | UnionRule]:
    return [
        *collect_rules(),
        *AcceleratorTestRequest.rules(),
    ]
