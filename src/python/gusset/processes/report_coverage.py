"""Combines the coverage of tests, writes its reports, and prints the total and the table."""

from __future__ import annotations

import io
import json
from pathlib import Path

import coverage

from gusset import codec
from gusset.errors import GussetError
from gusset.processes.pytest_requests import COVERAGE_INPUTS, COVERAGE_REPORTS, CoverageRequest
from gusset.store.fetch import Fetcher


def main(fetcher: Fetcher, text: str) -> int:
    request = codec.loads(CoverageRequest, text)
    output = Path(COVERAGE_REPORTS)
    for report in ("raw", *request.reports):
        (output / report).mkdir(parents=True, exist_ok=True)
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
    print(json.dumps({"total": total, "table": table.getvalue()}))
    return 0
