"""Combines the coverage of tests, and writes its reports."""

import io
from pathlib import Path

import coverage

from gusset.errors import GussetError
from gusset.model.tests.coverage import (
    COVERAGE_INPUTS,
    COVERAGE_REPORTS,
    CoverageRequest,
    CoverageSummary,
)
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
