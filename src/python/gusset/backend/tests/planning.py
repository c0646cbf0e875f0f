"""Step one: working out where a test runs, and with which files and packages.

Nothing is built or downloaded for a test that will not run.
"""

from __future__ import annotations

import os
from dataclasses import replace

from pants.backend.python.goals.coverage_py import CoverageSubsystem
from pants.engine.fs import Digest
from pants.engine.target import Target

from gusset.backend import engine, processes
from gusset.backend.execution.needs import needs_of
from gusset.backend.execution.options import TestOptions, alteration_of, variables_of
from gusset.backend.execution.plans import NoPlan, Plan, Scope
from gusset.backend.inputs.closures import closure_of
from gusset.backend.inputs.environments import Packages, slice_for, whole_stack
from gusset.backend.inputs.own_code import OwnCode
from gusset.backend.inputs.project_builds import with_metadata
from gusset.backend.inputs.pytest_config import pytest_config_for
from gusset.backend.inputs.shadows import announce
from gusset.backend.inputs.shared_modules import refuse_shared_modules
from gusset.backend.inputs.widening import TestFiles, files_for
from gusset.backend.notices import post, post_now
from gusset.backend.options import MissingHardware
from gusset.backend.stacks.builds import git_tree, installable_of
from gusset.backend.stacks.declarations import stack_of
from gusset.backend.stacks.downloads import downloads_of
from gusset.backend.stacks.locks import (
    LockedStack,
    is_an_unlocked_tpu_stack,
    locked_stack,
    read_lock,
)
from gusset.backend.targets import tests as fields
from gusset.backend.targets.downstream import PackageField, PathField
from gusset.backend.targets.fields import ExcludeDataField, StackField, TestImageField
from gusset.backend.targets.workloads import WorkloadRow
from gusset.backend.tests import places
from gusset.backend.tests.hardware import placement_of
from gusset.backend.tests.markers import check_marker
from gusset.backend.tests.shares import files_of, runs_a_hook, share_of, workers_in_settings
from gusset.backend.workloads.runs import describe, plan_workload, workload_of
from gusset.devices.placement import Placement
from gusset.errors import GussetError, choices
from gusset.inference.data import is_named_like_a_test
from gusset.inference.misses import Given
from gusset.model.execution.secrets import secret_values
from gusset.model.hardware import Need
from gusset.model.platforms import host_platform
from gusset.model.stacks.downloads import hub_variables
from gusset.model.stacks.pins import FOR_TESTS, canonical_name
from gusset.model.stacks.sources import Archive, SourceTree
from gusset.model.stacks.stack import Stack
from gusset.model.tests.run import (
    COVERAGE_DATA,
    EXTRA_OUTPUT,
    PYTEST_COV_DATA,
    WRITES,
    Coverage,
    OnCluster,
    OnThisMachine,
    PytestRun,
    Share,
    Upstream,
)
from gusset.model.tests.verdicts import Expectations
from gusset.vendors.registry import vendor_of

_COVERAGE_CONFIGS = (".coveragerc", "setup.cfg", "tox.ini", "pyproject.toml")
_NOT_RUN = "Not run on this machine, so neither passed nor failed ({count}):"
_DRY_RUN = "Not run, because of --gusset-dry-run ({count}):"


async def coverage_config(options: CoverageSubsystem) -> tuple[str, Digest]:
    digest = await engine.config_files(options.config_request)
    found = (await engine.snapshot(digest)).files
    return options.config or next((name for name in _COVERAGE_CONFIGS if name in found), ""), digest


async def lacking_hardware(
    tests: list[Target], shortfall: str, options: TestOptions, *, on_a_node: bool = False
) -> NoPlan:
    if options.gusset.missing_hardware != MissingHardware.SKIP:
        return NoPlan(f"It {shortfall}, and [gusset].missing_hardware is `fail`.")
    for test in tests:
        line = f"- {test.address} not run: it {shortfall}."
        if on_a_node:  # The next run may get another.
            await post_now(_NOT_RUN, line)
        else:
            await post(_NOT_RUN, line)
    return NoPlan(excuse=f"it {shortfall}")


async def _obstacle(
    tests: list[Target], placement: Placement, options: TestOptions
) -> NoPlan | None:
    first = tests[0]
    if placement.shortfall:
        return await lacking_hardware(tests, placement.shortfall, options)
    if options.gusset.dry_run:
        await post(_DRY_RUN, f"- {first.address}")
        return NoPlan(excuse="this was a dry run")
    cluster = placement.cluster
    if problem := placement.problem or (
        cluster and places.cluster_problem(first, cluster, options)
    ):
        return NoPlan(problem)
    names = first[fields.SecretsField].value or ()
    try:
        # Also where a pass is cached, or the secret's absence would show only after an edit.
        secret_values(first.address.spec, names, await engine.variables(names))
    except GussetError as error:
        return NoPlan(str(error))
    return None


async def _upstream(test: Target, locked: LockedStack, options: TestOptions) -> Upstream:
    stack, packages = locked.stack, locked.slicer.packages
    name = canonical_name(test[PackageField].value)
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
    return Upstream(package, tree, test[PathField].value)


async def _own_files(
    tests: list[Target], stack: Stack, inputs: tuple[str, ...], scope: Scope, options: TestOptions
) -> TestFiles:
    files, settings = files_of(tests), []
    for directory in sorted(set(map(os.path.dirname, files))):
        settings.append((await pytest_config_for(directory)).digest)
    if options.test.use_coverage:
        settings.append((await coverage_config(options.coverage))[1])
    return await files_for(
        [test.address for test in tests],
        stack,
        Given(files, (), tuple(sorted({*inputs, *scope.inputs}))),
        await engine.merged(*settings),
        tests[0][ExcludeDataField].value,
        everything=scope.whole_repository,
    )


def _arguments(
    tests: list[Target], upstream: Upstream | None, scope: Scope, options: TestOptions
) -> list[str]:
    pytest = options.pytest
    arguments = ["-o", f"junit_family={pytest.junit_family}"]
    arguments += ["-o", f"junit_suite_name={tests[0].address.spec}"]
    arguments += ("-c", pytest.config) if pytest.config and not upstream else ()
    arguments += (*(tests[0][fields.ArgsField].value or ()), *pytest.args)
    arguments += ("--collect-only", "-qq") if scope.only_collects else ()
    return [*arguments, upstream.path] if upstream else arguments


async def _expectations(
    tests: list[Target], placement: Placement, options: TestOptions
) -> Expectations:
    timeouts = [
        test[fields.TimeoutField].calculate_from_global_options(options.test) or 0 for test in tests
    ]
    first, is_partial = tests[0], (await alteration_of(tests[0], options)).partial
    is_found = first.get(fields.SearchedFromField).value and not is_named_like_a_test(
        files_of(tests)[0]
    )
    chooses = first.get(fields.TakesMarkedField).value or (
        files_of(tests) and first[fields.ArgsField].value
    )
    return Expectations(
        first.address.spec,
        () if runs_a_hook(first) else files_of(tests),
        vendor_of(placement.need).kind,
        sum(timeouts) if all(timeouts) else 0,
        may_be_empty=bool(is_partial or is_found or chooses or runs_a_hook(first)),
    )


async def _plan_pytest(
    tests: list[Target],
    locked: LockedStack,
    upstream: Upstream | None,
    placement: Placement,
    scope: Scope,
    options: TestOptions,
) -> Plan | NoPlan:
    first, needs = tests[0], await needs_of(tests, locked)
    pinned = await places.place_of(first, placement.cluster, needs.system_packages, options)
    files = (
        None if upstream else await _own_files(tests, locked.stack, needs.inputs, scope, options)
    )
    closure = files.closure if files else await closure_of([first.address])
    code = files.code if files else OwnCode()

    has_image = bool(first.get(TestImageField).value)
    packages = Packages(tuple(locked.slicer.packages.values()))
    if has_image:  # It brings its own packages.
        packages = Packages(locked.slicer.of([FOR_TESTS]))
    elif files:
        await refuse_shared_modules(locked.stack)
        whole = await whole_stack(locked, pinned.system)
        if whole.error:
            return NoPlan(whole.error)
        await announce(whole.shadows, locked.stack.address, code.sources)
        if first[fields.SliceStackField].value and not (scope.whole_stack or placement.cluster):
            packages = await slice_for(closure, locked, whole.contents)
    installable = await installable_of(locked, packages.pins)
    installable = await with_metadata(installable, files.projects if files else ())

    variables, downloads = await variables_of(first, options), await downloads_of(closure)
    if hub_variables(downloads, "") and ("HF_HUB_OFFLINE", "0") in variables.plain:
        raise GussetError(
            f"{first.address} sets HF_HUB_OFFLINE=0, but it depends on a `huggingface_repo`, and "
            "so runs offline. Pin its other models too, or take that dependency back with `!!`."
        )
    place, coverage = pinned.place, None
    if isinstance(place, OnCluster) and place.is_made_for_it:
        image = await places.image_made_for(
            installable.environment, downloads, placement.need, needs.system_packages
        )
        place = replace(place, image=image)
    if files and options.test.use_coverage:
        coverage = Coverage((await coverage_config(options.coverage))[0], options.coverage.filter)
    run = PytestRun(
        await _expectations(tests, placement, options),
        place,
        installable.environment,
        code.source_roots,
        tuple(_arguments(tests, upstream, scope, options)),
        variables.plain,
        placement.need,
        placement.hardware,
        variables.secrets,
        first[fields.RetriesField].value,
        coverage,
        downloads,
        upstream,
        absent_scripts=tuple((s, each.package) for each in packages.outside for s in each.scripts),
        stops_at_a_miss=bool(files) and scope.stops_at_a_miss,
        share=await share_of(tests, options, is_asked_for=scope.is_asked_for) if files else Share(),
        most_at_once=await workers_in_settings(first) if files else 0,
        caches_compilation=isinstance(place, OnThisMachine)
        and first[fields.CompilationCacheField].value is not False,
        keeps_writes=options.gusset.keep_writes,
        interactive=options.test.debug,
        shell=options.test.debug and options.gusset.shell,
    )
    call = await processes.prepare(
        run,
        f"Run pytest for {run.name}",
        inputs=await engine.merged(
            code.digest, pinned.inputs, await engine.directory(EXTRA_OUTPUT)
        ),
        wheels=await engine.merged(installable.wheels, pinned.wheels),
        output_files=[COVERAGE_DATA, PYTEST_COV_DATA],
        output_directories=[EXTRA_OUTPUT, WRITES],
        cache_scope=options.cache_scope(first),
    )
    reach = None
    if files:
        given = replace(files.reach.given, outside_the_slice=packages.outside)
        reach = replace(files.reach, given=given)
    return Plan(
        call,
        run.expected,
        reach,
        place.sandbox if isinstance(place, OnThisMachine) else None,
        None if has_image else locked.stack,
        placement.hardware.model if placement.hardware else "",
        tuple(pin.name for pin in packages.pins) if packages.outside else (),
    )


async def plan_for(tests: list[Target], scope: Scope, options: TestOptions) -> Plan | NoPlan:
    """Plan a test, a batch or a workload. A wrong declaration raises even where it cannot run."""
    first = tests[0]
    if isinstance(first, WorkloadRow):
        workload = await workload_of(first, options)
        placement = await placement_of(first, options.gusset)
        if options.gusset.dry_run and not placement.shortfall:
            await post(None, f"{await describe(first, workload, placement, options)}\n")
        if obstacle := await _obstacle(tests, placement, options):
            return obstacle
        return await plan_workload(first, workload, placement, scope, options)
    stack = await stack_of(first[StackField])
    if await is_an_unlocked_tpu_stack(stack) and options.named.files.isdisjoint(files_of(tests)):
        placement = await placement_of(first, options.gusset)
        if placement.shortfall and (obstacle := await _obstacle(tests, placement, options)):
            return obstacle
    locked = await locked_stack(stack, host_platform())
    is_downstream = first.has_field(PackageField)
    upstream = await _upstream(first, locked, options) if is_downstream else None
    await check_marker(first)
    if scope.only_collects:
        placement = Placement(Need(locked.stack.accelerator, 0))
    else:
        placement = await placement_of(first, options.gusset)
    if obstacle := await _obstacle(tests, placement, options):
        return obstacle
    return await _plan_pytest(tests, locked, upstream, placement, scope, options)
