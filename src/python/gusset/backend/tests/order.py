"""Has tests start in order: those that failed last, and then the longest.

Pants starts processes as they come, and tests are planned side by side. So each test waits until
those before it are planned. Only tests of one stack wait for each other, since a plan may take a
long build.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from pants.base.build_root import BuildRoot
from pants.build_graph.address import Address
from pants.core.util_rules.distdir import DistDir
from pants.engine.internals.session import RunId
from pants.engine.rules import rule
from pants.engine.target import Tags, Target

from gusset.backend import engine
from gusset.backend.targets.fields import StackField, TestImageField
from gusset.backend.targets.tests import TakesMarkedField, TestSourceField
from gusset.backend.tests.running import FirstPlan, FirstPlanRequest
from gusset.backend.versions import Get, MultiGet
from gusset.errors import GussetError
from gusset.model import codec
from gusset.model.tests import timings
from gusset.vendors.registry import KINDS

_MOST_IN_A_TURN = 16  # Each turn is a node of Pants's graph.

Processes = tuple[tuple[Address, ...], ...]


@dataclass(frozen=True)
class _OrderRequest:
    tests: tuple[tuple[tuple[str, ...], str], ...]


@dataclass(frozen=True)
class _Order:
    positions: tuple[int, ...]


@rule
def order_tests(request: _OrderRequest, root: BuildRoot, dist: DistDir, _: RunId) -> _Order:
    """Read the timings in every run. What depends on this is redone only if the order changes."""
    known = timings.read(root.pathlib_path / dist.relpath)
    return _Order(tuple(timings.starting_order(request.tests, known)))


@dataclass(frozen=True)
class Turn:
    """Some processes that may start together, once those of the turn before them can."""

    digest: str  # Of the other fields, which would take long to compare.
    position: int = field(compare=False)  # In its queue.
    processes: Processes = field(compare=False, repr=False)
    before: Turn | None = field(compare=False, repr=False)


@dataclass(frozen=True)
class TurnHasCome:
    pass


@rule
async def wait_for_turn(turn: Turn) -> TurnHasCome:
    if turn.before:
        await Get(TurnHasCome, Turn, turn.before)
    # A marked half may turn out to have no case, and then gets no plan.
    firsts = await engine.targets(tests[0] for tests in turn.processes)
    unsure = {first.address for first in firsts if first[TakesMarkedField].value}
    sure = (tests for tests in turn.processes if tests[0] not in unsure)
    with suppress(GussetError):  # Its own test reports it.
        await MultiGet(Get(FirstPlan, FirstPlanRequest(tests)) for tests in sure)
    return TurnHasCome()


def _kind_of(test: Target) -> str:
    return next((tag for tag in test[Tags].value or () if tag in KINDS), "")


async def turns_of(processes: Sequence[list[Target]]) -> dict[Address, Turn]:
    """Give a turn to the first test of each process. Workloads and others' tests need none."""
    own = [tests for tests in processes if tests[0].has_field(TestSourceField)]
    if len(own) < 2:
        return {}
    described = ((tuple(test.address.spec for test in tests), _kind_of(tests[0])) for tests in own)
    order = await Get(_Order, _OrderRequest(tuple(described)))
    queues: dict[object, list[tuple[Address, ...]]] = {}
    for tests in (own[position] for position in order.positions):
        queue = queues.setdefault((tests[0][StackField].value, tests[0][TestImageField].value), [])
        queue.append(tuple(test.address for test in tests))
    turns: dict[Address, Turn] = {}
    for queue in queues.values():
        turn, start = None, 0
        while start < len(queue):
            taken = tuple(queue[start : start + min(1 + start // 4, _MOST_IN_A_TURN)])
            specs = [[address.spec for address in tests] for tests in taken]
            turn = Turn(codec.digest(turn and turn.digest, specs), start, taken, turn)
            turns.update((tests[0], turn) for tests in taken)
            start += len(taken)
    return turns
