"""`./pants test --use-coverage`, with the options of `[coverage-py]`."""

from pants.backend.python.goals.coverage_py import CoverageSubsystem
from pants.backend.python.target_types import PythonSourceField
from pants.core.goals.test import (
    ConsoleCoverageReport,
    CoverageDataCollection,
    CoverageReport,
    CoverageReports,
    FilesystemCoverageReport,
)
from pants.core.util_rules.distdir import DistDir
from pants.engine.rules import rule
from pants.engine.unions import UnionRule
from pants.util.logging import LogLevel

from gusset.backend import engine, processes
from gusset.backend.beside_pants import BesidePants
from gusset.backend.inputs.closures import closure_of
from gusset.backend.tests.planning import coverage_config
from gusset.backend.tests.reporting import BatchCoverage
from gusset.model.tests.coverage import COVERAGE_INPUTS, COVERAGE_REPORTS, CoverageRequest

_FIRST_FILE = {"html": "htmlcov/index.html", "raw": ".coverage"}


class AllCoverage(CoverageDataCollection[BatchCoverage]):
    element_type = BatchCoverage


@rule(desc="Report coverage", level=LogLevel.DEBUG)
async def report_coverage(
    measured: AllCoverage, options: CoverageSubsystem, dist: DistDir, beside: BesidePants
) -> CoverageReports:
    if options.global_report:
        targets = tuple(await engine.all_targets())
    else:
        targets = await closure_of(address for batch in measured for address in batch.addresses)
    sources = await engine.python_sources(t for t in targets if t.has_field(PythonSourceField))
    snapshot = sources.source_files.snapshot
    config, config_digest = await coverage_config(options)
    inputs, entries = [config_digest], await engine.entries(snapshot.digest)
    for number, batch in enumerate(measured):
        entries |= await engine.entries(batch.sources)
        inputs.append(await engine.prefixed(batch.digest, f"{COVERAGE_INPUTS}/{number}"))
    kinds = tuple(kind.value for kind in options.report)
    everything = tuple(file for file in snapshot.files if file.endswith(".py"))
    call = await processes.prepare(
        CoverageRequest(config, kinds, everything if options.global_report else ()),
        "Report coverage",
        inputs=await engine.merged(*inputs, await engine.written(entries.values())),
        output_directories=[COVERAGE_REPORTS],
    )
    summary, outputs = await processes.run_for_files(call)
    too_little = summary.percent < (options.fail_under or 0)
    directory = options.output_dir(dist)
    if beside.has_tests:  # Pants writes its own reports there.
        directory /= "gusset"
    reports: list[CoverageReport] = []
    for kind in kinds:
        if kind == "console":
            reports.append(ConsoleCoverageReport(too_little, summary.table))
            continue
        files = await engine.subset(outputs, [f"{COVERAGE_REPORTS}/{kind}/**"])
        written = await engine.snapshot(
            await engine.unprefixed(files, f"{COVERAGE_REPORTS}/{kind}")
        )
        first = directory / _FIRST_FILE.get(kind, f"coverage.{kind}")
        reports.append(FilesystemCoverageReport(too_little, written, directory, first, kind))
    return CoverageReports(tuple(reports))


EXTRA_RULES = [UnionRule(CoverageDataCollection, AllCoverage)]
