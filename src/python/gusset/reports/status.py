"""Rendering a report for programs: the status JSON, and shields.io endpoint badges."""

import re
from typing import Any

from gusset.files import size_text
from gusset.model import codec
from gusset.model.tests.results import Outcome
from gusset.reports.merge import Report, Status, Tally, hardware_of
from gusset.vendors.registry import KINDS

FORMAT = 1

_COLORS = {Status.PASSED: "brightgreen", Status.FAILED: "red", Status.INCOMPLETE: "yellow"}


def document(report: Report) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "state": report.status,
        "commits": report.commits,
        "counts": {
            outcome: report.tally.count(outcome)
            for outcome in Outcome
            if outcome is not Outcome.NO_CASES
        },
        "cases_not_run": [{"case": case, "reason": why} for case, why in report.unrun_cases],
        "problems": [*report.errors, *report.gaps],
        "notes": report.notes,
        "cache_hits": {where: report.cache_hits[where] for where in ("local", "remote")},
        "device_seconds_saved": round(report.device_seconds_saved, 1),
        "images": report.images,
        "tests": [
            {
                "target": test.target,
                "stack": test.stack,
                "hardware": hardware_of(test),
                "outcome": test.outcome,
                "flaky": test.flaky,
                "cache": test.cache,
                "sandboxed": test.sandboxed,
                "seconds": round(test.seconds, 2),
            }
            for test in report.tests
        ],
    }


def badges(report: Report) -> dict[str, dict[str, Any]]:
    """Make badges by file name: one for all tests, and one for each stack, hardware and image."""
    found = {"tests": _badge("tests", report.headline, _COLORS[report.status])}
    tallies = {f"stack-{name}": (name, tally) for name, tally in report.by_stack.items()}
    for kind in KINDS:
        tests = tuple(test for test in report.tests if test.kind == kind)
        tallies[kind] = (f"{kind.upper()} tests", Tally(tests))
    for name, (label, tally) in tallies.items():
        color = _COLORS[report.status_of(tally)] if tally.tests else "lightgrey"
        found[name] = _badge(
            label, tally.text + (", results missing" if report.gaps else ""), color
        )
    for image in report.images:
        name = f"image-{image.target.lstrip('/:')}"
        found[name] = _badge(image.target, size_text(image.size), "blue")
    files: dict[str, dict[str, Any]] = {}
    for name, badge in found.items():
        plain = re.sub(r"[^\w.-]", "-", name, flags=re.ASCII)[:100]
        files[f"{plain}-{codec.digest(name)[:8]}" if plain in files else plain] = badge
    return {f"{name}.json": badge for name, badge in files.items()}


def _badge(label: str, message: str, color: str) -> dict[str, Any]:
    return {"schemaVersion": 1, "label": label, "message": message, "color": color}


def absent_badge(name: str) -> dict[str, Any]:
    return _badge(name.partition("-")[2], "no results", "lightgrey")
