"""Passing tests' records to `results_file.py`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from pants.engine.engine_aware import EngineAwareReturnType
from pants.engine.internals.session import RunId
from pants.engine.process import ProcessResultMetadata
from pants.engine.rules import rule
from pants.engine.target import Target
from pants.util.logging import LogLevel

from gusset.backend.execution.options import TestOptions, alteration_of
from gusset.backend.notices import post_for_this_run
from gusset.backend.stacks.declarations import stack_of
from gusset.backend.targets.fields import StackField, TestImageField
from gusset.backend.targets.workloads import WorkloadRow
from gusset.backend.tests.hardware import need_of
from gusset.backend.versions import Get
from gusset.backend.workloads.rows import stack_of_row
from gusset.model.tests.results import LaneCoverage, Record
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


async def post_coverage(coverage: LaneCoverage) -> None:
    await post_for_this_run("gusset_coverage", coverage)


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
