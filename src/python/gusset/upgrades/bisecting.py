"""From a test that passes with some locks and fails with others, to the change that broke it."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from gusset.errors import GussetError
from gusset.platforms import AMD64, PLATFORMS, host_platform
from gusset.stacks import lockfile
from gusset.store.fetch import Fetcher
from gusset.upgrades import history, pins, search
from gusset.upgrades.blends import Blends
from gusset.upgrades.history import Commit
from gusset.upgrades.pins import GIT, PACKAGE, Locks, Move
from gusset.upgrades.results import FAILED, NOT_RUN, PASSED, UNBUILDABLE, Result
from gusset.upgrades.search import Outcome, State
from gusset.upgrades.survey import Suite
from gusset.upgrades.trials import Trials

# A search that took fewer test runs than this spends one more to check its answer.
_RUNS = 10
_OUTCOMES = {PASSED: Outcome.PASSES, FAILED: Outcome.FAILS}


@dataclass(frozen=True)
class Culprit:
    name: str
    kind: str
    last_good: str
    first_bad: str
    subject: str = ""  # Of the commit.
    # Releases or commits before `first_bad` that could not be tested. Any may be the real one.
    untestable: tuple[str, ...] = ()
    # What could not be tried apart from it.
    inseparable: tuple[str, ...] = ()


@dataclass(frozen=True)
class Finding:
    test: str
    culprits: tuple[Culprit, ...]  # It takes all of them to fail.
    log: str


class FlakyError(GussetError):
    def __init__(self, suite: Suite, where: str) -> None:
        super().__init__(
            f"{suite.name} is flaky: {where} it failed once and passed once, so a failure "
            "proves nothing.\nMend the test, or add --retries=3 to count a state as bad only if "
            "it fails every time."
        )


class EndError(GussetError):
    pass


def bisect(
    fetcher: Fetcher, trials: Trials, suites: Sequence[Suite], good: Locks, bad: Locks, retries: int
) -> Finding:
    """Of several suites, it follows the first that the bad locks break."""
    suite = _confirm_ends(trials, suites, good, bad, retries, fetcher.progress.say)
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


def _confirm_ends(
    trials: Trials,
    suites: Sequence[Suite],
    good: Locks,
    bad: Locks,
    retries: int,
    say: Callable[[str], None],
) -> Suite:
    def differs(suite: Suite) -> bool:
        return pins.seen_by(suite, trials.stacks, good) != pins.seen_by(suite, trials.stacks, bad)

    if not (affected := list(filter(differs, suites))):
        raise EndError(
            f"Nothing that {suites[0].name} uses differs between the locks of --good and --bad, "
            "so no package is to blame. For a change in your own code, use git bisect."
        )
    at_good = trials.results(good, affected, lambda _: max(retries, 1))
    if not (sound := [suite for suite in affected if at_good[suite].status == PASSED]):
        raise _wrong_end(affected[0], at_good[affected[0]], "good")
    say("The good end passes.")
    at_bad = trials.results(bad, sound, lambda _: max(retries, 1))
    broken = [suite for suite in sound if at_bad[suite].status == FAILED]
    for suite in broken[:1] or sound:
        for end, result in (("good", at_good[suite]), ("bad", at_bad[suite])):
            if result.flaky and result.status == PASSED and not retries:
                raise FlakyError(suite, f"with the locks of --{end}")
    if not broken:
        passes = at_bad[sound[0]].status == PASSED
        if passes and trials.attempt(bad, sound[:1], 1)[sound[0]].status == FAILED:
            raise FlakyError(sound[0], "with the locks of --bad")
        raise _wrong_end(sound[0], at_bad[sound[0]], "bad")
    say(f"The bad end fails {broken[0].name}.")
    return broken[0]


def _wrong_end(suite: Suite, result: Result, end: str) -> EndError:
    problem, fix = {
        FAILED: (
            "fails",
            "Choose an earlier --good. The test's code is the working tree's, so it may also need "
            "something that those locks lack.",
        ),
        PASSED: (
            "passes",
            "Choose a later --bad. The test's code is the working tree's: if that has a fix, check "
            "out the bad revision first.",
        ),
        NOT_RUN: ("was not run", "Bisect on a machine that can run it; see ./gusset doctor."),
        UNBUILDABLE: ("could not be built", f"Mend that, or choose another --{end}."),
    }[result.status]
    log = f"{result.log}\n" if result.log else ""
    return EndError(
        f"The {end} end is not {end}: with the locks of --{end}, {suite.name} {problem}.\n"
        f"{log}{fix}"
    )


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
        both = [name for name in self.blends.order if name in moves and all(_ends(moves[name]))]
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
            found = self._first_bad_commits(sources, judge)
        elif packages:
            found = [self._first_bad_release(pins.leader(packages), moves, judge)]
        else:
            name = max(moves)
            found = [Culprit(name, moves[name].kind, *_ends(moves[name]))]
        for failure in failures[-1:]:
            self._confirm(*failure)
        rest = part - sources.keys() - {found[0].name}
        return [replace(found[0], inseparable=tuple(sorted(rest))), *found[1:]]

    def _releases(self, move: Move) -> list[str]:
        stack = self.trials.stacks[move.stack]
        old, new = (
            pins.packages(stack, end[stack.name], move.platform)[move.name]
            for end in (self.blends.old, self.blends.new)
        )
        return history.releases(self.fetcher, stack, move.platform, old, new)

    def _first_bad_release(
        self, name: str, moves: Mapping[str, Move], judge: Callable[[Mapping[str, str]], Outcome]
    ) -> Culprit:
        old, new = _ends(moves[name])
        steps = [old, *self._releases(moves[name]), new]
        # Such as jaxlib, which has jax's number wherever it has a release of that number at all.
        in_step = {
            other: self._releases(move)
            for other, move in moves.items()
            if other != name and move.kind == PACKAGE and _ends(move) == (old, new)
        }

        def at(step: int) -> dict[str, str]:
            same = (other for other in in_step if steps[step] in in_step[other])
            return dict.fromkeys([name, *same], steps[step])

        good, bad = search.first_bad(len(steps) - 1, lambda step: judge(at(step)))
        return Culprit(name, PACKAGE, steps[good], steps[bad], "", tuple(steps[good + 1 : bad]))

    def _first_bad_commits(
        self, moves: Mapping[str, Move], judge: Callable[[Mapping[str, str]], Outcome]
    ) -> list[Culprit]:
        """All sources advance together, in the order of their commits' times."""
        mirrors = {
            name: history.mirror(self.fetcher, self.blends.stacks, name, *_ends(move))
            for name, move in moves.items()
        }
        start = {name: _ends(move)[0] for name, move in moves.items()}
        lines = {}
        for name, move in moves.items():
            old, new = _ends(move)
            # A pin that went back, or whose patches alone changed, has no commits to search.
            lines[name] = history.commits(mirrors[name].git, old, new) or [Commit(new, (), 0, "")]

        def find(base: Mapping[str, str], lines: Mapping[str, list[Commit]]) -> list[Culprit]:
            states, steps = _timeline(base, lines)
            good, bad = search.first_bad(len(steps), lambda step: judge(states[step]))
            name, commit = steps[bad - 1]
            skipped = tuple(f"{each} {c.hash[:12]}" for each, c in steps[good : bad - 1])
            culprit = Culprit(name, GIT, states[good][name], commit.hash, commit.subject, skipped)
            if skipped:
                return [culprit]
            moved = {n: c for n, c in states[bad].items() if c != states[good][n]}
            for tip in commit.parents[1:2]:  # A merge: the cause may be on its branch.
                branch = history.commits(mirrors[name].git, commit.parents[0], tip)
                at_tip = {**states[bad], **dict.fromkeys(moved, tip)}
                if branch and branch[0].parents and judge(at_tip) is Outcome.FAILS:
                    fork = {**at_tip, **dict.fromkeys(moved, branch[0].parents[0])}
                    (culprit,) = find(fork, dict.fromkeys(moved, branch))
                    moved = dict.fromkeys(moved, culprit.first_bad)
            earlier = {
                n: [c for each, c in steps[:bad] if each == n] for n in lines if n not in moved
            }
            if any(earlier.values()) and judge({**base, **moved}) is Outcome.PASSES:
                return [culprit, *find({**base, **moved}, earlier)]
            return [culprit]

        return find(start, lines)


def _timeline(
    base: Mapping[str, str], lines: Mapping[str, Sequence[Commit]]
) -> tuple[list[Mapping[str, str]], list[tuple[str, Commit]]]:
    """Each state, and the step from it to the next. Sources in one repository step together."""
    states, steps = [base], list[tuple[str, Commit]]()
    each_line = ([(name, commit) for commit in line] for name, line in sorted(lines.items()))
    holders = {name: {commit.hash for commit in line} for name, line in lines.items()}
    taken = set()
    for name, commit in heapq.merge(*each_line, key=lambda step: step[1].time):
        if commit.hash not in taken:
            taken.add(commit.hash)
            moved = (each for each in lines if commit.hash in holders[each])
            states.append({**states[-1], **dict.fromkeys(moved, commit.hash)})
            steps.append((name, commit))
    return states, steps


def _ends(move: Move) -> tuple[str, str]:
    return move.old.version if move.old else "", move.new.version if move.new else ""


def _some(names: State) -> str:
    first = sorted(names)
    return ", ".join(first[:4]) + (f" and {len(first) - 4} more" if first[4:] else "")
