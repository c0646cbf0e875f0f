"""Rendering a report as one HTML page, with no script and nothing to fetch."""

import time
from collections.abc import Iterable, Iterator

from gusset.files import size_text
from gusset.model.tests.results import Outcome, Record
from gusset.quoting import Markup, element
from gusset.reports.merge import Report, Status, Tally, duration, hardware_of
from gusset.reports.plots import plot

_SIGNS = {Status.PASSED: "✓", Status.FAILED: "✕", Status.INCOMPLETE: "!"}
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = Markup("""
:root { color-scheme: light dark; --text: #1f2328; --dim: #59636e; --line: #d1d9e0;
  --page: #fff; --panel: #f6f8fa; --run: #0969da; --good: #116329; --good-bg: #dafbe1;
  --bad: #a40e26; --bad-bg: #ffebe9; --open: #7d4e00; --open-bg: #fff8c5 }
@media (prefers-color-scheme: dark) { :root { --text: #f0f6fc; --dim: #9198a1; --line: #3d444d;
  --page: #0d1117; --panel: #151b23; --run: #4493f8; --good: #56d364; --good-bg: #12261e;
  --bad: #ff7b72; --bad-bg: #2d1517; --open: #e3b341; --open-bg: #272115 } }
body { font: 15px/1.45 system-ui, sans-serif; color: var(--text); background: var(--page);
  max-width: 1080px; margin: 24px auto; padding: 0 16px; overflow-wrap: anywhere }
h1 { font-size: 22px; margin: 0 0 8px; padding: 12px 16px; border-radius: 8px }
h2 { font-size: 17px; margin: 24px 0 8px }
h3 { font-size: 14px; margin: 12px 0 4px }
p { margin: 6px 0 }
.dim, dt, th { color: var(--dim) }
.passed { color: var(--good); background: var(--good-bg) }
.failed { color: var(--bad); background: var(--bad-bg) }
.incomplete { color: var(--open); background: var(--open-bg) }
.bad { color: var(--bad) }
p.failed, p.incomplete { padding: 6px 16px; border-radius: 8px }
dl, .plots { display: flex; flex-wrap: wrap; gap: 12px; margin: 12px 0 }
dl div { flex: 1 1 180px; padding: 8px 16px; border: 1px solid var(--line); border-radius: 8px }
dd { margin: 0; font-size: 20px; font-weight: 600 }
.table { overflow-x: auto }
table { border-collapse: collapse; width: 100%; overflow-wrap: normal }
th, td { text-align: left; padding: 5px 10px; border-bottom: 1px solid var(--line) }
code, pre { font: 12.5px/1.4 ui-monospace, monospace }
pre { background: var(--panel); padding: 12px; border-radius: 8px; overflow: auto;
  max-height: 420px; margin: 6px 0;
  display: flex; flex-direction: column-reverse } /* So that it opens at the end of the log. */
summary { cursor: pointer; padding: 3px 0 }
figure { margin: 0; width: 340px; max-width: 100%; font-size: 13px }
.key::before { content: ""; display: inline-block; width: 16px; margin: 0 4px 4px 10px;
  border-top: 2px solid var(--run) }
.key.base::before { border-top: 2px dashed var(--dim) }
svg line { stroke: var(--line) }
svg text { fill: var(--dim); font-size: 11px }
circle { fill: var(--run) }
polyline { fill: none; stroke: var(--run); stroke-width: 2 }
polyline.base { stroke: var(--dim); stroke-dasharray: 5 4 }
""")


def render(report: Report) -> str:
    head = element(
        "head",
        element("meta", charset="utf-8"),
        element("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("title", report.title),
        element("style", _STYLE),
    )
    sections: dict[str, Iterable[Markup | None]] = {
        "Stacks and hardware": [_matrix(report)],
        "Failures": _failures(report),
        "Workloads": _workloads(report),
        "Images": [_images(report)],
        "Flaky: failed, then passed": [_tests(test for test in report.tests if test.flaky)],
        "Neither passed nor failed": [_absent(report)],
        "Cases that ran on no machine": [
            _table(["Case", "Reason"], ([element("code", c), why] for c, why in report.unrun_cases))
        ],
        "All results": _everything(report),
    }
    body = list(_top(report))
    for heading, parts in sections.items():
        if content := list(filter(None, parts)):
            body.append(element("section", element("h2", heading), *content))
    return f"<!doctype html>\n{element('html', head, element('body', *body), lang='en')}\n"


def _time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(seconds))


def _top(report: Report) -> Iterator[Markup]:
    yield element("h1", f"{_SIGNS[report.status]} {report.title}", class_=report.status)
    yield from (element("p", error, class_=Status.FAILED) for error in report.errors)
    yield from (element("p", gap, class_=Status.INCOMPLETE) for gap in report.gaps)
    facts = [f"Last run: {_time(report.runs[-1].finished)}."] if report.runs else []
    facts += [f"Commit {report.commits[0][:12]}."] if len(report.commits) == 1 else []
    yield element("p", " ".join([*facts, *report.notes]), class_="dim")
    figures = {
        "Passed": f"{report.tally.count(Outcome.PASSED)} of {len(report.tests)}",
        "In a sandbox": report.sandboxed_text,
        "Cache hits": report.cache_hits_text,
        "Accelerator time saved": duration(report.device_seconds_saved),
        "Runs merged": str(len(report.runs)),
    }
    cards = (element("div", element("dt", k), element("dd", v)) for k, v in figures.items())
    yield element("dl", *cards)


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> Markup | None:
    """Make a table if there are rows. A cell is a string, or a `td` if it needs a class."""

    def cell(value: str) -> str:
        is_cell = isinstance(value, Markup) and value.startswith("<td")
        return value if is_cell else element("td", value)

    lines = [element("tr", *map(cell, row)) for row in rows]
    top = element("tr", *(element("th", name, scope="col") for name in header))
    return element("div", element("table", top, *lines), class_="table") if lines else None


def _status_cell(tally: Tally, text: str) -> str:
    return (
        element("td", f"{_SIGNS[tally.status]} {text}", class_=tally.status) if tally.tests else ""
    )


def _matrix(report: Report) -> Markup | None:
    columns = report.hardware
    rows = (
        [stack, *(_status_cell(cell, cell.text) for cell in map(tally.on, columns))]
        for stack, tally in report.by_stack.items()
    )
    return _table(["Stack", *columns], rows)


def _name(test: Record) -> list[str]:
    return [element("code", test.target), f" on {hardware_of(test)}"]


def _failures(report: Report) -> Iterator[Markup]:
    failed = report.with_outcome(Outcome.FAILED)
    shown = {"open": ""} if len(failed) <= 3 else {}
    for test in failed:
        log = element("pre", element("code", test.detail))
        yield element("details", element("summary", *_name(test)), log, **shown)


def _workloads(report: Report) -> Iterator[Markup]:
    for test in report.tests:
        if test.series:
            yield element("h3", *_name(test), f": {test.outcome}")
            yield element("div", *map(plot, test.series), class_="plots")


def _images(report: Report) -> Markup | None:
    rows = (
        [i.target, ", ".join(i.platforms), size_text(i.size), element("code", i.digest)]
        for i in report.images
    )
    return _table(["Image", "Platforms", "Size", "Digest"], rows)


def _absent(report: Report) -> Markup | None:
    rows = (
        [element("code", test.target), _status_cell(Tally((test,)), test.outcome), test.detail]
        for test in report.with_outcome(Outcome.NO_RESULT, Outcome.NOT_RUN)
    )
    return _table(["Test", "Outcome", "Reason"], rows)


def _tests(tests: Iterable[Record]) -> Markup | None:
    rows = (
        [
            element("code", test.target),
            hardware_of(test),
            _status_cell(Tally((test,)), test.outcome),
            duration(test.seconds) if test.seconds else "",
            test.cache,
            "yes" if test.sandboxed else "",
        ]
        for test in tests
    )
    return _table(["Test", "Hardware", "Outcome", "Time", "Cache", "Sandbox"], rows)


def _everything(report: Report) -> Iterator[Markup]:
    rows = (
        [_time(run.finished), run.lane, run.host, run.commit[:12], Tally(run.tests).text]
        for run in report.runs
    )
    runs = _table(["Finished", "Lane", "Machine", "Commit", "Tests"], rows)
    for name, table in (("Tests", _tests(report.tests)), ("Runs", runs)):
        if table:
            yield element("details", element("summary", name), table)
