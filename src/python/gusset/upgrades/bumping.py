"""Bumping one family of stacks: a stack and those that extend it, which share their pins."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from gusset.platforms import host_platform
from gusset.stacks.spec import Stack
from gusset.store.fetch import Fetcher
from gusset.upgrades import pins, search
from gusset.upgrades.blends import Blends
from gusset.upgrades.newest import Wish, newest
from gusset.upgrades.pins import Locks, Move
from gusset.upgrades.results import FAILED, NOT_RUN, PASSED, UNBUILDABLE, Result
from gusset.upgrades.search import Blame, Judge, Outcome, State
from gusset.upgrades.survey import Suite
from gusset.upgrades.trials import Trials

_MORE_RETRIES_IF_FLAKY = 3


@dataclass(frozen=True)
class Held:
    names: tuple[str, ...]
    moves: tuple[Move, ...] = ()  # None are known if its newest could not even be locked.
    breaks: Mapping[Suite, Result] = field(default_factory=dict)
    requires: tuple[str, ...] = ()  # Other held names, which it would bring along.
    only_with: tuple[str, ...] = ()  # Kept names, without which it passes.
    refusal: str = ""


@dataclass(frozen=True)
class Bump:
    stacks: Sequence[Stack]
    old: Locks
    new: Locks
    kept: Sequence[Move] = ()
    unverified: Mapping[str, str] = field(default_factory=dict)  # Kept names, and why.
    held: Sequence[Held] = ()
    results: Mapping[Suite, Result] = field(default_factory=dict)  # With the new locks.
    flaky: Sequence[Suite] = ()
    first_built: Sequence[Suite] = ()  # They fail, and could not even be built with the old locks.
    error: str = ""  # If the stacks could not be locked at all.


@dataclass
class _Examiner:
    blends: Blends
    suites: Sequence[Suite]
    trials: Trials
    retries: int
    say: Callable[[str], None]
    flaky: set[Suite] = field(default_factory=set)

    def seen(self, suite: Suite, state: State) -> dict[tuple[str, str], str]:
        return pins.seen_by(suite, self.trials.stacks, self.blends.locks[state])

    def affected(self, state: State) -> list[Suite]:
        return [s for s in self.suites if self.seen(s, state) != self.seen(s, frozenset())]

    def results(self, state: State, suites: Sequence[Suite], more: int = 0) -> dict[Suite, Result]:
        def retries(suite: Suite) -> int:
            return self.retries + (_MORE_RETRIES_IF_FLAKY if suite in self.flaky else more)

        runs = self.trials.runs
        results = self.trials.results(self.blends.locks[state], suites, retries)
        self.flaky |= {suite for suite, result in results.items() if result.flaky}
        if self.trials.runs > runs:
            statuses = [result.status for result in results.values()]
            counts = ", ".join(f"{statuses.count(each)} {each}" for each in sorted(set(statuses)))
            self.say(f"With {len(state)} of {len(self.blends.order)} upgrades: {counts}.")
        return results

    def broken(self, state: State, suites: Sequence[Suite], more: int = 0) -> dict[Suite, Result]:
        """The old locks are tried only for what does not pass with the new."""
        now = self.results(state, suites, more)
        doubtful = [suite for suite in suites if now[suite].status in (FAILED, UNBUILDABLE)]
        before = self.results(frozenset(), doubtful)
        return {suite: now[suite] for suite in doubtful if now[suite].broke(before[suite])}

    def objection(self, state: State) -> Judge | None:
        broken = self.broken(state, self.affected(state))
        if not broken:
            return None
        suite, symptom = next(iter(broken.items()))

        def judge(state: State) -> Outcome:
            if result := self.broken(state, [suite]).get(suite):
                return Outcome.FAILS if result.status == symptom.status else Outcome.UNTESTABLE
            return Outcome.PASSES

        return judge


def bump(
    fetcher: Fetcher,
    trials: Trials,
    family: Sequence[Stack],
    suites: Sequence[Suite],
    locks: Locks,
    wish: Wish,
    retries: int,
) -> Bump:
    """`locks` are those of all stacks, since a test may use another family too."""
    aim = newest(fetcher, family, locks, wish)
    refused = [Held(tuple(sorted(aim.refused)), refusal=aim.refusal)] if aim.refused else []
    blends = Blends(fetcher, family, locks, aim.locks)
    if not blends.order:
        return Bump(family, locks, locks, held=refused)

    examiner = _Examiner(blends, suites, trials, retries, fetcher.progress.say)
    while True:
        # A test that turns out to be flaky may have misled the search before that was known.
        known_flaky = set(examiner.flaky)
        state, conflicts = search.largest_passing(blends, examiner.objection, blends.sources)
        held = _held(examiner, state, conflicts)
        if examiner.flaky == known_flaky or not held:
            break
    results = examiner.results(state, examiner.affected(state))
    kept = pins.moves(family, locks, blends.locks[state])
    flaky = sorted(examiner.flaky, key=lambda suite: suite.name)
    before = examiner.results(frozenset(), [s for s in results if results[s].status == FAILED])
    first_built = [suite for suite in before if before[suite].status == UNBUILDABLE]
    unverified = _unverified(kept, {s: examiner.seen(s, state) for s in results}, results)
    return Bump(
        family,
        locks,
        blends.locks[state],
        kept,
        unverified,
        [*held, *refused],
        results,
        flaky,
        first_built,
    )


def _held(examiner: _Examiner, kept: State, conflicts: Sequence[Blame]) -> list[Held]:
    """Each is explained by what happens when it alone is added to what is kept."""
    blends = examiner.blends
    by_state: dict[State | str, list[str]] = {}
    for name in (name for name in blends.order if name not in kept):
        wanted = kept | {name}
        by_state.setdefault(blends.at_least(wanted) or blends.refusals[wanted], []).append(name)

    held = []
    for state, names in by_state.items():
        ordered = tuple(sorted(names))
        moves = tuple(move for move in blends.moves if move.name in names)
        if isinstance(state, str):
            held.append(Held(ordered, moves, refusal=state))
            continue
        partners = {
            name
            for conflict in conflicts
            if any(part & set(names) for part in conflict.parts)
            for part in conflict.parts
            for name in part & kept
        }
        breaks = examiner.broken(state, examiner.affected(state), more=1)
        requires = tuple(sorted(state - kept - set(names)))
        held.append(Held(ordered, moves, breaks, requires, tuple(sorted(partners))))
    return held


def _unverified(
    kept: Sequence[Move],
    seen: Mapping[Suite, Mapping[tuple[str, str], str]],
    results: Mapping[Suite, Result],
) -> dict[str, str]:
    """An upgrade is verified if a test that uses it passed, and every such test could run."""
    reasons = {}
    for name in {move.name for move in kept if move.new}:
        places = {(m.stack, name) for m in kept if m.name == name and m.platform == host_platform()}
        statuses = [results[suite].status for suite in seen if places & seen[suite].keys()]
        if missing := statuses.count(NOT_RUN) + statuses.count(UNBUILDABLE):
            reasons[name] = f"{missing} of its {len(statuses)} tests could not run"
        elif not places:
            reasons[name] = "it moved only on another platform"
        elif PASSED not in statuses:
            reasons[name] = (
                "none of its tests passes, before or after" if statuses else "no test uses it"
            )
    return reasons
