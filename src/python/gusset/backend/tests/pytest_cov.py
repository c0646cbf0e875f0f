"""pytest-cov's report and its threshold, for all of a run's tests together."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping

from pants.build_graph.address import Address
from pants.engine.process import ProcessCacheScope
from pants.engine.target import Tags, Target

from gusset.backend import engine, processes
from gusset.backend.execution.options import TestOptions, alteration_of
from gusset.backend.inputs.data_files import file_at, read_files
from gusset.backend.inputs.inference import FirstParty
from gusset.backend.inputs.pytest_config import pytest_config_for
from gusset.backend.last_writes import LastWrites, write_last
from gusset.backend.notices import post_now
from gusset.backend.targets.tests import SkipTestsField, TakesMarkedField
from gusset.backend.tests.running import Run
from gusset.backend.tests.shares import files_of
from gusset.backend.versions import Get
from gusset.backend.working_tree import WorkingTree
from gusset.inference.paths import parent
from gusset.model.execution.findings import CoverageSettings
from gusset.model.tests.coverage import COVERAGE_INPUTS, COVERAGE_REPORTS, SuiteCoverageRequest
from gusset.model.tests.run import PYTEST_COV_DATA

Runs = Mapping[tuple[Address, ...], Run]


async def _root_of(file: str) -> str:
    return (await pytest_config_for(parent(file))).collection.root


def _halves(tests: list[Target]) -> set[tuple[str, bool]]:
    """List the files of some tests, each with whether that is its marked or its other cases."""
    return {
        (file, is_marked)
        for test in tests
        for file in files_of([test])
        for is_marked in (False, True)
        if test[TakesMarkedField].value in (None, is_marked)
    }


async def _is_the_whole_suite(root: str, runs: Runs, options: TestOptions) -> bool:
    """Say whether a run has all cases with these settings, on one stack or another."""
    tests = await engine.targets(address for addresses in runs for address in addresses)
    usual = [
        test
        for test in await engine.all_targets()
        if not (test.get(SkipTestsField).value or "nightly" in (test.get(Tags).value or ()))
    ]
    for file, _ in _halves(usual) - _halves(tests):
        if await _root_of(file) == root:
            return False
    for test in tests:
        if (await alteration_of(test, options)).only_selects:
            return False
    return True


async def _report(
    root: str, settings: CoverageSettings, runs: list[Run], options: TestOptions
) -> tuple[float, bool]:
    tree, ours = await Get(WorkingTree), await Get(FirstParty)
    wanted = (p for p in tree.files if p.endswith(".py") or p == settings.config)
    inputs = [
        await read_files(
            tree.root, [file_at(tree, p) for p in wanted if tree.real_path(p) in tree.files]
        )
    ]
    for number, run in enumerate(runs):
        assert run.result
        data = await engine.subset(run.result.output_digest, [PYTEST_COV_DATA])
        inputs.append(await engine.prefixed(data, f"{COVERAGE_INPUTS}/{number}"))
    directory = posixpath.join(options.dist, "coverage", root).rstrip("/")
    call = await processes.prepare(
        SuiteCoverageRequest(settings, tuple(sorted(ours.modules.source_roots)), directory),
        "Report coverage",
        inputs=await engine.merged(*inputs),
        output_directories=[COVERAGE_REPORTS],
        cache_scope=ProcessCacheScope.SUCCESSFUL,
    )
    summary, outputs = await processes.run_for_files(call)
    files = await engine.unprefixed(outputs, COVERAGE_REPORTS)
    await write_last(LastWrites(tuple((await engine.contents(files)).items())))
    await post_now(f"Coverage, with its data in {directory}:", summary.table.rstrip())
    return summary.percent, summary.is_enough


async def report_coverage(runs: Runs, options: TestOptions) -> list[str]:
    """Report, and return the reasons why the run fails."""
    suites: dict[tuple[str, CoverageSettings], list[Run]] = {}
    for addresses, run in runs.items():
        if run.session and run.session.coverage and not run.session.only_looked:
            (file,) = files_of(await engine.targets(addresses[:1]))
            suites.setdefault((await _root_of(file), run.session.coverage), []).append(run)
    complaints = []
    is_asked = any(word.startswith("--cov-fail-under") for word in options.alterations.arguments)
    for (root, settings), own in suites.items():
        percent, is_enough = await _report(root, settings, own, options)
        if not settings.fail_under:
            continue
        said = f"Required test coverage of {settings.fail_under:g}%"
        if is_enough:
            said += f" reached. Total coverage: {percent:.2f}%"
        elif is_asked or await _is_the_whole_suite(root, runs, options):
            said = f"FAIL {said} not reached. Total coverage: {percent:.2f}%"
            complaints.append(said)
        else:
            said += f" is for the whole suite. This part of it covers {percent:.2f}%"
        await post_now(said, "")
    return complaints
