"""Bumping one family of stacks: those that extend each other or are siblings, and so share pins."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from gusset.model.platforms import host_platform
from gusset.model.queries import Batch
from gusset.model.stacks.slices import Slicer
from gusset.model.stacks.stack import Stack
from gusset.model.tests.results import Outcome
from gusset.upgrades import pins, search
from gusset.upgrades.mixes import Mixes
from gusset.upgrades.newest import UpgradeScope, newest
from gusset.upgrades.pins import Change, Locks
from gusset.upgrades.search import Blame, Judge, Judgement, State
from gusset.upgrades.trials import Result, Trials
from gusset.upgrades.uv_locks import with_uv_locks

_MORE_RETRIES_IF_FLAKY = 3
_NO_UPGRADE: State = frozenset()


@dataclass(frozen=True)
class Held:
    """Upgrades that are held back for one reason."""

    names: tuple[str, ...]
    changes: tuple[Change, ...] = ()  # They are unknown if the newest could not even be locked.
    breaks: Mapping[Batch, Result] = field(default_factory=dict)
    requires: tuple[str, ...] = ()  # Other held names, which it would bring along.
    only_with: tuple[str, ...] = ()  # Kept names, without which it passes.
    lock_error: str = ""


@dataclass(frozen=True)
class Bump:
    stacks: Sequence[Stack]
    old: Locks
    new: Locks
    kept: Sequence[Change] = ()
    unverified: Mapping[str, str] = field(default_factory=dict)  # Kept names, and why.
    held: Sequence[Held] = ()
    results: Mapping[Batch, Result] = field(default_factory=dict)  # With the new locks.
    flaky: Sequence[Batch] = ()
    first_built: Sequence[Batch] = ()  # They fail, and could not even be built with the old locks.
    error: str = ""  # If the stacks could not be locked at all.
    uv_locks: Mapping[str, bytes] = field(default_factory=dict)  # The new ones, by path.


def bump(
    trials: Trials, family: Sequence[Stack], locks: Locks, scope: UpgradeScope, retries: int
) -> Bump:
    """Bump a family. `locks` are those of all stacks, since a test may use another family too."""
    goal, unlockable, error = newest(trials.context, family, locks, scope)
    held = [Held(tuple(sorted(unlockable)), lock_error=error)] if unlockable else []
    mixes = Mixes(trials.context, family, locks, goal)
    if not mixes.order:
        return Bump(family, locks, locks, held=held)
    done = _Bumper(trials, mixes, retries).run(held)
    new, moved = with_uv_locks(trials.context, family, done.new, done.kept)
    return replace(done, new=new, uv_locks={path: each.content for path, each in moved.items()})


def broken_elsewhere(done: Bump, others: Iterable[Bump]) -> list[Held]:
    """Find the releases that a family took unverified, and that broke another family's tests."""
    taken = {
        (change.name, change.pin.version.partition("+")[0]): change
        for change in done.kept
        if change.new and change.name in done.unverified
    }
    found = []
    for held in (each for other in others for each in other.held if each.breaks):
        releases = ((change.name, change.pin.version.partition("+")[0]) for change in held.changes)
        if changes := tuple(taken[release] for release in set(releases) & taken.keys()):
            found.append(Held(held.names, changes, held.breaks))
    return found


@dataclass(frozen=True)
class _Bumper:
    trials: Trials
    mixes: Mixes
    retries: int
    flaky: set[Batch] = field(default_factory=set)

    def run(self, unlockable: Sequence[Held]) -> Bump:
        mixes = self.mixes
        while True:
            # A test that turns out to be flaky may have misled the search before that was known.
            known_flaky = set(self.flaky)
            state, conflicts = search.largest_passing(mixes, self._objection, mixes.sources)
            held = self._held(state, conflicts)
            if self.flaky == known_flaky or not held:
                break
        new, results, visible = mixes.locks[state], {}, {}
        for batch, result in self._results(state, self._affected(state)).items():
            stacks, its_slice = self.trials.stacks_of(batch), self._slice(batch, new, result)
            now, before = (pins.visible(stacks, locks, its_slice) for locks in (new, mixes.old))
            # A sliced test that met no upgrade came from the cache, and says nothing of them.
            if now != before:
                results[batch], visible[batch] = result, now
        kept = pins.changes(mixes.stacks, mixes.old, new)
        flaky = sorted(self.flaky, key=lambda batch: batch.name)
        failed = (batch for batch in results if results[batch].outcome is Outcome.FAILED)
        with_old = self._results(_NO_UPGRADE, failed)
        first_built = [batch for batch in with_old if with_old[batch].outcome is Outcome.NO_RESULT]
        unverified = _unverified(kept, visible, results)
        held += unlockable
        return Bump(
            mixes.stacks, mixes.old, new, kept, unverified, held, results, flaky, first_built
        )

    def _slice(self, batch: Batch, locks: Locks, result: Result) -> Collection[str]:
        """Name the packages that a sliced batch had. If it could not run, go by its imports."""
        if not batch.sliced or result.ran:
            return result.slice
        stack = self.trials.stacks_of(batch)[0]
        if host_platform() not in pins.platforms(stack, locks[stack.name]):
            return ()
        locked = pins.packages(stack, locks[stack.name], host_platform()).values()
        return {pin.name for pin in Slicer(locked).for_test(batch.imports)}

    def _affected(self, state: State) -> list[Batch]:
        return self.trials.affected(self.mixes.old, self.mixes.locks[state])

    def _results(
        self, state: State, batches: Iterable[Batch], more_retries: int = 0
    ) -> dict[Batch, Result]:
        retries = {
            batch: self.retries + (_MORE_RETRIES_IF_FLAKY if batch in self.flaky else more_retries)
            for batch in batches
        }
        attempts_before = len(self.trials.journal)
        results = self.trials.results(self.mixes.locks[state], retries)
        self.flaky.update(batch for batch, result in results.items() if result.flaky)
        if len(self.trials.journal) > attempts_before:
            labels = Counter(result.label for result in results.values())
            counts = ", ".join(f"{count} {label}" for label, count in sorted(labels.items()))
            self.trials.say(f"With {len(state)} of {len(self.mixes.order)} upgrades: {counts}.")
        return results

    def _broken(
        self, state: State, batches: Sequence[Batch], more_retries: int = 0
    ) -> dict[Batch, Result]:
        """Find the batches that a state breaks. Only failing ones are tried with the old locks."""
        now = self._results(state, batches, more_retries)
        bad = (Outcome.FAILED, Outcome.NO_RESULT)
        failing = [batch for batch, result in now.items() if result.outcome in bad]
        before = self._results(_NO_UPGRADE, failing)
        return {batch: now[batch] for batch in failing if now[batch].is_worse_than(before[batch])}

    def _objection(self, state: State) -> Judge[State] | None:
        """If a state breaks any batch, return a judge that runs only the first such batch."""
        if not (broken := self._broken(state, self._affected(state))):
            return None
        batch, symptom = next(iter(broken.items()))

        def judge(state: State) -> Judgement:
            if not (result := self._broken(state, [batch]).get(batch)):
                return Judgement.PASSES
            return Judgement.FAILS if result.outcome is symptom.outcome else Judgement.UNTESTABLE

        return judge

    def _held(self, kept: State, conflicts: Sequence[Blame]) -> list[Held]:
        """Explain each upgrade that is not kept, by what happens when it alone is added."""
        mixes = self.mixes
        # Names that lead to the same state, or to the same error, are explained together.
        groups: dict[State | str, list[str]] = {}
        for name in mixes.order:
            if name not in kept:
                wanted = kept | {name}
                outcome = mixes.at_least(wanted) or mixes.lock_errors[wanted]
                groups.setdefault(outcome, []).append(name)

        held = []
        for state, group in groups.items():
            names = tuple(sorted(group))
            changes = tuple(change for change in mixes.changes if change.name in names)
            if isinstance(state, str):
                held.append(Held(names, changes, lock_error=state))
                continue
            blamed = (frozenset().union(*conflict.parts) for conflict in conflicts)
            partners = {name for part in blamed if part.intersection(names) for name in part & kept}
            breaks = self._broken(state, self._affected(state), more_retries=1)
            requires = tuple(sorted(state - kept - set(names)))
            held.append(Held(names, changes, breaks, requires, tuple(sorted(partners))))
        return held


def _unverified(
    kept: Sequence[Change],
    visible: Mapping[Batch, Mapping[tuple[str, str], str]],
    results: Mapping[Batch, Result],
) -> dict[str, str]:
    """An upgrade is verified if a test that uses it passed, and every such test could run."""
    reasons = {}
    for name in {change.name for change in kept if change.new}:
        places = {(c.stack, name) for c in kept if c.name == name and c.platform == host_platform()}
        users = [results[batch] for batch in results if places & visible[batch].keys()]
        users = [result for result in users if result.outcome is not Outcome.NO_CASES]
        if missing := sum(not result.ran for result in users):
            reasons[name] = f"{missing} of its {len(users)} tests could not run"
        elif not places:
            reasons[name] = "it moved only on another platform"
        elif not users:
            reasons[name] = "no test uses it"
        elif all(result.outcome is Outcome.FAILED for result in users):
            reasons[name] = "none of its tests passes, before or after"
    return reasons
