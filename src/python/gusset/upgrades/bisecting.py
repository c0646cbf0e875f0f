"""From a test that passes with some locks and fails with others, to the change that broke it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gusset.errors import GussetError
from gusset.platforms import AMD64, PLATFORMS, host_platform
from gusset.stacks import lockfile
from gusset.store.fetch import Fetcher
from gusset.upgrades import pins, search
from gusset.upgrades.blends import Blends
from gusset.upgrades.culprits import Culprit, first_bad_commits, first_bad_release
from gusset.upgrades.ends import EndError, FlakyError, confirm_ends
from gusset.upgrades.pins import GIT, PACKAGE, Locks
from gusset.upgrades.results import FAILED, PASSED
from gusset.upgrades.search import Outcome, State
from gusset.upgrades.survey import Suite
from gusset.upgrades.trials import Trials

# A search that took fewer test runs than this spends one more to check its answer.
_RUNS = 10
_OUTCOMES = {PASSED: Outcome.PASSES, FAILED: Outcome.FAILS}


@dataclass(frozen=True)
class Finding:
    test: str
    culprits: tuple[Culprit, ...]  # It takes all of them to fail.
    log: str


def bisect(
    fetcher: Fetcher, trials: Trials, suites: Sequence[Suite], good: Locks, bad: Locks, retries: int
) -> Finding:
    """Of several suites, it follows the first that the bad locks break."""
    suite = confirm_ends(trials, suites, good, bad, retries, fetcher.progress.say)
    family = {each: None for name in suite.stacks for each in pins.lineage(trials.stacks[name])}
    if suite.sliced:  # Then it reads no other platform's pins, and they need not be resolved.
        unused = set(PLATFORMS.values()) - {AMD64, host_platform()}
        dropped = set(map(lockfile.packages_file, unused))
        good, bad = (
            {name: {f: files[f] for f in files.keys() - dropped} for name, files in end.items()}
            for end in (good, bad)
        )
    seen = {key for end in (good, bad) for key in pins.seen_by(suite, trials.stacks, end)}
    blends = Blends(
        fetcher,
        list(family),
        good,
        bad,
        across_declarations=True,
        matters=lambda move: (move.stack, move.name) in seen and move.platform == host_platform(),
    )
    # Git sources tend to follow each other's interfaces, so only their histories take them apart.
    blends.groups.append(set(blends.sources))
    return _Bisection(fetcher, trials, suite, blends, retries).run()


@dataclass(frozen=True)
class _Bisection:
    fetcher: Fetcher
    trials: Trials
    suite: Suite
    blends: Blends
    retries: int

    def run(self) -> Finding:
        blends, say = self.blends, self.fetcher.progress.say
        if not blends.order:
            raise EndError(
                "The two locks have the same versions, and differ only in which packages "
                f"{self.suite.name} gets. Compare them with git diff."
            )
        say(f"Changes that it can see: {len(blends.order)}.")
        blame = search.blame(blends, self._judge, frozenset(blends.order))
        named = frozenset().union(*blame.parts)
        failing = blends.locks[blame.failing]
        if len(self.trials.journal) < _RUNS or blame.parts[1:]:
            self._confirm(failing, f"with the new {_some(named)}")
        say(f"It is {' together with '.join(_some(part) for part in blame.parts)}.")
        # What the culprits merely require is left for each of their releases to choose.
        context = named if blends.at_least(named) == blame.failing else blame.failing
        culprits = [each for part in blame.parts for each in self._trace(part, context - part)]
        log = self.trials.attempt(failing, [self.suite])[self.suite].log
        return Finding(self.suite.name, tuple(culprits), log)

    def _outcome(self, locks: Locks, label: str) -> Outcome:
        result = self.trials.results(locks, [self.suite], lambda _: self.retries)[self.suite]
        outcome = _OUTCOMES.get(result.status, Outcome.UNTESTABLE)
        why = f" ({result.status})" if outcome is Outcome.UNTESTABLE else ""
        self.fetcher.progress.say(f"With {label}: {outcome.value}{why}.")
        return outcome

    def _judge(self, state: State) -> Outcome:
        return self._outcome(self.blends.locks[state], f"the new {_some(state)}")

    def _confirm(self, locks: Locks, where: str) -> None:
        again = self.trials.attempt(locks, [self.suite], 1)[self.suite]
        if again.status == PASSED:
            raise FlakyError(self.suite, where)

    def _trace(self, part: State, others: State) -> list[Culprit]:
        moves = {
            move.name: move
            for move in self.blends.moves
            if move.name in part and move.platform == host_platform()
        }
        both = [name for name in self.blends.order if name in moves and all(moves[name].versions)]
        sources = {name: moves[name] for name in both if moves[name].kind == GIT}
        packages = [name for name in both if moves[name].kind == PACKAGE]
        failures: list[tuple[Locks, str]] = []

        def judge(versions: Mapping[str, str]) -> Outcome:
            label = ", ".join(f"{n} {v[:12] if n in sources else v}" for n, v in versions.items())
            try:
                locks = self.blends.at(others, versions, part)
            except GussetError:
                self.fetcher.progress.say(f"With {label}: cannot be tested (cannot be locked).")
                return Outcome.UNTESTABLE
            outcome = self._outcome(locks, label)
            if outcome is Outcome.FAILS:
                failures.append((locks, f"with {label}"))
            return outcome

        if sources:
            found = first_bad_commits(self.fetcher, self.blends, sources, judge)
        elif packages:
            leader = pins.leader(packages)
            found = [first_bad_release(self.fetcher, self.blends, leader, moves, judge)]
        else:
            name = max(moves)
            found = [Culprit(name, moves[name].kind, *moves[name].versions)]
        for failure in failures[-1:]:
            self._confirm(*failure)
        rest = part - sources.keys() - {found[0].name}
        return [replace(found[0], inseparable=tuple(sorted(rest))), *found[1:]]


def _some(names: State) -> str:
    first = sorted(names)
    return ", ".join(first[:4]) + (f" and {len(first) - 4} more" if first[4:] else "")
