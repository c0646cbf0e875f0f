"""Combines the coverage of tests, and writes its reports."""

import io
import json
import os
from pathlib import Path

import coverage
from coverage.results import should_fail_under

from gusset.errors import GussetError
from gusset.model.tests.coverage import (
    COVERAGE_INPUTS,
    COVERAGE_REPORTS,
    CoverageRequest,
    CoverageSummary,
    SuiteCoverageRequest,
)
from gusset.model.tests.results import FileCoverage
from gusset.model.tests.run import PYTEST_COV_DATA
from gusset.store.context import Context


def report(context: Context, request: CoverageRequest) -> CoverageSummary:
    output = Path(COVERAGE_REPORTS)
    for name in ("raw", *request.reports):
        (output / name).mkdir(parents=True, exist_ok=True)
    table = io.StringIO()
    try:
        merged = coverage.Coverage(output / "raw/.coverage", config_file=request.config or False)
        merged.set_option("run:relative_files", True)
        merged.set_option("run:parallel", False)
        merged.combine([str(path) for path in Path(COVERAGE_INPUTS).glob("*/.gusset/coverage")])
        if request.files:
            merged.get_data().touch_files(request.files)
        merged.save()
        total = merged.report(file=table)
        if "html" in request.reports:
            merged.html_report(directory=str(output / "html/htmlcov"))
        for name in {"xml", "json", "lcov"}.intersection(request.reports):
            getattr(merged, f"{name}_report")(outfile=str(output / name / f"coverage.{name}"))
    except coverage.CoverageException as error:
        raise GussetError(
            f"coverage.py could not report: {error}\nCheck [coverage-py].filter and its config."
        ) from None
    return CoverageSummary(total, table.getvalue())


def report_for_pytest_cov(context: Context, request: SuiteCoverageRequest) -> CoverageSummary:
    settings, table = request.settings, io.StringIO()
    reports, output = dict(settings.reports), Path(COVERAGE_REPORTS, request.directory)
    output.mkdir(parents=True)

    def place(kind: str, usual: str) -> str:
        given = os.path.normpath(reports[kind])
        if kind.endswith("append") or given == "." or given.startswith(("/", "..")):
            return str(output / usual)
        Path(COVERAGE_REPORTS, given).parent.mkdir(parents=True, exist_ok=True)
        return os.path.join(COVERAGE_REPORTS, given)

    try:
        merged = coverage.Coverage(output / ".coverage", config_file=settings.config or False)
        merged.set_option("run:relative_files", True)
        merged.set_option("run:parallel", False)
        merged.combine([str(path) for path in Path(COVERAGE_INPUTS).glob(f"*/{PYTEST_COV_DATA}")])
        if not merged.get_data().has_arcs():
            merged.get_data().add_lines({})  # It touches no file while it is empty.
        merged.get_data().touch_files(_all_sources(request))
        merged.save()
        terminal = reports.get("term-missing", reports.get("term"))
        total = merged.report(
            file=table,
            ignore_errors=True,
            show_missing="term-missing" in reports or None,
            skip_covered=terminal == "skip-covered" or None,
        )
        if "html" in reports:
            merged.html_report(directory=place("html", "htmlcov"), ignore_errors=True)
        for name in {"xml", "json", "lcov"}.intersection(reports):
            write = getattr(merged, f"{name}_report")
            write(outfile=place(name, f"coverage.{name}"), ignore_errors=True)
        for name in {"markdown", "markdown-append"}.intersection(reports):
            with open(place(name, "coverage.md"), "w") as file:
                merged.report(file=file, ignore_errors=True, output_format="markdown")
        files = _missed_in_each_file(merged) if request.lists_files else ()
    except coverage.exceptions.NoDataError:
        return CoverageSummary(0, "", not settings.fail_under)
    except coverage.CoverageException as error:
        raise GussetError(f"coverage.py could not report: {error}\nCheck its settings.") from None
    precision, shown = merged.config.precision, "" if terminal is None else table.getvalue()
    is_enough = not should_fail_under(total, settings.fail_under, precision)
    return CoverageSummary(total, shown, is_enough, precision, files)


def _missed_in_each_file(merged: coverage.Coverage) -> tuple[FileCoverage, ...]:
    listing, files = Path(COVERAGE_INPUTS, "all.json"), []
    merged.json_report(outfile=str(listing), ignore_errors=True)
    for path, found in json.loads(listing.read_bytes())["files"].items():
        total = found["summary"]["num_statements"] + found["summary"].get("num_branches", 0)
        branches = (f"{start}>{end}" for start, end in found.get("missing_branches", ()))
        missed = " ".join([*map(str, found["missing_lines"]), *branches])
        files.append(FileCoverage(path, total, missed))
    return tuple(files)


def _all_sources(request: SuiteCoverageRequest) -> set[str]:
    """Have coverage.py list the files that count, whether or not a test imported them."""
    directories = []
    for name in request.settings.sources:
        as_a_package = (os.path.join(root, *name.split(".")) for root in request.source_roots)
        directories += list(filter(os.path.isdir, (name, *as_a_package)))[:1]
    if not directories:
        return set()
    idle = coverage.Coverage(None, config_file=request.settings.config or False, source=directories)
    idle.set_option("run:relative_files", True)
    idle.set_option("run:disable_warnings", ["no-data-collected", "module-not-imported"])
    idle.start()
    idle.stop()
    return {path for path in idle.get_data().measured_files() if not path.startswith(".gusset/")}
