"""The searches behind `bump` and `bisect`. They know nothing of locks, tests or Pants.

A state is the set of changes that are taken. Not every set can be locked, since one package may
require another's new version, so the searches ask a `Space` for the nearest one that can.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from itertools import islice
from typing import Protocol

State = frozenset[str]

# After this many states in a row that cannot be tested, a step gives up and reports a range.
PATIENCE = 24
# How many ways of avoiding the known failures are compared.
_MOST_OMISSIONS = 16


class Judgement(Enum):
    PASSES = auto()
    FAILS = auto()
    UNTESTABLE = auto()


type Judge[T] = Callable[[T], Judgement]


class Space(Protocol):
    @property
    def order(self) -> Sequence[str]:
        """Every change, with dependencies before what requires them."""

    def at_least(self, wanted: State) -> State | None:
        """Return these changes and those that they force, or None if they cannot be locked."""

    def at_most(self, allowed: State) -> State | None:
        """Return as many of these changes as can be locked without any other."""


@dataclass(frozen=True)
class Blame:
    # The failure needs all of these. Each is one change, or several that could not be told apart.
    parts: tuple[State, ...]
    # The smallest state that was seen to fail.
    failing: State


def _middle_first(low: int, high: int) -> Iterator[int]:
    """Yield the numbers between two others: the middle, then the quarters, and so on."""
    spans = deque([(low, high)])
    while spans:
        low, high = spans.popleft()
        if high - low > 1:
            middle = (low + high) // 2
            yield middle
            spans += [(low, middle), (middle, high)]


def _narrow[T](
    between: Callable[[T, T], Iterator[T]], judge: Judge[T], passing: T, failing: T
) -> tuple[T, T]:
    """Bring a passing and a failing point together, until nothing testable lies between them."""
    untestable: set[T] = set()
    while True:
        untried = (point for point in between(passing, failing) if point not in untestable)
        for point in islice(untried, PATIENCE):
            judgement = judge(point)
            if judgement is Judgement.PASSES:
                passing = point
                break
            if judgement is Judgement.FAILS:
                failing = point
                break
            untestable.add(point)
        else:
            return passing, failing


def first_bad(last: int, judge: Judge[int]) -> tuple[int, int]:
    """Find the last good and the first bad step. Step 0 must pass, and step `last` must fail.

    Any steps between the two that are returned could not be tested.
    """
    return _narrow(_middle_first, judge, 0, last)


def _between(space: Space, passing: State, failing: State) -> Iterator[State]:
    """Yield the states strictly between two others, first those that split them most evenly."""
    undecided = [name for name in space.order if name in failing - passing]
    halves = (
        part
        for cut in _middle_first(0, len(undecided))
        for part in (undecided[:cut], undecided[cut:])
    )
    singles = [[name] for name in undecided] if len(undecided) > 1 else []
    seen = {passing, failing}
    forcing_all: list[State] = []
    for part in (*halves, *singles):
        wanted = passing | set(part)
        if any(forcing <= wanted for forcing in forcing_all):
            continue
        state = space.at_least(wanted)
        if state == failing:
            forcing_all.append(wanted)
        elif state is not None and state not in seen and state < failing:
            seen.add(state)
            yield state


def blame(space: Space, judge: Judge[State], failing: State) -> Blame:
    """Find the changes that a failure needs. The empty state must pass, and `failing` must fail.

    One culprit among n costs log2(n) trials, and one more to see that it fails by itself.
    """
    parts: list[State] = []
    passing: State = frozenset()
    while True:
        passing, failing = _narrow(partial(_between, space), judge, passing, failing)
        parts.append(failing - passing)
        alone = space.at_least(frozenset().union(*parts))
        if alone is None or not alone < failing:
            return Blame(tuple(parts), failing)
        judgement = judge(alone)
        if judgement is not Judgement.PASSES:
            return Blame(tuple(parts), alone if judgement is Judgement.FAILS else failing)
        passing = alone


def _avoiding(space: Space, conflicts: Sequence[Blame]) -> State:
    """Find the largest state that lacks a part of each conflict."""
    omissions: list[State] = [frozenset()]
    for conflict in conflicts:
        extended = {
            omitted if any(part <= omitted for part in conflict.parts) else omitted | part
            for omitted in omissions
            for part in conflict.parts
        }
        omissions = sorted(extended, key=lambda omitted: (len(omitted), sorted(omitted)))
        del omissions[_MOST_OMISSIONS:]
    states = (space.at_most(frozenset(space.order) - omitted) for omitted in omissions)
    return max((state or frozenset() for state in states), key=len)


def largest_passing(
    space: Space, objection: Callable[[State], Judge[State] | None], in_step: State = frozenset()
) -> tuple[State, list[Blame]]:
    """Find the most changes that draw no objection, and the conflicts that were met on the way.

    An objection is a judge of just what went wrong, such as one failed test, which makes the
    search for its cause cheap. Changes in `in_step` may each fail without the others.
    """
    conflicts: list[Blame] = []
    state = frozenset(space.order)
    while state and (judge := objection(state)):
        conflicts.append(blame(space, judge, state))
        state = _avoiding(space, conflicts)

    # That assumed that no further change mends a failure, but one may. So try adding each again.
    while True:
        held = [name for name in space.order if name not in state]
        additions = [*({name} for name in held), in_step - state]
        larger = (space.at_least(state | more) for more in additions if more)
        better = next((found for found in larger if found and not objection(found)), None)
        if better is None:
            return state, conflicts
        state = better
