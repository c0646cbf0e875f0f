"""Step two: the loop that runs a test, and runs it again with more if it missed something."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from pants.build_graph.address import Address
from pants.engine.process import FallibleProcessResult, Process, ProcessCacheScope
from pants.engine.rules import rule
from pants.engine.target import Target
from pants.util.logging import LogLevel

from gusset.backend import engine, processes
from gusset.backend.execution.options import TestOptions, alteration_of
from gusset.backend.execution.plans import NoPlan, Plan, Scope
from gusset.backend.inputs.widening import missed_by, watch, without_implied
from gusset.backend.targets.tests import TakesMarkedField
from gusset.backend.tests.hardware import placement_of
from gusset.backend.tests.markers import may_hide_marked_cases
from gusset.backend.tests.planning import lacking_hardware, plan_for
from gusset.backend.versions import Get
from gusset.inference.misses import Missed
from gusset.model.execution.findings import Findings, Session
from gusset.model.requests import START_AGAIN

# Pants's summary lists a failure only if a process produced it.
NO_PROCESS = Process(
    ("/bin/sh", "-c", "exit 1"),
    description="Report a failure",
    level=LogLevel.DEBUG,
    cache_scope=ProcessCacheScope.PER_SESSION,
)


@dataclass(frozen=True)
class Run:
    """The attempt that counts."""

    plan: Plan | NoPlan
    result: FallibleProcessResult | None = None
    findings: Findings | None = None  # None if the process ended in an error.
    missed: Missed = field(default_factory=Missed)  # By all attempts together.
    is_incomplete: bool = False  # Even this attempt lacked something.
    # For the marked half of a `device_marker`: the cases that the CPU found for it.
    cases: tuple[str, ...] = ()

    @property
    def session(self) -> Session | None:
        return self.findings.session if self.findings else None

    def split_of(self, file: str) -> str:
        """For a shard: stand for the cases that it dealt out. A conftest.py has many files'."""
        splits = dict(self.session.sharded if self.session else ())
        return splits.get(file) or " ".join(splits.values() if file.endswith("conftest.py") else ())


@dataclass(frozen=True)
class RunRequest:
    tests: tuple[Address, ...]  # Those of one process.
    # The same files' unmarked cases, if the run has those too.
    other_half: tuple[Address, ...] = ()


@dataclass(frozen=True)
class FirstPlanRequest:
    tests: tuple[Address, ...]


@dataclass(frozen=True)
class FirstPlan:
    plan: Plan | NoPlan


@rule
async def plan_first_attempt(request: FirstPlanRequest, options: TestOptions) -> FirstPlan:
    """A rule of its own, so that `order.py` can wait for it."""
    return FirstPlan(await plan_for(await engine.targets(request.tests), Scope(), options))


async def _widened_run(tests: list[Target], first: Scope, options: TestOptions) -> Run:
    """Start narrow, and widen on a miss: first by what was missed, and then to everything.

    An attempt that missed something is cached with its lookups, which are held against today's
    repository each time. So a later run, on any machine, follows them to the same result.
    """
    scope, so_far, widenings = first, Missed(), 0
    if scope == Scope():
        plan = (await Get(FirstPlan, FirstPlanRequest(tuple(test.address for test in tests)))).plan
    else:
        plan = await plan_for(tests, scope, options)
    while isinstance(plan, Plan):
        if plan.reach:
            await watch(plan.expected.name, plan.reach)
        result = await engine.execute(plan.call.process)
        if result.exit_code == START_AGAIN:
            # It gave up its slot to CPU tests, ran in a damaged environment, or lost its node.
            plan = replace(
                plan, call=replace(plan.call, process=processes.again(plan.call.process))
            )
            continue
        findings = await processes.result_of(plan.call.request, result)
        if findings and findings.shortfall:
            plan = await lacking_hardware(tests, findings.shortfall, options, on_a_node=True)
            break
        if not (findings and plan.reach):
            return Run(plan, result, findings, so_far)
        if missed := await missed_by(findings.lookups, plan.reach):
            inputs = await without_implied((*so_far.inputs, *missed.inputs))
            so_far = Missed(inputs, so_far.package or missed.package)
        if scope.whole_repository or not (missed or findings.cut_short):
            unwatched = () if missed else missed.unwatched
            so_far = replace(so_far, inputs=tuple(sorted({*so_far.inputs, *unwatched})))
            return Run(plan, result, findings, so_far, missed.needs_more_than_files)
        widenings += 1
        # If it was cut short and missed nothing, the repository has lost what it looked for.
        is_last = widenings == 2
        scope = replace(
            first,
            inputs=so_far.inputs,
            whole_stack=is_last or bool(so_far.package),
            whole_repository=is_last,
            stops_at_a_miss=bool(missed) and not is_last,
        )
        plan = await plan_for(tests, scope, options)
    return Run(plan, await engine.execute(NO_PROCESS) if plan.objection else None)


async def _marked_cases(
    request: RunRequest, tests: list[Target], options: TestOptions
) -> tuple[str, ...] | None:
    """Find the cases with a test's `device_marker`, without a device. None if that failed."""
    if request.other_half:
        session = (await Get(Run, RunRequest(request.other_half))).session
        if session and (session.other_half or session.selected or not session.failed):
            return session.other_half
        return None
    session = (await _widened_run(tests, Scope(only_collects=True), options)).session
    return session.unfinished if session and not session.failed else None


@rule
async def run_test(request: RunRequest, options: TestOptions) -> Run:
    tests, cases = await engine.targets(request.tests), None
    if tests[0].get(TakesMarkedField).value and not options.gusset.dry_run:
        is_likely = await may_hide_marked_cases(tests)
        lacks_devices = (await placement_of(tests[0], options.gusset)).shortfall
        if not is_likely or (lacks_devices and request.other_half):
            cases = await _marked_cases(request, tests, options)
        if cases == () and (not is_likely or (await alteration_of(tests[0], options)).partial):
            return Run(NoPlan(is_empty=True))
    run = await _widened_run(tests, Scope(), options)
    if run.session and options.named.files.intersection(run.session.ignored):
        run = await _widened_run(tests, Scope(is_asked_for=True), options)
    return replace(run, cases=cases or ())
