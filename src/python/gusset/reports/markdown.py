"""Rendering a report as a GitHub step summary."""

from collections.abc import Iterable, Sequence

from gusset.files import size_text
from gusset.model.tests.results import Outcome
from gusset.quoting import block, table, text
from gusset.reports.merge import Report, Status, Tally, duration, hardware_of

_SIGNS = {Status.PASSED: "✅", Status.FAILED: "❌", Status.INCOMPLETE: "⚠️"}
# GitHub drops a summary of over 1 MiB. The page has everything.
_MOST_FAILURES, _MOST_ROWS, _LOG_TAIL = 30, 200, 4000


def render(report: Report) -> str:
    blocks = [f"## {_SIGNS[report.status]} {report.title}"]
    blocks += [f"> **{text(problem)}**" for problem in (*report.errors, *report.gaps)[:_MOST_ROWS]]
    if report.tests:
        columns = report.hardware
        rows = [
            [text(stack), *(_cell(tally.on(hardware)) for hardware in columns)]
            for stack, tally in report.by_stack.items()
        ]
        blocks += [
            _table(["Stack", *map(text, columns)], rows),
            f"In a sandbox: {report.sandboxed_text}. Cache hits: {report.cache_hits_text}. "
            f"Accelerator time saved: {duration(report.device_seconds_saved)}.",
        ]
    if report.images:
        rows = [
            [text(i.target), text(", ".join(i.platforms)), size_text(i.size), text(i.digest)]
            for i in report.images
        ]
        blocks += ["### Images", _table(["Image", "Platforms", "Size", "Digest"], rows)]
    if failed := report.with_outcome(Outcome.FAILED):
        blocks.append("### Failures")
        for test in failed[:_MOST_FAILURES]:
            blocks.append(f"#### {text(test.target)} on {text(hardware_of(test))}")
            blocks.append(block(test.detail[-_LOG_TAIL:]))
        blocks += _more(len(failed) - _MOST_FAILURES)
    if flaky := [[text(t.target), text(hardware_of(t))] for t in report.tests if t.flaky]:
        blocks += ["### Flaky: failed, then passed", _table(["Test", "Hardware"], flaky)]
    if absent := report.with_outcome(Outcome.NO_RESULT, Outcome.NOT_RUN):
        rows = [[text(test.target), test.outcome, text(test.detail[:300])] for test in absent]
        blocks += ["### Neither passed nor failed", _table(["Test", "Outcome", "Reason"], rows)]
    if cases := [list(map(text, each)) for each in report.unrun_cases]:
        blocks += [
            f"### Cases that ran on no machine ({len(cases)})",
            _table(["Case", "Reason"], cases),
        ]
    blocks += map(text, report.notes[:_MOST_ROWS])
    return "\n\n".join(blocks) + "\n"


def _cell(tally: Tally) -> str:
    return f"{_SIGNS[tally.status]} {tally.text}" if tally.tests else ""


def _more(count: int) -> list[str]:
    return [f"And {count} more, which the HTML page has."] if count > 0 else []


def _table(header: Sequence[str], rows: Sequence[Iterable[str]]) -> str:
    return "\n\n".join([table(header, rows[:_MOST_ROWS]), *_more(len(rows) - _MOST_ROWS)])
