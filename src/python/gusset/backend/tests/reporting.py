"""Steps three and four: judging a run, and showing the verdict to Pants and in the results."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from pants.base.build_environment import get_buildroot
from pants.build_graph.address import Address
from pants.core.goals.test import CoverageData, ShowOutput, TestResult
from pants.engine.fs import EMPTY_DIGEST, Digest
from pants.engine.target import Target

from gusset.backend import engine, versions
from gusset.backend.execution.options import TestOptions, alteration_of
from gusset.backend.execution.plans import NoPlan, Plan
from gusset.backend.notices import post, post_now
from gusset.backend.tests.records import Records, pending
from gusset.backend.tests.running import Run
from gusset.backend.tests.shares import files_of
from gusset.inference.hints import Hint, git_hints, hub_hints, import_hints, sandbox_hints
from gusset.model.execution import junit
from gusset.model.sandboxes import REPOSITORY
from gusset.model.tests.results import Outcome, Record, case_key, shortened
from gusset.model.tests.run import COVERAGE_DATA, EXTRA_OUTPUT
from gusset.model.tests.verdicts import Expectations, Verdict, judge
from gusset.quoting import first_few

_NO_CASE_RAN = "Not run, since none of their cases ran, so neither passed nor failed ({count}):"
_FLAKY = "Flaky: these failed, and then passed on a retry ({count}):"
_SKIPPED_IN_A_SANDBOX = "These tests skipped cases, perhaps for lack of what the sandbox hides:"
_WIDER_INPUTS = (
    "Needed files that no BUILD file leads to ({count}). ./pants tailor :: writes them down:"
)
_WHOLE_STACK = (
    "Run on the whole stack despite `slice_stack`, because they looked beyond it ({count}):"
)
_CHANGED = (
    "Warning: the environment that these tests share changed while they ran, so their results are "
    "not cached. It is mended now. Have the test that writes to it use `tmp_path` instead:"
)


@dataclass(frozen=True)
class BatchCoverage(CoverageData):
    addresses: tuple[Address, ...]
    digest: Digest
    sources: Digest  # If it had more modules than its targets depend on.


@dataclass(frozen=True)
class Report:
    """Wraps a `TestResult`, since Pants never remembers a rule that returns a bare one."""

    result: TestResult
    records: Records


def _verdict_on(tests: list[Target], run: Run, options: TestOptions) -> Verdict:
    plan, needed = run.plan, first_few(run.missed.inputs, 3)
    if isinstance(plan, NoPlan):
        expected = Expectations(tests[0].address.spec, files_of(tests))
        if plan.is_empty:
            return Verdict(0, junit.empty_report(expected.name), empty=expected.files)
        return judge(expected, (), objection=plan.objection, excuse=plan.excuse)
    if not run.findings:
        assert run.result
        error = run.result.stderr.decode(errors="replace").strip()
        return judge(plan.expected, (), objection=error or f"Exit code {run.result.exit_code}.")
    objection = ""
    if run.is_incomplete:
        objection = (
            f"FAILED: after three attempts it still lacked files ({needed}).\n"
            "Run ./pants tailor :: to write them down, then run the test again."
        )
    elif run.missed.inputs and options.is_strict:
        objection = (
            f"FAILED: it needs {needed}, and no BUILD file says so, so a change there would not "
            "select it.\nAfter a run of this test, run ./pants tailor :: and commit the result."
        )
    return judge(plan.expected, run.findings.attempts, objection=objection)


def _printable(output: bytes, *, colors: bool) -> str:
    """Drop a cached run's unwanted colours, and make paths lead to the user's files."""
    text = output.decode(errors="replace").replace(f"{REPOSITORY}/", "")
    return text if colors else re.sub(r"\x1b\[[\d;]*m", "", text)


def _failure_hints(run: Run) -> Iterator[Hint]:
    if not (isinstance(plan := run.plan, Plan) and run.findings and run.result):
        return
    lookups = run.findings.lookups
    output = _printable(run.result.stdout + run.result.stderr, colors=False)
    # A workload or a crash leaves only its output.
    text = "\n".join(lookups.failures) or ("" if lookups.skips else output)
    if plan.stack:
        yield from import_hints(text, lookups, plan.stack)
    yield from git_hints(text, lookups)
    yield from hub_hints(text)
    if plan.sandbox:
        yield from sandbox_hints(text, lookups, get_buildroot(), has_network=plan.sandbox.network)


def _skip_hints(run: Run) -> Iterator[Hint]:
    if isinstance(plan := run.plan, Plan) and plan.sandbox and run.findings:
        lookups, network = run.findings.lookups, plan.sandbox.network
        reasons = "\n".join(lookups.skips)
        yield from sandbox_hints(
            reasons, lookups, get_buildroot(), has_network=network, is_skip=True
        )


async def _post_notices(name: str, run: Run, verdict: Verdict, skip_hints: list[Hint]) -> None:
    if run.missed.inputs:
        await post_now(_WIDER_INPUTS, f"- {name} needs {first_few(run.missed.inputs, 3)}")
    if run.missed.package:
        await post(_WHOLE_STACK, f"- {name} looked for {run.missed.package}.")
    for hint in skip_hints:
        await post(_SKIPPED_IN_A_SANDBOX, f"- {name}: {hint.text}")
    if run.findings and verdict.is_flaky:
        await post(_FLAKY, f"- {name} is flaky: it passed on attempt {len(run.findings.attempts)}.")
    if run.findings and run.findings.changed:
        await post(_CHANGED, f"- {name} ran while {run.findings.changed} changed.")


async def _for_pants(
    batch: Any, run: Run, verdict: Verdict, hints: list[Hint], options: TestOptions
) -> TestResult:
    addresses = batch.partition_metadata.request.tests
    others = f"+{len(addresses) - 1}" if addresses[1:] else ""
    xml = junit.to_text(verdict.report).replace(f"{REPOSITORY}/", "").encode()
    report = await engine.snapshot(
        await engine.created({f"{addresses[0].path_safe_spec}{others}.xml".lstrip("."): xml})
    )
    if not run.result:
        nothing = TestResult.no_tests_found_in_batch(batch, options.test.output)
        return replace(nothing, xml_results=report)
    outputs, measured = run.result.output_digest, None
    if options.test.use_coverage and COVERAGE_DATA in (await engine.snapshot(outputs)).files:
        assert isinstance(run.plan, Plan)
        is_wider = run.missed or (run.plan.reach and run.plan.reach.given.inputs)
        given = run.plan.call.process.input_digest if is_wider else EMPTY_DIGEST
        data = await engine.subset(outputs, [COVERAGE_DATA])
        measured = BatchCoverage(addresses, data, await engine.subset(given, ["**/*.py"]))
    extra = await engine.unprefixed(
        await engine.subset(outputs, [f"{EXTRA_OUTPUT}/**"]), EXTRA_OUTPUT
    )
    stdout = _printable(run.result.stdout, colors=options.colors)
    stderr = _printable(run.result.stderr, colors=options.colors) if run.findings else ""
    stderr += "".join(f"{line}\n" for line in (verdict.complaint, *(h.text for h in hints)) if line)
    shown = replace(
        run.result, exit_code=verdict.status, stdout=stdout.encode(), stderr=stderr.encode()
    )
    return TestResult.from_batched_fallible_process_result(
        versions.attempts(shown),
        batch,
        options.test.output,
        coverage_data=measured,
        xml_results=report,
        extra_output=await engine.snapshot(extra),
    )


def _with_cases(record: Record, start: str, run: Run) -> Record:
    """Note which cases ran and which did not, of those whose names have this start."""

    def own(cases: Iterable[str]) -> list[str]:
        return [case for case in cases if f"{case}::".startswith(start)]

    if not (session := run.session):
        excuse = run.plan.excuse if isinstance(run.plan, NoPlan) else ""
        return replace(record, unrun=tuple((case, excuse) for case in own(run.cases) if excuse))
    reasons = dict.fromkeys(() if record.partial else session.deselected, "deselected")
    reasons.update(session.skipped_cases)
    return replace(
        record,
        unrun=tuple((case, reasons[case]) for case in own(reasons)),
        ran=" ".join(map(case_key, own(session.ran_cases))),
    )


async def report(batch: Any, tests: list[Target], run: Run, options: TestOptions) -> Report:
    name, plan = tests[0].address.spec, run.plan
    verdict = _verdict_on(tests, run, options)
    hints, skip_hints = list(_failure_hints(run)) if verdict.status else [], list(_skip_hints(run))
    await _post_notices(name, run, verdict, skip_hints)
    result = await _for_pants(batch, run, verdict, hints, options)
    output = "\n".join(versions.output_of(result)).strip()

    not_run, records = dict(verdict.not_run), []
    files = plan.expected.files if isinstance(plan, Plan) else files_of(tests)
    for test, file, record in zip(tests, files or [""] * len(tests), await pending(tests, options)):
        record = _with_cases(record, f"{file}::" if tests[1:] else "", run)
        if isinstance(plan, Plan):
            record = replace(record, hardware=plan.hardware)
        if isinstance(plan, Plan) and run.findings:
            record = replace(
                record,
                seconds=junit.seconds_of(verdict.report) / max(len(tests) - len(not_run), 1),
                flaky=verdict.is_flaky,
                series=run.findings.series,
                cases=junit.summary(verdict.report, name),
                slice=plan.slice,
                sandboxed=bool(plan.sandbox),
                inputs=run.missed.inputs,
                split=run.split_of(files_of([test])[0]) if files_of([test]) else "",
                lacked=tuple(hint.lacked for hint in (*hints, *skip_hints) if hint.lacked),
            )
        if verdict.status:
            record = replace(record, outcome=Outcome.FAILED, detail=shortened(output))
        elif file in not_run:
            reason = not_run[file]
            if run.result:
                reason = textwrap.shorten(reason, 200, placeholder=" ...")
                await post(_NO_CASE_RAN, f"- {test.address} not run: {reason}.")
            record = replace(
                record, outcome=Outcome.NOT_RUN, detail=f"Not run: {reason}.", seconds=0
            )
        elif file in verdict.empty:
            record = replace(record, outcome=Outcome.NO_CASES, seconds=0)
        else:
            record = replace(record, outcome=Outcome.PASSED)
        has_failures = record.cases and record.cases.failed
        if has_failures and (await alteration_of(test, options)).only_selects:
            record = replace(record, altered="", partial=False)
        records.append(record)

    # Pants's summary knows only passed and failed, so it is not told of the others.
    ran = tuple(t.address for t, r in zip(tests, records) if r.outcome.is_a_verdict)
    if not ran and run.result and options.test.output is ShowOutput.ALL:
        await post(None, versions.output_of(result)[0])
    if run.result:
        result = replace(result, addresses=ran) if ran else replace(result, exit_code=None)
    return Report(result, Records(tuple(records), process=result.result_metadata))
