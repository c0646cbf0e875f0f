"""From test targets to the process that runs them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace

from pants.backend.python.goals.coverage_py import CoverageSubsystem
from pants.backend.python.subsystems.pytest import PyTest
from pants.core.goals.test import TestExtraEnv, TestSubsystem
from pants.core.util_rules.config_files import ConfigFilesRequest
from pants.core.util_rules.distdir import DistDir
from pants.engine.fs import EMPTY_DIGEST, Digest
from pants.engine.process import Process, ProcessCacheScope
from pants.engine.rules import Rule, collect_rules, rule
from pants.engine.target import Target
from pants.util.frozendict import FrozenDict

from gusset.backend import engine, programs
from gusset.backend.builds import git_tree
from gusset.backend.hardware import Placement
from gusset.backend.imports import imported_packages
from gusset.backend.locks import read_lock
from gusset.backend.options import GussetOptions
from gusset.backend.products import LockedStack
from gusset.backend.runnable_images import image_of
from gusset.backend.stacks import stack_of
from gusset.backend.targets import tests as fields
from gusset.backend.targets.fields import StackField, TestImageField
from gusset.errors import GussetError, choices
from gusset.platforms import host_platform
from gusset.processes.image_test_request import ImageTestRequest
from gusset.processes.pytest_requests import DownstreamRequest
from gusset.stacks.sources.spec import Tree
from gusset.store.pins import Package, canonical_name
from gusset.testing.spec import COVERAGE_DATA, EXTRA_OUTPUT, NO_COVERAGE, Coverage, PytestRun

_COVERAGE_CONFIGS = (".coveragerc", "setup.cfg", "tox.ini", "pyproject.toml")


@dataclass(frozen=True)
class TestOptions:
    test: TestSubsystem
    pytest: PyTest
    coverage: CoverageSubsystem
    gusset: GussetOptions
    variables: FrozenDict[str, str]
    dist: str


@rule
def collect_test_options(
    test: TestSubsystem,
    pytest: PyTest,
    coverage: CoverageSubsystem,
    gusset: GussetOptions,
    extra: TestExtraEnv,
    dist: DistDir,
) -> TestOptions:
    return TestOptions(test, pytest, coverage, gusset, extra.env, str(dist.relpath))


@dataclass(frozen=True)
class Suite:
    """What differs between this repository's tests and a package's own."""

    packages: tuple[Package, ...]
    arguments: tuple[str, ...]
    inputs: Digest = EMPTY_DIGEST
    source_roots: tuple[str, ...] = ()
    coverage: Coverage = NO_COVERAGE
    upstream: tuple[Package, Tree] | None = None


async def coverage_config(options: CoverageSubsystem) -> tuple[str, Digest]:
    digest = await engine.config_files(options.config_request)
    found = (await engine.snapshot(digest)).files
    return options.config or next((name for name in _COVERAGE_CONFIGS if name in found), ""), digest


async def _own_suite(tests: list[Target], locked: LockedStack, options: TestOptions) -> Suite:
    closure = await engine.closure(test.address for test in tests)
    available = frozenset(locked.slicer.packages)
    imported: set[str] = set()
    if not tests[0][TestImageField].value:  # An image brings its own packages.
        imported = await imported_packages(tests[0].address, closure, locked.stack, available)
    sources = await engine.python_sources(closure)
    files = [test[fields.TestSourceField].file_path for test in tests]
    pytest = options.pytest
    inputs = [
        sources.source_files.snapshot.digest,
        await engine.config_files(_pytest_config(pytest, files)),
    ]
    coverage = NO_COVERAGE
    if options.test.use_coverage:
        config, digest = await coverage_config(options.coverage)
        coverage = Coverage(True, config, options.coverage.filter)
        inputs.append(digest)
    return Suite(
        locked.slicer.for_test(imported),
        (*(("-c", pytest.config) if pytest.config else ()), *pytest.args, *files),
        await engine.merged(*inputs),
        sources.source_roots,
        coverage,
    )


def _pytest_config(pytest: PyTest, files: Iterable[str]) -> ConfigFilesRequest:
    """pytest looks in every directory above a test, and for more files than Pants 2.17 knows."""
    directories = {""}
    for path in files:
        while path := os.path.dirname(path):
            directories.add(path)
    request = pytest.config_request(sorted(directories))
    names = ("pytest.toml", ".pytest.toml", ".pytest.ini")
    more = [os.path.join(directory, name) for directory in sorted(directories) for name in names]
    return ConfigFilesRequest(
        specified=request.specified,
        specified_option_name=request.specified_option_name,
        discovery=request.discovery,
        check_existence=[*request.check_existence, *more],
        check_content={
            path: b"[tool.pytest" if path.endswith(".toml") else marker
            for path, marker in request.check_content.items()
        },
    )


async def _downstream_suite(test: Target, locked: LockedStack, options: TestOptions) -> Suite:
    stack, packages = locked.stack, locked.slicer.packages
    name = canonical_name(test[fields.PackageField].value)
    if name not in packages:
        raise GussetError(
            f"{test.address}: the stack {stack.address} has no package {name!r}. "
            f"{choices(name, [pin.name for pin in packages.values() if pin.needs_build])}"
        )
    package = replace(packages[name], via=())
    sources = {source.name: source for source in stack.all_git_sources}
    if package.source in sources:
        lock, _ = await read_lock(stack)
        tree = await git_tree(lock, sources[package.source], options.gusset)
    elif package.needs_build and not package.source:
        tree = Tree(name, archive=package.sha256)
    else:
        raise GussetError(
            f"{test.address}: {stack.address} pins no sdist or git source of {name} to take tests "
            f'from.\nAdd builds={{"{name}": {{}}}} or a git_source to the stack, then run '
            f"{stack.lock_command}"
        )
    arguments = (*(test[fields.ArgsField].value or ()), *options.pytest.args)
    return Suite(
        tuple(packages.values()),
        (*arguments, test[fields.PathField].value),
        upstream=(package, tree),
    )


async def suite_of(tests: list[Target], options: TestOptions) -> tuple[LockedStack, Suite]:
    """A stale lock or a missing import is an error even where the tests could not run."""
    locked = await engine.locked(await stack_of(tests[0][StackField]), host_platform())
    if tests[0].has_field(fields.PackageField):
        return locked, await _downstream_suite(tests[0], locked, options)
    return locked, await _own_suite(tests, locked, options)


def report_file(tests: list[Target]) -> str:
    return f"{tests[0].address.path_safe_spec}{f'+{len(tests) - 1}' if tests[1:] else ''}.xml"


async def variables_of(test: Target, options: TestOptions) -> dict[str, str]:
    variables = {
        **options.variables,
        **await engine.variables(test[fields.ExtraEnvVarsField].sorted()),
    }
    # These get their values outside the key.
    for name in (*(test[fields.SecretsField].value or ()), "CUDA_VISIBLE_DEVICES"):
        variables.pop(name, None)
    return variables


async def pytest_process(
    tests: list[Target],
    locked: LockedStack,
    suite: Suite,
    placement: Placement,
    options: TestOptions,
) -> Process:
    first, debug = tests[0], options.test.debug
    installable = await engine.installable(
        locked.stack, locked.platform, locked.interpreter, suite.packages
    )
    timeouts = [
        test[fields.TimeoutField].calculate_from_global_options(options.test) or 0 for test in tests
    ]
    run = PytestRun(
        name=first.address.spec,
        environment=installable.environment,
        source_roots=suite.source_roots,
        arguments=(
            *("-o", f"junit_family={options.pytest.junit_family}"),
            *("-o", f"junit_suite_name={first.address.spec}"),
            *suite.arguments,
        ),
        variables=tuple(sorted((await variables_of(first, options)).items())),
        need=placement.need,
        hardware=placement.hardware,
        timeout=sum(timeouts) if all(timeouts) else 0,
        report=report_file(tests),
        secrets=first[fields.SecretsField].value or (),
        retries=first[fields.RetriesField].value,
        coverage=suite.coverage,
        interactive=debug,
    )
    request: object = run
    module, wheels = "run_tests", [installable.wheels]
    inputs = [suite.inputs, await engine.directory(EXTRA_OUTPUT)]
    if suite.upstream:
        module = "run_downstream_tests"
        request = DownstreamRequest(run, *suite.upstream, run.arguments[-1])
    elif first[TestImageField].value:
        image = await image_of(first, options.gusset, local=True)
        module, request = (
            "run_image_tests",
            ImageTestRequest(run, image.image, options.gusset.shm_size),
        )
        inputs.append(image.inputs)
        wheels.append(image.wheels)
    forced = debug or options.test.force
    return await programs.process(
        module,
        request,
        f"Run pytest for {run.name}",
        inputs=await engine.merged(*inputs),
        wheels=await engine.merged(*wheels),
        output_files=[run.report, COVERAGE_DATA],
        output_directories=[EXTRA_OUTPUT],
        cache_scope=ProcessCacheScope.PER_SESSION if forced else ProcessCacheScope.SUCCESSFUL,
    )


def rules() -> Iterable[Rule]:
    return collect_rules()
