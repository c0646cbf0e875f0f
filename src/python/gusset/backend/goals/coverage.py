"""`./pants test --use-coverage`, with the options of `[coverage-py]`."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass

from pants.backend.python.goals.coverage_py import CoverageSubsystem
from pants.backend.python.target_types import PythonSourceField
from pants.build_graph.address import Address
from pants.core.goals.test import (
    ConsoleCoverageReport,
    CoverageData,
    CoverageDataCollection,
    CoverageReport,
    CoverageReports,
    FilesystemCoverageReport,
)
from pants.core.util_rules.distdir import DistDir
from pants.engine.fs import Digest
from pants.engine.rules import Rule, collect_rules, rule
from pants.engine.unions import UnionRule
from pants.util.logging import LogLevel

from gusset.backend import engine, programs
from gusset.backend.pytest_runs import coverage_config
from gusset.processes.pytest_requests import COVERAGE_INPUTS, COVERAGE_REPORTS, CoverageRequest

_FIRST_FILE = {"html": "htmlcov/index.html", "raw": ".coverage"}


@dataclass(frozen=True)
class Measured(CoverageData):
    addresses: tuple[Address, ...]
    digest: Digest


class AllMeasured(CoverageDataCollection[Measured]):
    element_type = Measured


@rule(desc="Report coverage", level=LogLevel.DEBUG)
async def report_coverage(
    measured: AllMeasured, options: CoverageSubsystem, dist: DistDir
) -> CoverageReports:
    if options.global_report:
        targets = tuple(await engine.all_targets())
    else:
        targets = await engine.closure(address for each in measured for address in each.addresses)
    sources = await engine.python_sources(t for t in targets if t.has_field(PythonSourceField))
    snapshot = sources.source_files.snapshot
    config, config_digest = await coverage_config(options)
    inputs = [snapshot.digest, config_digest]
    for number, each in enumerate(measured):
        inputs.append(await engine.prefixed(each.digest, f"{COVERAGE_INPUTS}/{number}"))
    kinds = tuple(kind.value for kind in options.report)
    everything = tuple(file for file in snapshot.files if file.endswith(".py"))
    result = await programs.succeed(
        await programs.process(
            "report_coverage",
            CoverageRequest(config, kinds, everything if options.global_report else ()),
            "Report coverage",
            inputs=await engine.merged(*inputs),
            output_directories=[COVERAGE_REPORTS],
        )
    )
    summary = json.loads(result.stdout)
    too_little = summary["total"] < (options.fail_under or 0)
    directory = options.output_dir(dist)
    reports: list[CoverageReport] = []
    for kind in kinds:
        if kind == "console":
            reports.append(ConsoleCoverageReport(too_little, summary["table"]))
            continue
        files = await engine.subset(result.output_digest, [f"{COVERAGE_REPORTS}/{kind}/**"])
        written = await engine.snapshot(
            await engine.unprefixed(files, f"{COVERAGE_REPORTS}/{kind}")
        )
        first = directory / _FIRST_FILE.get(kind, f"coverage.{kind}")
        reports.append(FilesystemCoverageReport(too_little, written, directory, first, kind))
    return CoverageReports(tuple(reports))


def rules() -> Iterable[Rule | UnionRule]:
    return [*collect_rules(), UnionRule(CoverageDataCollection, AllMeasured)]
