"""Combining the coverage that tests measured."""

from dataclasses import dataclass

from gusset.model.requests import Request

COVERAGE_INPUTS = ".gusset/measured"
COVERAGE_REPORTS = ".gusset/reports"


@dataclass(frozen=True)
class CoverageSummary:
    percent: float
    table: str


@dataclass(frozen=True)
class CoverageRequest(Request[CoverageSummary]):
    handler = "processes.report_coverage:report"

    config: str
    reports: tuple[str, ...]
    files: tuple[str, ...]  # To report on even if no test imported them.
