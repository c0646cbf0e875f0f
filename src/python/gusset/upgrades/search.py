"""The searches behind `bump` and `bisect`. They know nothing of locks, tests or Pants.

A state is the set of changes that are taken. Not every set can be locked, since one package may
require another's new version, so the searches ask a `Space` for the nearest one that can.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Protocol

State = frozenset[str]

# After this many states in a row that cannot be tested, a step gives up and reports a range.
PATIENCE = 24
# How many ways of avoiding the known failures are compared.
_PLANS = 16


class Outcome(Enum):
    PASSES = "passes"
    FAILS = "fails"
    UNTESTABLE = "cannot be tested"


Judge = Callable[[State], Outcome]


class Space(Protocol):
    @property
    def order(self) -> Sequence[str]:
        """Every change, with dependencies before what requires them."""

    def at_least(self, wanted: State) -> State | None:
        """These changes and those that they force, or None if they cannot be locked."""

    def at_most(self, allowed: State) -> State | None:
        """As many of these changes as can be locked without any other."""


@dataclass(frozen=True)
class Blame:
    # It takes all of these to fail. Each is one change, or several that could not be told apart.
    parts: tuple[State, ...]
    # The smallest state that was seen to fail.
    failing: State


def _spread(low: int, high: int) -> Iterator[int]:
    """The numbers between two others: the middle, then the quarters, and so on."""
    spans = deque([(low, high)])
    while spans:
        low, high = spans.popleft()
        if high - low > 1:
            middle = (low + high) // 2
            yield middle
            spans += [(low, middle), (middle, high)]


def first_bad(last: int, judge: Callable[[int], Outcome]) -> tuple[int, int]:
    """Given that step 0 passes and step `last` fails, the nearest such pair.

    Any steps between the two that are returned could not be tested.
    """
    good, bad = 0, last
    untestable: set[int] = set()
    while True:
        untried = [step for step in _spread(good, bad) if step not in untestable]
        for step in untried[:PATIENCE]:
            outcome = judge(step)
            if outcome is not Outcome.UNTESTABLE:
                good, bad = (step, bad) if outcome is Outcome.PASSES else (good, step)
                break
            untestable.add(step)
        else:
            return good, bad


def _between(space: Space, passing: State, failing: State) -> Iterator[State]:
    """States strictly between two others, starting with those that split them most evenly."""
    undecided = [name for name in space.order if name in failing - passing]
    halves = (
        part for cut in _spread(0, len(undecided)) for part in (undecided[:cut], undecided[cut:])
    )
    singles = [[name] for name in undecided if undecided[1:]]
    seen = {passing, failing}
    forcing_all: list[State] = []
    for part in (*halves, *singles):
        wanted = passing | set(part)
        if any(each <= wanted for each in forcing_all):
            continue
        state = space.at_least(wanted)
        if state == failing:
            forcing_all.append(wanted)
        elif state is not None and state not in seen and state < failing:
            seen.add(state)
            yield state


def _narrow(space: Space, judge: Judge, passing: State, failing: State) -> tuple[State, State]:
    while True:
        for _, state in zip(range(PATIENCE), _between(space, passing, failing)):
            outcome = judge(state)
            if outcome is not Outcome.UNTESTABLE:
                passing, failing = (
                    (state, failing) if outcome is Outcome.PASSES else (passing, state)
                )
                break
        else:
            return passing, failing


def blame(space: Space, judge: Judge, failing: State) -> Blame:
    """Given that no change passes and `failing` fails, the changes that it takes to fail.

    One culprit among n costs log2(n) trials, and one more to see that it fails by itself.
    """
    parts: list[State] = []
    passing: State = frozenset()
    while True:
        passing, failing = _narrow(space, judge, passing, failing)
        parts.append(failing - passing)
        alone = space.at_least(frozenset().union(*parts))
        if alone is None or not alone < failing:
            return Blame(tuple(parts), failing)
        outcome = judge(alone)
        if outcome is not Outcome.PASSES:
            return Blame(tuple(parts), alone if outcome is Outcome.FAILS else failing)
        passing = alone


def _avoiding(space: Space, conflicts: Sequence[Blame]) -> State:
    """The largest state that lacks a part of each conflict."""
    plans: list[State] = [frozenset()]
    for conflict in conflicts:
        extended = {
            plan if any(part <= plan for part in conflict.parts) else plan | part
            for plan in plans
            for part in conflict.parts
        }
        plans = sorted(extended, key=lambda plan: (len(plan), sorted(plan)))[:_PLANS]
    states = (space.at_most(frozenset(space.order) - plan) for plan in plans)
    return max((state or frozenset() for state in states), key=len)


def largest_passing(
    space: Space, objection: Callable[[State], Judge | None], in_step: State = frozenset()
) -> tuple[State, list[Blame]]:
    """The most changes that draw no objection, and the conflicts that were met on the way.

    An objection is a judge of just what went wrong, such as one failed test, which makes the
    search for its cause cheap. Changes in `in_step` may each fail without the others.
    """
    conflicts: list[Blame] = []
    state = frozenset(space.order)
    while state and (judge := objection(state)):
        conflicts.append(blame(space, judge, state))
        state = _avoiding(space, conflicts)

    # That took a failure to last whatever is added to it, which is not always so.
    while True:
        held = [name for name in space.order if name not in state]
        additions = [*({name} for name in held), in_step - state]
        larger = (space.at_least(state | more) for more in additions if more)
        better = next((each for each in larger if each and not objection(each)), None)
        if better is None:
            return state, conflicts
        state = better
