"""`./pants test`."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace

from pants.backend.python.subsystems.pytest import PyTest
from pants.core.goals.test import (
    TestDebugRequest,
    TestExtraEnv,
    TestFieldSet,
    TestRequest,
    TestResult,
    TestSubsystem,
)
from pants.core.util_rules.partitions import Partition, PartitionerType, Partitions
from pants.engine.fs import EMPTY_DIGEST, Digest
from pants.engine.process import InteractiveProcess, Process, ProcessCacheScope
from pants.engine.rules import Rule, collect_rules, rule
from pants.engine.target import Tags, Target
from pants.engine.unions import UnionRule
from pants.option.global_options import GlobalOptions
from pants.util.logging import LogLevel

from gusset.backend import engine, programs
from gusset.backend.imports import imported_packages
from gusset.backend.options import GussetOptions
from gusset.backend.stacks import stack_of
from gusset.backend.targets.fields import StackField
from gusset.backend.targets.tests import (
    BatchTagField,
    DevicesField,
    ExtraEnvVarsField,
    SkipTestsField,
    TestSourceField,
    TimeoutField,
)
from gusset.devices.inventory import Inventory, Need
from gusset.platforms import host_platform
from gusset.testing import junit
from gusset.testing.spec import PytestRun

_NOT_RUN = "Not run on this machine, so neither passed nor failed ({count}):"
_LEFT_OUT = "Left out as nightly ({count}); --gusset-nightly runs them:"
_EXTRA_OUTPUT = "extra-output"


@dataclass(frozen=True)
class AcceleratorTestFieldSet(TestFieldSet):
    required_fields = (TestSourceField,)

    sources: TestSourceField
    stack: StackField
    devices: DevicesField
    timeout: TimeoutField
    extra_env_vars: ExtraEnvVarsField
    batch_tag: BatchTagField
    tags: Tags

    @classmethod
    def opt_out(cls, tgt: Target) -> bool:
        return tgt[SkipTestsField].value


class AcceleratorTestRequest(TestRequest):
    tool_subsystem = PyTest  # type: ignore[assignment]
    field_set_type = AcceleratorTestFieldSet
    partitioner_type = PartitionerType.CUSTOM
    supports_debug = True


@dataclass(frozen=True)
class BatchName:
    description: str | None


@rule
async def partition_tests(
    request: AcceleratorTestRequest.PartitionRequest[AcceleratorTestFieldSet],
    pytest: PyTest,
    options: GussetOptions,
    global_options: GlobalOptions,
) -> Partitions[AcceleratorTestFieldSet, BatchName]:
    groups: dict[object, list[AcceleratorTestFieldSet]] = {}
    nightly = options.nightly or any(
        "nightly" in tags.lstrip("+").split(",") for tags in global_options.tag
    )
    for test in () if pytest.skip else request.field_sets:
        if "nightly" in (test.tags.value or ()) and not nightly:
            await engine.post(_LEFT_OUT, f"- {test.address}")
            continue
        shared = (test.stack.value, test.devices.value, test.extra_env_vars.sorted())
        groups.setdefault((test.batch_tag.value or test.address, shared), []).append(test)
    return Partitions(
        Partition(tuple(tests), BatchName(tests[0].batch_tag.value)) for tests in groups.values()
    )


@dataclass(frozen=True)
class Prepared:
    run: PytestRun
    inputs: Digest
    wheels: Digest
    shortfall: str


async def _prepare(
    tests: tuple[AcceleratorTestFieldSet, ...],
    options: TestSubsystem,
    pytest: PyTest,
    extra_env: TestExtraEnv,
    colors: bool,
) -> Prepared:
    first = tests[0]
    stack = await stack_of(first.stack)
    locked = await engine.locked(stack, host_platform())
    closure = await engine.closure(test.address for test in tests)
    available = frozenset(locked.slicer.packages)
    imported = await imported_packages(first.address, closure, stack, available)
    need = Need(stack.accelerator, first.devices.value)
    inventory = Inventory() if need.kind == "cpu" else await engine.inventory()
    shortfall = need.shortfall(inventory)
    # Nothing is built for a test that will not run.
    packages = () if shortfall else locked.slicer.for_test(imported)
    installable = await engine.installable(stack, locked.platform, locked.interpreter, packages)

    sources = await engine.python_sources(closure)
    files = [test.sources.file_path for test in tests]
    config = await engine.config_files(pytest.config_request(_ancestors(files)))
    variables = {**extra_env.env, **await engine.variables(first.extra_env_vars.sorted())}
    timeouts = [test.timeout.calculate_from_global_options(options) or 0 for test in tests]
    suffix = f"+{len(tests) - 1}" if tests[1:] else ""
    report = f"{first.address.path_safe_spec}{suffix}.xml"
    arguments = (
        *(f"--color={'yes' if colors else 'no'}", "-p", "no:cacheprovider"),
        *(f"--junit-xml={report}", "-o", f"junit_family={pytest.junit_family}"),
        *("-o", f"junit_suite_name={first.address.spec}"),
        *(("-c", pytest.config) if pytest.config else ()),
        *pytest.args,
        *files,
    )
    run = PytestRun(
        name=first.address.spec,
        environment=installable.environment,
        source_roots=sources.source_roots,
        arguments=arguments,
        variables=tuple(sorted(variables.items())),
        need=need,
        hardware=tuple(sorted({f"{d.model} {d.driver}" for d in need.candidates(inventory)})),
        timeout=sum(timeouts) if all(timeouts) else 0,
        report=report,
    )
    inputs = await engine.merged(sources.source_files.snapshot.digest, config)
    return Prepared(run, inputs, installable.wheels, shortfall)


def _ancestors(files: Iterable[str]) -> list[str]:
    """pytest looks for its configuration in every directory above a test."""
    directories = set()
    for path in files:
        while path := os.path.dirname(path):
            directories.add(path)
    return sorted(directories)


async def _process(prepared: Prepared, *, force: bool) -> Process:
    return await programs.process(
        "run_tests",
        prepared.run,
        f"Run pytest for {prepared.run.name}",
        inputs=await engine.merged(prepared.inputs, await engine.directory(_EXTRA_OUTPUT)),
        wheels=prepared.wheels,
        output_files=[prepared.run.report],
        output_directories=[_EXTRA_OUTPUT],
        cache_scope=ProcessCacheScope.PER_SESSION if force else ProcessCacheScope.SUCCESSFUL,
    )


@rule(desc="Run pytest", level=LogLevel.DEBUG)
async def run_accelerator_tests(
    batch: AcceleratorTestRequest.Batch[AcceleratorTestFieldSet, BatchName],
    options: TestSubsystem,
    pytest: PyTest,
    extra_env: TestExtraEnv,
    global_options: GlobalOptions,
) -> TestResult:
    prepared = await _prepare(batch.elements, options, pytest, extra_env, global_options.colors)
    run = prepared.run
    if prepared.shortfall:
        for test in batch.elements:
            await engine.post(_NOT_RUN, f"- {test.address} not run: it {prepared.shortfall}.")
        skipped = junit.report(run.name, "skipped", f"Not run: it {prepared.shortfall}.")
        return replace(
            TestResult.no_tests_found_in_batch(batch, options.output),
            xml_results=await engine.snapshot(await engine.created({run.report: skipped})),
        )

    result = await engine.execute(await _process(prepared, force=options.force))
    report = await engine.subset(result.output_digest, [f"!{_EXTRA_OUTPUT}", "*.xml"])
    if report == EMPTY_DIGEST:  # The environment could not be made.
        message = result.stderr.decode(errors="replace")
        report = await engine.created({run.report: junit.report(run.name, "error", message)})
    extra = await engine.subset(result.output_digest, [f"{_EXTRA_OUTPUT}/**"])
    return TestResult.from_batched_fallible_process_result(
        # Pants would raise on output that is not UTF-8.
        replace(result, stdout=_valid_utf8(result.stdout), stderr=_valid_utf8(result.stderr)),
        batch,
        options.output,
        xml_results=await engine.snapshot(report),
        extra_output=await engine.snapshot(await engine.unprefixed(extra, _EXTRA_OUTPUT)),
    )


def _valid_utf8(output: bytes) -> bytes:
    return output.decode(errors="replace").encode()


@rule(desc="Set up pytest to run interactively", level=LogLevel.DEBUG)
async def debug_accelerator_tests(
    batch: AcceleratorTestRequest.Batch[AcceleratorTestFieldSet, BatchName],
    options: TestSubsystem,
    pytest: PyTest,
    extra_env: TestExtraEnv,
    global_options: GlobalOptions,
) -> TestDebugRequest:
    prepared = await _prepare(batch.elements, options, pytest, extra_env, global_options.colors)
    if prepared.shortfall:
        await engine.post(_NOT_RUN, f"- {prepared.run.name} not run: it {prepared.shortfall}.")
        return TestDebugRequest(InteractiveProcess(["/bin/sh", "-c", ":"]))
    interactive = replace(prepared, run=replace(prepared.run, interactive=True))
    process = await _process(interactive, force=True)
    return TestDebugRequest(
        InteractiveProcess.from_process(process, forward_signals_to_process=False, restartable=True)
    )


def rules() -> Iterable[Rule | UnionRule]:
    return [*collect_rules(), *AcceleratorTestRequest.rules()]
