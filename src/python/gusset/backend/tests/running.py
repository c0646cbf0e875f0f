"""Step two: the loop that runs a test, and runs it again with more if it missed something."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from pants.engine.process import FallibleProcessResult, Process, ProcessCacheScope
from pants.engine.target import Target
from pants.util.logging import LogLevel

from gusset.backend import engine, processes
from gusset.backend.execution.options import TestOptions
from gusset.backend.execution.plans import NoPlan, Plan, Scope
from gusset.backend.inputs.widening import missed_by, watch, without_implied
from gusset.backend.tests.planning import plan_for
from gusset.inference.misses import Missed
from gusset.model.execution.findings import Findings
from gusset.model.requests import START_AGAIN

# The last attempt, and the only one under --debug.
EVERYTHING = Scope(whole_stack=True, whole_repository=True, stops_at_a_miss=False)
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


async def run_test(tests: list[Target], options: TestOptions) -> Run:
    """Start narrow, and widen on a miss: first by what was missed, and then to everything.

    An attempt that missed something is cached with its lookups, which are held against today's
    repository each time. So a later run, on any machine, follows them to the same result.
    """
    scope, so_far, widenings = Scope(), Missed(), 0
    plan = await plan_for(tests, scope, options)
    while isinstance(plan, Plan):
        if plan.reach:
            await watch(plan.expected.name, plan.reach)
        result = await engine.execute(plan.call.process)
        if result.exit_code == START_AGAIN:
            # It gave up its slot so that CPU tests get ahead, or it ran in a damaged environment.
            plan = replace(
                plan, call=replace(plan.call, process=processes.again(plan.call.process))
            )
            continue
        findings = await processes.result_of(plan.call.request, result)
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
        scope = Scope(so_far.inputs, bool(so_far.package), stops_at_a_miss=bool(missed))
        if widenings == 2:
            scope = replace(EVERYTHING, inputs=so_far.inputs)
        plan = await plan_for(tests, scope, options)
    return Run(plan, await engine.execute(NO_PROCESS) if plan.objection else None)
