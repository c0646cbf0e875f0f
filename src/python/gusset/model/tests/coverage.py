"""Combining the coverage that tests measured."""

from dataclasses import dataclass
from typing import Optional

from gusset.model.execution.findings import CoverageSettings
from gusset.model.requests import Request
from gusset.model.stacks.pins import Environment
from gusset.model.tests.results import FileCoverage

COVERAGE_INPUTS = ".gusset/measured"
COVERAGE_REPORTS = ".gusset/reports"


@dataclass(frozen=True)
class CoverageSummary:
    percent: float
    table: str
    is_enough: bool = True
    precision: int = 0
    files: tuple[FileCoverage, ...] = ()


@dataclass(frozen=True)
class CoverageRequest(Request[CoverageSummary]):
    handler = "processes.report_coverage:report"

    config: str
    reports: tuple[str, ...]
    files: tuple[str, ...]  # To report on even if no test imported them.


@dataclass(frozen=True)
class SuiteCoverageRequest(Request[CoverageSummary]):
    """Do for all tests together what pytest-cov does at the end of a run."""

    handler = "processes.report_pytest_cov:report"

    settings: CoverageSettings
    environment: Optional[Environment]  # A test's. Without one, Gusset's coverage.py reports.
    source_roots: tuple[str, ...]
    directory: str  # For the data, and the reports that are given no place in the repository.
    lists_files: bool  # So that other lanes' coverage can be added.
