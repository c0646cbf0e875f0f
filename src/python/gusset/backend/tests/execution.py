"""Running one test, batch or workload: whether it can run, and on which packages."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from pants.engine.process import FallibleProcessResult, Process, ProcessCacheScope
from pants.engine.target import Target
from pants.util.logging import LogLevel

from gusset.backend import engine, processes
from gusset.backend.inputs.environments import Packages, packages_for, whole_stack
from gusset.backend.inputs.imports import check_imports
from gusset.backend.inputs.shadows import announce
from gusset.backend.notices import post
from gusset.backend.options import MissingHardware
from gusset.backend.processes import Call
from gusset.backend.run_options import TestOptions
from gusset.backend.stacks.sandboxes import pinned_system, sandbox_of
from gusset.backend.targets import tests as fields
from gusset.backend.targets.fields import TestImageField
from gusset.backend.targets.workloads import WorkloadRow
from gusset.backend.tests.hardware import placement_of
from gusset.backend.tests.lookups import beyond_the_slice
from gusset.backend.tests.pytest_runs import PytestInputs, inputs_of, pytest_call
from gusset.backend.workloads.runs import describe, workload_call, workload_of
from gusset.devices.placement import Placement
from gusset.errors import GussetError
from gusset.model.findings import Findings
from gusset.model.references import has_host
from gusset.model.requests import START_AGAIN
from gusset.model.sandboxes import Sandbox
from gusset.model.stacks.pins import FOR_TESTS
from gusset.model.tests.run import secret_values
from gusset.model.workloads.workload import Cluster, Workload

_NOT_RUN = "Not run on this machine, so neither passed nor failed ({count}):"
_DRY_RUN = "Not run, because of --gusset-dry-run ({count}):"
_WIDENED = "Run on the whole stack despite `slice_stack`, because they looked beyond it ({count}):"


@dataclass(frozen=True)
class NotRun:
    reason: str


@dataclass(frozen=True)
class Refused:
    """A test that fails without being run."""

    reason: str

    @property
    def process(self) -> Process:
        """Pants's summary lists a failure only if a process produced it."""
        return Process(
            ("/bin/sh", "-c", 'printf "%s\\n" "$0" >&2; exit 1', self.reason),
            description="Report a failure",
            level=LogLevel.DEBUG,
            cache_scope=ProcessCacheScope.PER_SESSION,
        )


@dataclass(frozen=True)
class Ready:
    call: Call[Findings]
    placement: Placement
    inputs: PytestInputs | None = None  # None for a workload.
    packages: Packages = field(default_factory=Packages)
    sandbox: Sandbox | None = None

    @property
    def process(self) -> Process:
        return self.call.process


@dataclass(frozen=True)
class Ran:
    result: FallibleProcessResult
    findings: Findings | None = None  # None if it never got as far as starting.
    ready: Ready | None = None


async def _pytest(
    tests: list[Target],
    inputs: PytestInputs,
    placement: Placement,
    options: TestOptions,
    *,
    sliced: bool,
) -> Ready | Refused:
    locked = inputs.locked
    is_here = not (tests[0].get(TestImageField).value or placement.cluster)
    sandbox = await sandbox_of(tests[0]) if is_here else None
    if inputs.upstream:
        packages = Packages(tuple(locked.slicer.packages.values()))
    elif tests[0][TestImageField].value:
        packages = Packages(locked.slicer.of([FOR_TESTS]))
    else:
        in_an_image = placement.cluster and placement.cluster.needs_image
        system = (await pinned_system(tests[0]))[0] if in_an_image else sandbox
        whole = await whole_stack(locked, system)
        if whole.error:
            return Refused(whole.error)
        await announce(whole.shadows, locked.stack.address, inputs.code.sources)
        packages = await packages_for(inputs.closure, locked, whole, sliced=sliced)
    call = await pytest_call(
        tests, inputs, packages, placement, sandbox, options, cache_failure=bool(packages.outside)
    )
    return Ready(call, placement, inputs, packages, sandbox)


def _cluster_problem(test: Target, cluster: Cluster, options: TestOptions) -> str | None:
    image = test[TestImageField].value and (options.gusset.test_image or test[TestImageField].value)
    if options.test.debug:
        return f"--debug needs a terminal, and it would run on {cluster.address}. Leave one out."
    if image and not cluster.needs_image:
        return f"It has an `image`, but {cluster.address} runs no containers. Set its `container`."
    if cluster.needs_image and not (has_host(image or "") or has_host(f"{cluster.registry}/")):
        return (
            f"{cluster.address} has no registry to push the test's image to. Set its `registry`, "
            'or [gusset].registry, as in "registry.example.com/team".'
        )
    return None


async def prepare(tests: list[Target], options: TestOptions) -> Ready | Refused | NotRun:
    """Make the process for a batch. Nothing is built or downloaded for one that will not run."""
    first = tests[0]
    workload = await workload_of(first, options) if isinstance(first, WorkloadRow) else None
    inputs = None if workload else await inputs_of(tests, options)
    placement = await placement_of(first, options.gusset)
    if inputs and placement.shortfall and not first.get(TestImageField).value:
        stack, available = inputs.locked.stack, inputs.locked.slicer.packages
        await check_imports(first.address, inputs.closure, stack, available)
    if options.gusset.dry_run and not placement.shortfall:
        if workload:
            await post(None, f"{await describe(first, workload, placement, options)}\n")
        await post(_DRY_RUN, f"- {first.address}")
        return NotRun("Not run: this was a dry run.")
    if placement.shortfall and options.gusset.missing_hardware == MissingHardware.SKIP:
        for test in tests:
            await post(_NOT_RUN, f"- {test.address} not run: it {placement.shortfall}.")
        return NotRun(f"Not run: it {placement.shortfall}.")
    if placement.shortfall:
        return Refused(f"It {placement.shortfall}, and [gusset].missing_hardware is `fail`.")
    if placement.problem:
        return Refused(placement.problem)
    if placement.cluster and (problem := _cluster_problem(first, placement.cluster, options)):
        return Refused(problem)
    names = first[fields.SecretsField].value or ()
    try:
        # Also where a pass is cached, or the secret's absence would show only after an edit.
        secret_values(first.address.spec, names, await engine.variables(names))
    except GussetError as error:
        return Refused(str(error))
    if workload:
        call = await workload_call(first, workload, placement, options)
        assert isinstance(call.request, Workload)
        return Ready(call, placement, sandbox=call.request.sandbox)
    assert inputs
    sliced = first.get(fields.SliceStackField).value and not (
        options.test.debug or placement.cluster
    )
    return await _pytest(tests, inputs, placement, options, sliced=sliced)


async def _run(ready: Ready | Refused) -> Ran:
    result = await engine.execute(ready.process)
    if isinstance(ready, Refused):
        return Ran(result)
    again = ready.process
    # It gave up its slot so that CPU tests get ahead, or it ran in a damaged environment.
    while result.exit_code == START_AGAIN:
        again = processes.again(again)
        result = await engine.execute(again)
    return Ran(result, await processes.result_of(ready.call.request, result), ready)


async def execute(tests: list[Target], ready: Ready | Refused, options: TestOptions) -> Ran:
    """Run a batch, and if it looked beyond its slice, run it again on the whole stack."""
    ran = await _run(ready)
    if not (isinstance(ready, Ready) and ready.inputs and (outside := ready.packages.outside)):
        return ran
    sought = ran.findings and beyond_the_slice(ran.findings.lookups, outside)
    # A slice's failure is cached in case it looked beyond it. If it did not, it deserves a new try.
    failed = ran.findings and ran.findings.status
    if failed and not sought and not await engine.has_just_run(ran.result):
        again = await pytest_call(
            tests, ready.inputs, ready.packages, ready.placement, ready.sandbox, options
        )
        ran = await _run(replace(ready, call=again))
        sought = ran.findings and beyond_the_slice(ran.findings.lookups, outside)
    if not sought:
        return ran
    await post(_WIDENED, f"- {tests[0].address} looked for {sought}.")
    return await _run(await _pytest(tests, ready.inputs, ready.placement, options, sliced=False))
