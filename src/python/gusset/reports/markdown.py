"""A report as a GitHub step summary."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from gusset.quoting import block, text
from gusset.reports import wording
from gusset.reports.merge import INCOMPLETE, Report, Tally, hardware_of
from gusset.reports.runs import FAILED, NO_RESULT, NOT_RUN, PASSED
from gusset.store.progress import size_text

_SIGNS = {PASSED: "✅", FAILED: "❌", INCOMPLETE: "⚠️"}
# GitHub drops a summary of over 1 MiB. The page has everything.
_MOST_FAILURES, _MOST_ROWS, _LOG_TAIL = 30, 200, 4000


def render(report: Report) -> str:
    blocks = [f"## {_SIGNS[report.state]} {wording.title(report)}"]
    blocks += [f"> **{text(problem)}**" for problem in (*report.errors, *report.gaps)[:_MOST_ROWS]]
    if report.tests:
        columns = report.hardware
        rows = [
            [text(stack), *(_cell(report.select(stack=stack, hardware=name)) for name in columns)]
            for stack in report.stacks
        ]
        blocks += [
            _table(["Stack", *map(text, columns)], rows),
            f"Cache hits: {wording.cache_hits(report)}. "
            f"Accelerator time saved: {wording.duration(report.device_seconds_saved)}.",
        ]
    if report.images:
        rows = [
            [text(i.target), text(", ".join(i.platforms)), size_text(i.size), text(i.digest)]
            for i in report.images
        ]
        blocks += ["### Images", _table(["Image", "Platforms", "Size", "Digest"], rows)]
    if failed := report.with_outcome(FAILED):
        blocks.append("### Failures")
        for test in failed[:_MOST_FAILURES]:
            blocks.append(f"#### {text(test.target)} on {text(hardware_of(test))}")
            blocks.append(block(test.detail[-_LOG_TAIL:]))
        blocks += _more(len(failed) - _MOST_FAILURES)
    if flaky := [[text(t.target), text(hardware_of(t))] for t in report.tests if t.flaky]:
        blocks += ["### Flaky: failed, then passed", _table(["Test", "Hardware"], flaky)]
    if absent := report.with_outcome(NO_RESULT, NOT_RUN):
        rows = [[text(test.target), test.outcome, text(test.detail[:300])] for test in absent]
        blocks += ["### Neither passed nor failed", _table(["Test", "Outcome", "Reason"], rows)]
    blocks += map(text, report.notes[:_MOST_ROWS])
    return "\n\n".join(blocks) + "\n"


def _cell(tally: Tally) -> str:
    return f"{_SIGNS[tally.state]} {tally.text}" if tally.tests else ""


def _more(count: int) -> list[str]:
    return [f"And {count} more, which the HTML page has."] * (count > 0)


def _table(header: Sequence[str], rows: Sequence[Iterable[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows[:_MOST_ROWS]]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join([table, *_more(len(rows) - _MOST_ROWS)])
