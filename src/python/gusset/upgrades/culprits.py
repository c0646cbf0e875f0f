"""The first bad release of a package, or the first bad commits of some git sources."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from gusset.store.fetch import Fetcher
from gusset.upgrades import history, pins, search
from gusset.upgrades.blends import Blends
from gusset.upgrades.history import Commit
from gusset.upgrades.pins import GIT, PACKAGE, Move
from gusset.upgrades.search import Outcome

# Takes a release or a commit for each of some names.
Judge = Callable[[Mapping[str, str]], Outcome]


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


def _releases(fetcher: Fetcher, blends: Blends, move: Move) -> list[str]:
    stack = next(each for each in blends.stacks if each.name == move.stack)
    old, new = (
        pins.packages(stack, end[stack.name], move.platform)[move.name]
        for end in (blends.old, blends.new)
    )
    return history.releases(fetcher, stack, move.platform, old, new)


def first_bad_release(
    fetcher: Fetcher, blends: Blends, name: str, moves: Mapping[str, Move], judge: Judge
) -> Culprit:
    old, new = moves[name].versions
    steps = [old, *_releases(fetcher, blends, moves[name]), new]
    # Such as jaxlib, which has jax's number wherever it has a release of that number at all.
    in_step = {
        other: _releases(fetcher, blends, move)
        for other, move in moves.items()
        if other != name and move.kind == PACKAGE and move.versions == (old, new)
    }

    def at(step: int) -> dict[str, str]:
        same = (other for other in in_step if steps[step] in in_step[other])
        return dict.fromkeys([name, *same], steps[step])

    good, bad = search.first_bad(len(steps) - 1, lambda step: judge(at(step)))
    return Culprit(name, PACKAGE, steps[good], steps[bad], "", tuple(steps[good + 1 : bad]))


def first_bad_commits(
    fetcher: Fetcher, blends: Blends, moves: Mapping[str, Move], judge: Judge
) -> list[Culprit]:
    """All sources advance together, in the order of their commits' times."""
    mirrors = {
        name: history.mirror(fetcher, blends.stacks, name, *move.versions)
        for name, move in moves.items()
    }
    start = {name: move.versions[0] for name, move in moves.items()}
    lines = {}
    for name, move in moves.items():
        old, new = move.versions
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
        earlier = {n: [c for each, c in steps[:bad] if each == n] for n in lines if n not in moved}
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
