"""pytest-cov's report and its threshold, for all of a run's tests together."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping

from pants.build_graph.address import Address
from pants.engine.fs import EMPTY_DIGEST, Digest
from pants.engine.process import ProcessCacheScope
from pants.engine.target import Tags, Target

from gusset.backend import engine, processes
from gusset.backend.execution.options import TestOptions, alteration_of
from gusset.backend.execution.plans import Plan
from gusset.backend.inputs.data_files import file_at, read_files
from gusset.backend.inputs.inference import FirstParty
from gusset.backend.inputs.pytest_config import pytest_config_for
from gusset.backend.last_writes import LastWrites, write_last
from gusset.backend.notices import post_now
from gusset.backend.targets.tests import ShardField, ShardsField, SkipTestsField, TakesMarkedField
from gusset.backend.tests.records import post_coverage
from gusset.backend.tests.running import Run
from gusset.backend.tests.shares import files_of
from gusset.backend.versions import Get
from gusset.backend.working_tree import WorkingTree
from gusset.inference.paths import parent
from gusset.model.execution.findings import CoverageSettings
from gusset.model.stacks.pins import Environment
from gusset.model.tests.coverage import (
    COVERAGE_INPUTS,
    COVERAGE_REPORTS,
    CoverageSummary,
    SuiteCoverageRequest,
)
from gusset.model.tests.results import LaneCoverage
from gusset.model.tests.run import PYTEST_COV_DATA, OnThisMachine, PytestRun

Runs = Mapping[tuple[Address, ...], Run]


async def _root_of(file: str) -> str:
    return (await pytest_config_for(parent(file))).collection.root


def _parts(tests: list[Target]) -> set[tuple[str, bool, int, int]]:
    """List the files of some tests, each with whether it is the marked half, and with its shard."""
    return {
        (file, is_marked, test[ShardField].value, test[ShardsField].value)
        for test in tests
        for file in files_of([test])
        for is_marked in (False, True)
        if test[TakesMarkedField].value in (None, is_marked)
    }


async def _rest_of_the_suite(
    root: str, tests: list[Target], *, first_only: bool
) -> tuple[tuple[str, ...], ...]:
    """For each file's cases with these settings that a run lacks, name the tests that have them."""
    here, elsewhere = _parts(tests), dict[tuple[str, bool, int, int], list[str]]()
    for test in await engine.all_targets():
        if not (test.get(SkipTestsField).value or "nightly" in (test.get(Tags).value or ())):
            for half in _parts([test]) - here:
                elsewhere.setdefault(half, []).append(test.address.spec)
    rest = set()
    for (file, *_), addresses in elsewhere.items():
        if await _root_of(file) == root:
            rest.add(tuple(addresses))
            if first_only:
                break
    return tuple(sorted(rest))


async def _selects_cases(tests: list[Target], options: TestOptions) -> bool:
    for test in tests:
        if (await alteration_of(test, options)).only_selects:
            return True
    return False


def _environment_on_this_machine(runs: list[Run]) -> tuple[Environment | None, Digest]:
    """Take a test's packages and built wheels, but download none that only a cluster has."""
    for call in (run.plan.call for run in runs if isinstance(run.plan, Plan)):
        if isinstance(call.request, PytestRun) and isinstance(call.request.place, OnThisMachine):
            return call.request.environment, call.wheels
    return None, EMPTY_DIGEST


async def _report(
    root: str, settings: CoverageSettings, runs: list[Run], options: TestOptions
) -> CoverageSummary:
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
    source_roots = tuple(sorted(ours.modules.source_roots))
    lists_files = options.is_a_lane and bool(settings.fail_under)
    environment, wheels = _environment_on_this_machine(runs)
    call = await processes.prepare(
        SuiteCoverageRequest(settings, environment, source_roots, directory, lists_files),
        "Report coverage",
        inputs=await engine.merged(*inputs),
        wheels=wheels,
        output_directories=[COVERAGE_REPORTS],
        cache_scope=ProcessCacheScope.SUCCESSFUL,
    )
    summary, outputs = await processes.run_for_files(call)
    files = await engine.unprefixed(outputs, COVERAGE_REPORTS)
    await write_last(LastWrites(tuple((await engine.contents(files)).items())))
    await post_now(f"Coverage, with its data in {directory}:", summary.table.rstrip())
    return summary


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
        summary = await _report(root, settings, own, options)
        if not settings.fail_under:
            continue
        tests = await engine.targets(address for addresses in runs for address in addresses)
        rest = await _rest_of_the_suite(root, tests, first_only=not options.is_a_lane)
        if options.is_a_lane:
            name = ", ".join(settings.sources) or "the code"
            name += f" in {root}" if root else ""
            await post_coverage(
                LaneCoverage(name, settings.fail_under, summary.precision, summary.files, rest)
            )
        said, percent = f"Required test coverage of {settings.fail_under:g}%", summary.percent
        if options.is_a_lane:  # Even one that has every file may lack them on another stack.
            said += f" is for ./gusset report to judge. This lane covers {percent:.2f}%"
        elif summary.is_enough:
            said += f" reached. Total coverage: {percent:.2f}%"
        elif is_asked or not (rest or await _selects_cases(tests, options)):
            said = f"FAIL {said} not reached. Total coverage: {percent:.2f}%"
            complaints.append(said)
        else:
            said += f" is for the whole suite. This part of it covers {percent:.2f}%"
        await post_now(said, "")
    return complaints
