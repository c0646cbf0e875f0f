"""What the summary and the page say in the same words."""

from __future__ import annotations

from gusset.reports.merge import Report


def duration(seconds: float) -> str:
    for unit, length in (("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.1f} s"


def title(report: Report) -> str:
    if report.nothing_to_run and not (report.tests or report.gaps or report.errors):
        return "No test needed to run"
    return f"{report.state.capitalize()}: {report.headline}"


def cache_hits(report: Report) -> str:
    hits = report.cache_hits
    return f"{sum(hits.values())} of {len(report.tests)} ({hits['remote']} remote)"
