"""From what a process found to the one result that the console, JUnit and the report all show."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from pants.base.build_environment import get_buildroot
from pants.build_graph.address import Address
from pants.core.goals.test import CoverageData, ShowOutput, TestResult
from pants.engine.fs import Digest
from pants.engine.target import Target

from gusset.backend import engine, versions
from gusset.backend.notices import post
from gusset.backend.run_options import TestOptions, report_file
from gusset.backend.tests import sandbox_hints
from gusset.backend.tests.execution import Ran
from gusset.backend.tests.lookups import Explanation, explain
from gusset.model.findings import Findings
from gusset.model.sandboxes import REPOSITORY
from gusset.model.tests import junit
from gusset.model.tests.run import COVERAGE_DATA, EXTRA_OUTPUT

_NO_CASE_RAN = "Not run, since none of their cases ran, so neither passed nor failed ({count}):"
_FLAKY = "Flaky: these failed, and then passed on a retry ({count}):"
_NONE_RAN = "This run fails, because it could run none of the tests that it asked for:"
_SKIPPED_IN_A_SANDBOX = "These tests skipped cases, perhaps for lack of what the sandbox hides:"
_CHANGED = (
    "Warning: the environment that these tests share changed while they ran, so their results are "
    "not cached. It is mended now. Have the test that writes to it use `tmp_path` instead:"
)


@dataclass(frozen=True)
class BatchCoverage(CoverageData):
    addresses: tuple[Address, ...]
    digest: Digest


async def not_run(batch: Any, tests: list[Target], reason: str, options: TestOptions) -> TestResult:
    skipped = junit.report(tests[0].address.spec, "skipped", reason)
    result = replace(
        TestResult.no_tests_found_in_batch(batch, options.test.output),
        xml_results=await engine.snapshot(await engine.created({report_file(tests): skipped})),
    )
    if tag := batch.partition_metadata.unrunnable_tag:
        await post(_NONE_RAN, f"- --tag={tag}. ./gusset doctor describes this machine.")
        message = f"No test tagged {tag} can run here. {reason}"
        return versions.with_stderr(replace(result, exit_code=1), message)
    return result


def _printable(output: bytes, colors: bool) -> bytes:
    """Make output valid UTF-8, as Pants needs, and drop a cached run's unwanted colours."""
    text = output.decode(errors="replace")
    return (text if colors else re.sub(r"\x1b\[[\d;]*m", "", text)).encode()


def _hints_from_output(findings: Findings, stdout: bytes) -> Iterator[str]:
    """Name the fix for an import that failed in a workload, or in a process that a test started."""
    if findings.status and not findings.missing_modules:
        for name in dict.fromkeys(re.findall(rb"No module named '?([\w.]+)", stdout)):
            yield (
                f"If {name.decode()} is your own code, put its target in `dependencies`. If it is "
                "a package, add it to the stack's `requirements` and lock that again."
            )


async def test_result(
    batch: Any, tests: list[Target], ran: Ran, options: TestOptions, colors: bool
) -> tuple[TestResult, dict[Address, str]]:
    """Make a batch's result. The dictionary has the tests of which no case ran, and why."""
    name, outputs = tests[0].address.spec, ran.result.output_digest
    findings = ran.findings or Findings(ran.result.exit_code)
    inputs = ran.ready and ran.ready.inputs
    explanation = Explanation()
    if inputs and not inputs.upstream:
        explanation = await explain(
            tests[0].address, inputs.closure, inputs.locked.stack, inputs.code, findings
        )
    status = findings.status or int(bool(explanation.error))
    hints = [*explanation.hints, *_hints_from_output(findings, ran.result.stdout)]
    reports = await engine.contents(await engine.subset(outputs, [f"!{EXTRA_OUTPUT}", "*.xml"]))
    report, stdout, stderr = next(iter(reports.values()), b""), ran.result.stdout, ran.result.stderr
    if sandbox := ran.ready and ran.findings and ran.ready.sandbox:
        if status:
            output = _printable(stdout + stderr, colors=False).decode()
            hints += sandbox_hints.hints(sandbox, findings.lookups, output, get_buildroot())
        elif b"<skipped" in report:
            for hint in sandbox_hints.for_skips(sandbox, findings.lookups, report, get_buildroot()):
                await post(_SKIPPED_IN_A_SANDBOX, f"- {name}: {hint}")
        # So that a traceback's paths lead to the user's files.
        prefix = f"{REPOSITORY}/".encode()
        report, stdout, stderr = (text.replace(prefix, b"") for text in (report, stdout, stderr))
    notes = [explanation.error] if explanation.error else hints
    stdout = _printable(stdout, colors)
    stderr = _printable(stderr + "".join(f"{n}\n" for n in notes).encode(), colors)
    report = report or junit.report(name, "error", stderr.decode())
    if status and not findings.status:
        report = junit.with_case(report, name, "error", explanation.error)
    if findings.attempts > 1:
        await post(_FLAKY, f"- {name} is flaky: it passed on attempt {findings.attempts}.")
    if findings.changed:
        await post(_CHANGED, f"- {name} ran while {findings.changed} changed.")

    measured = None
    if options.test.use_coverage and COVERAGE_DATA in (await engine.snapshot(outputs)).files:
        data = await engine.subset(outputs, [COVERAGE_DATA])
        measured = BatchCoverage(tuple(test.address for test in tests), data)
    extra = await engine.subset(outputs, [f"{EXTRA_OUTPUT}/**"])
    result = TestResult.from_batched_fallible_process_result(
        versions.attempts(replace(ran.result, exit_code=status, stdout=stdout, stderr=stderr)),
        batch,
        options.test.output,
        coverage_data=measured,
        xml_results=await engine.snapshot(await engine.created({report_file(tests): report})),
        extra_output=await engine.snapshot(await engine.unprefixed(extra, EXTRA_OUTPUT)),
    )
    if status or not findings.not_run:
        return result, {}

    assert inputs
    addresses = dict(zip(inputs.files or [""], (test.address for test in tests)))
    reasons = {}
    for file, reason in findings.not_run:
        brief = textwrap.shorten(reason, 200, placeholder=" ...")
        await post(_NO_CASE_RAN, f"- {addresses[file]} not run: {brief}.")
        reasons[addresses[file]] = f"Not run: {brief}."
    if passed := tuple(each for each in result.addresses if each not in reasons):
        return replace(result, addresses=passed), reasons
    if options.test.output is ShowOutput.ALL:  # Pants shows nothing of a test that is not run.
        await post(None, versions.output_of(result)[0])
    return replace(result, exit_code=None), reasons
