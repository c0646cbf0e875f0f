"""From the result of a test to its entry in the run's results file."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from dataclasses import fields, replace
from xml.etree import ElementTree

from pants.core.goals.test import TestResult
from pants.engine.target import Target

from gusset import codec
from gusset.backend import engine
from gusset.backend.candidates import candidate_of
from gusset.backend.entries import Entries, Tested
from gusset.reports import runs
from gusset.reports.runs import Record, Series
from gusset.testing import junit
from gusset.workloads.spec import RESULT


async def _pending(tests: Iterable[Target]) -> tuple[Record, ...]:
    records = []
    for test in tests:
        each = await candidate_of(test)
        records.append(Record(each.target, each.stack, each.need.kind, each.need.devices))
    return tuple(records)


async def expect(selected: Iterable[Target], groups: Iterable[list[Target]]) -> None:
    """If the run ends early, the file still names each test that it was to run."""
    pending = await _pending(test for group in groups for test in group)
    left_out = {test.address.spec for test in selected} - {each.target for each in pending}
    await engine.record(Entries(pending, left_out=tuple(sorted(left_out))))


async def _with_workload(record: Record, result: TestResult) -> Record:
    assert result.extra_output
    files = await engine.subset(result.extra_output.digest, [RESULT])
    for content in (await engine.contents(files)).values():
        workload = json.loads(content)
        series = (
            codec.decode(Series, {each.name: metric[each.name] for each in fields(Series)})
            for metric in workload["metrics"]
        )
        model = re.sub(r"^\d+ x (\d+ )?", "", workload["hardware"])  # From "2 x 8 H100".
        return replace(record, hardware=model, seconds=workload["seconds"], series=tuple(series))
    return record


async def of(tests: list[Target], hardware: str, result: TestResult) -> Tested:
    assert result.xml_results
    (report,) = (await engine.contents(result.xml_results.digest)).values()
    suite = ElementTree.fromstring(report).find(".//testsuite")
    assert suite is not None
    records = []
    for test, record in zip(tests, await _pending(tests)):
        all_skipped = not result.exit_code and suite.get("skipped") == suite.get("tests")
        if not result.result_metadata or all_skipped:
            reason = "".join(each.get("message", "") for each in suite.iter("skipped"))
            records.append(replace(record, outcome=runs.NOT_RUN, detail=reason))
            continue
        output = f"{result.stdout}\n{result.stderr}".strip()
        record = replace(
            record,
            outcome=runs.FAILED if result.exit_code else runs.PASSED,
            hardware=hardware.partition(", driver")[0],
            # Pants's own time includes making the environment and waiting for devices.
            seconds=float(suite.get("time", 0)) / len(tests),
            flaky=junit.passed_on_attempt(report) > 1,
            detail=runs.shortened(output) if result.exit_code else "",
        )
        is_workload = (await candidate_of(test)).nodes
        records.append(await _with_workload(record, result) if is_workload else record)
    return Tested(result, Entries(tuple(records), metadata=result.result_metadata))
