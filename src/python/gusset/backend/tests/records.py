"""From the result of a test to its record, and from there to `results_file.py`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pants.build_graph.address import Address
from pants.core.goals.test import TestResult
from pants.engine.engine_aware import EngineAwareReturnType
from pants.engine.internals.session import RunId
from pants.engine.process import ProcessResultMetadata
from pants.engine.rules import rule
from pants.engine.target import Target
from pants.util.logging import LogLevel

from gusset.backend import versions
from gusset.backend.run_options import TestOptions, alteration_of
from gusset.backend.stacks.declarations import stack_of
from gusset.backend.targets.fields import StackField, TestImageField
from gusset.backend.targets.workloads import WorkloadRow
from gusset.backend.tests.execution import Ran
from gusset.backend.tests.hardware import need_of
from gusset.backend.versions import Get
from gusset.backend.workloads.rows import stack_of_row
from gusset.model.tests.results import Outcome, Record, shortened
from gusset.model.workloads.workload import Workload
from gusset.vendors.registry import vendor_of

_CACHES = {"hit_remotely": "remote", "hit_locally": "local", "memoized": "local", "ran": ""}


@dataclass(frozen=True)
class Records:
    records: tuple[Record, ...]
    left_out: tuple[str, ...] = ()
    process: ProcessResultMetadata | None = None


@dataclass(frozen=True)
class PostedRecords(EngineAwareReturnType):
    records: tuple[Record, ...]
    left_out: tuple[str, ...]

    def metadata(self) -> dict[str, Any]:
        return {"gusset_records": self}

    def cacheable(self) -> bool:
        """A memoized rule would not run, and warm runs would record nothing."""
        return False


@rule(level=LogLevel.DEBUG, desc="Gusset records")
def post_records(records: Records, run_id: RunId) -> PostedRecords:
    cache = _CACHES[records.process.source(run_id).value] if records.process else ""
    return PostedRecords(tuple(replace(r, cache=cache) for r in records.records), records.left_out)


async def post(records: Records) -> None:
    await Get(PostedRecords, Records, records)


async def stack_name(test: Target) -> str:
    """Name a test's stack, or its image if it is a workload that has only that."""
    is_row = isinstance(test, WorkloadRow)
    stack = await stack_of_row(test) if is_row else await stack_of(test[StackField])
    return stack.name if stack else test[TestImageField].value or ""


async def pending(
    tests: Iterable[Target], options: TestOptions, detail: str = ""
) -> tuple[Record, ...]:
    """Make records that have no result yet. If the run ends early, they stay."""
    records = []
    for test in tests:
        need, altered = await need_of(test), await alteration_of(test, options)
        record = Record(
            test.address.spec, await stack_name(test), vendor_of(need).kind, need.devices
        )
        records.append(replace(record, detail=detail, altered=altered.by, partial=altered.partial))
    return tuple(records)


def _with_findings(record: Record, ran: Ran, sharing: int) -> Record:
    if not (ready := ran.ready):
        return record
    hardware = ready.placement.hardware.model if ready.placement.hardware else ""
    if isinstance(workload := ready.call.request, Workload):
        hardware = workload.shape.tpu.name if workload.shape.tpu else workload.hardware.model
    if not (findings := ran.findings):
        return replace(record, hardware=hardware)
    return replace(
        record,
        hardware=hardware,
        seconds=findings.seconds / sharing,
        sandboxed=bool(ready.sandbox),
        flaky=findings.attempts > 1,
        series=findings.series,
        cases=findings.cases,
        slice=tuple(pin.name for pin in ready.packages.pins) if ready.packages.outside else (),
    )


async def of(
    tests: list[Target],
    result: TestResult,
    ran: Ran | None,
    not_run: Mapping[Address, str],
    options: TestOptions,
) -> Records:
    records = []
    for test, record in zip(tests, await pending(tests, options)):
        if not ran or test.address in not_run:
            record = replace(record, outcome=Outcome.NOT_RUN, detail=not_run[test.address])
        else:
            record = _with_findings(record, ran, len(tests) - len(not_run))
            output = "\n".join(versions.output_of(result)).strip()
            if result.exit_code:
                record = replace(record, outcome=Outcome.FAILED, detail=shortened(output))
            else:
                record = replace(record, outcome=Outcome.PASSED)
        has_failures = record.cases and record.cases.failed
        if has_failures and (await alteration_of(test, options)).only_selects:
            record = replace(record, altered="", partial=False)
        records.append(record)
    return Records(tuple(records), process=result.result_metadata)
