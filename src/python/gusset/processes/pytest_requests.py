"""The requests of the processes that come before, beside and after a run of pytest."""

from __future__ import annotations

from dataclasses import dataclass

from gusset.stacks.sources.spec import Tree
from gusset.store.pins import Environment, Package
from gusset.testing.spec import PytestRun

COVERAGE_INPUTS = ".gusset/measured"
COVERAGE_REPORTS = ".gusset/reports"


@dataclass(frozen=True)
class DownstreamRequest:
    run: PytestRun
    package: Package
    tree: Tree
    path: str


@dataclass(frozen=True)
class CoverageRequest:
    config: str
    reports: tuple[str, ...]
    files: tuple[str, ...]  # To report on even if no test imported them.


@dataclass(frozen=True)
class FetchRequest:
    environment: Environment
    archives: tuple[Package, ...]
    trees: tuple[Tree, ...]
