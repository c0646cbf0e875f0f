"""From test targets to the process that runs them."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace

from pants.backend.python.goals.coverage_py import CoverageSubsystem
from pants.engine.fs import EMPTY_DIGEST, Digest
from pants.engine.target import Target

from gusset.backend import engine, processes
from gusset.backend.images.runnable import image_of
from gusset.backend.inputs import own_code
from gusset.backend.inputs.closures import closure_of
from gusset.backend.inputs.environments import Packages
from gusset.backend.inputs.imports import check_declared
from gusset.backend.inputs.own_code import OwnCode
from gusset.backend.inputs.project_builds import built_for, with_metadata
from gusset.backend.inputs.pytest_config import pytest_config_for
from gusset.backend.processes import Call
from gusset.backend.run_options import TestOptions, alteration_of, report_file, variables_of
from gusset.backend.stacks.builds import git_tree, installable_of
from gusset.backend.stacks.declarations import stack_of
from gusset.backend.stacks.downloads import downloads_of
from gusset.backend.stacks.locks import LockedStack, locked_stack, read_lock
from gusset.backend.targets import tests as fields
from gusset.backend.targets.fields import ExcludeDataField, StackField, TestImageField
from gusset.backend.tests.cluster_tests import image_for
from gusset.devices.placement import Placement
from gusset.errors import GussetError, choices
from gusset.model.findings import Findings
from gusset.model.platforms import host_platform
from gusset.model.pools import ClusterTestRequest
from gusset.model.requests import Request
from gusset.model.sandboxes import Sandbox
from gusset.model.stacks.downloads import Download, hub_variables
from gusset.model.stacks.pins import Package, canonical_name
from gusset.model.stacks.sources import Archive, SourceTree
from gusset.model.tests.elsewhere import DownstreamRequest, ImageTestRequest, SandboxedTestRequest
from gusset.model.tests.run import COVERAGE_DATA, EXTRA_OUTPUT, Coverage, PytestRun

_COVERAGE_CONFIGS = (".coveragerc", "setup.cfg", "tox.ini", "pyproject.toml")


@dataclass(frozen=True)
class PytestInputs:
    """The inputs of one run of pytest, on this repository's tests or on a package's own."""

    locked: LockedStack
    arguments: tuple[str, ...]
    closure: tuple[Target, ...] = ()
    code: OwnCode = field(default_factory=OwnCode)
    digest: Digest = EMPTY_DIGEST
    files: tuple[str, ...] = ()
    coverage: Coverage | None = None
    upstream: tuple[Package, SourceTree] | None = None
    downloads: tuple[Download, ...] = ()


async def coverage_config(options: CoverageSubsystem) -> tuple[str, Digest]:
    digest = await engine.config_files(options.config_request)
    found = (await engine.snapshot(digest)).files
    return options.config or next((name for name in _COVERAGE_CONFIGS if name in found), ""), digest


async def _own_inputs(
    tests: list[Target], locked: LockedStack, options: TestOptions
) -> PytestInputs:
    closure = await closure_of(test.address for test in tests)
    if not tests[0][TestImageField].value:  # An image brings its own packages.
        await check_declared(tests[0].address, closure, locked.stack, locked.slicer.packages)
    code = await own_code.for_tests(closure, tests[0][ExcludeDataField].value)
    files = tuple(test[fields.TestSourceField].file_path for test in tests)
    pytest, inputs = options.pytest, [code.digest]
    for directory in sorted(set(map(os.path.dirname, files))):
        inputs.append((await pytest_config_for(directory)).digest)
    coverage = None
    if options.test.use_coverage:
        config, digest = await coverage_config(options.coverage)
        coverage = Coverage(config, options.coverage.filter)
        inputs.append(digest)
    arguments = (*(("-c", pytest.config) if pytest.config else ()), *pytest.args, *files)
    return PytestInputs(
        locked, arguments, closure, code, await engine.merged(*inputs), files, coverage
    )


async def _downstream_inputs(
    test: Target, locked: LockedStack, options: TestOptions
) -> PytestInputs:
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
        tree = SourceTree(name, Archive(package.sha256))
    else:
        raise GussetError(
            f"{test.address}: {stack.address} pins no sdist or git source of {name} to take tests "
            f'from.\nAdd builds={{"{name}": {{}}}} or a git_source to the stack, then run '
            f"{stack.lock_command}"
        )
    arguments = (*(test[fields.ArgsField].value or ()), *options.pytest.args)
    return PytestInputs(
        locked, (*arguments, test[fields.PathField].value), upstream=(package, tree)
    )


async def inputs_of(tests: list[Target], options: TestOptions) -> PytestInputs:
    """Gather the inputs of some tests. A stale lock is an error even where they cannot run."""
    locked = await locked_stack(await stack_of(tests[0][StackField]), host_platform())
    if tests[0].has_field(fields.PackageField):
        inputs = await _downstream_inputs(tests[0], locked, options)
        return replace(inputs, downloads=await downloads_of(await closure_of([tests[0].address])))
    inputs = await _own_inputs(tests, locked, options)
    return replace(inputs, downloads=await downloads_of(inputs.closure))


async def pytest_call(
    tests: list[Target],
    inputs: PytestInputs,
    packages: Packages,
    placement: Placement,
    sandbox: Sandbox | None,
    options: TestOptions,
    *,
    cache_failure: bool = False,
) -> Call[Findings]:
    first, locked, debug = tests[0], inputs.locked, options.test.debug
    projects = await built_for(inputs.closure)
    code = await own_code.with_builds(replace(inputs.code, digest=inputs.digest), projects)
    installable = await with_metadata(await installable_of(locked, packages.pins), projects)
    timeouts = [
        test[fields.TimeoutField].calculate_from_global_options(options.test) or 0 for test in tests
    ]
    variables = await variables_of(first, options)
    if hub_variables(inputs.downloads, "") and variables.get("HF_HUB_OFFLINE") == "0":
        raise GussetError(
            f"{first.address} sets HF_HUB_OFFLINE=0, but it depends on a `huggingface_repo`, and "
            "so runs offline. Pin its other models too, or take that dependency back with `!!`."
        )
    run = PytestRun(
        name=first.address.spec,
        environment=installable.environment,
        source_roots=code.source_roots,
        arguments=(
            *("-o", f"junit_family={options.pytest.junit_family}"),
            *("-o", f"junit_suite_name={first.address.spec}"),
            *inputs.arguments,
        ),
        variables=tuple(sorted(variables.items())),
        need=placement.need,
        hardware=placement.hardware,
        timeout=sum(timeouts) if all(timeouts) else 0,
        report=report_file(tests),
        secrets=first[fields.SecretsField].value or (),
        retries=first[fields.RetriesField].value,
        coverage=inputs.coverage,
        interactive=debug,
        files=inputs.files,
        must_select=(await alteration_of(first, options)).partial,
        absent_scripts=tuple((s, each.package) for each in packages.outside for s in each.scripts),
        cache_failure=cache_failure,
        downloads=inputs.downloads,
        shell=debug and options.gusset.shell,
    )
    request: Request[Findings] = run
    wheels, digests = [installable.wheels], [code.digest, await engine.directory(EXTRA_OUTPUT)]
    if inputs.upstream:
        request = DownstreamRequest(run, *inputs.upstream, run.arguments[-1], sandbox)
    elif cluster := placement.cluster:
        request = ClusterTestRequest(run, cluster, f"{options.dist}/workloads")
        if first[TestImageField].value:
            image = await image_of(first, options.gusset, local=False)
            request = replace(request, image=image.image)
            digests.append(image.inputs)
            wheels.append(image.wheels)
        elif cluster.needs_image:
            request = replace(request, image=await image_for(first, run), is_made_for_it=True)
    elif first[TestImageField].value:
        image = await image_of(first, options.gusset, local=True)
        request = ImageTestRequest(run, image.image, options.gusset.shm_size)
        digests.append(image.inputs)
        wheels.append(image.wheels)
    elif sandbox:
        request = SandboxedTestRequest(run, sandbox)
    return await processes.prepare(
        request,
        f"Run pytest for {run.name}",
        inputs=await engine.merged(*digests),
        wheels=await engine.merged(*wheels),
        output_files=[run.report, COVERAGE_DATA],
        output_directories=[EXTRA_OUTPUT],
        cache_scope=options.cache_scope,
    )
