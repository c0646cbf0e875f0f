"""Finding the first bad release of a package, or the first bad commits of some git sources."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gusset.upgrades import history, pins, search
from gusset.upgrades.history import Commit
from gusset.upgrades.mixes import Mixes
from gusset.upgrades.pins import Change, PinKind
from gusset.upgrades.search import Judge, Judgement

Versions = Mapping[str, str]  # A release or a commit for each of some names.


@dataclass(frozen=True)
class Culprit:
    name: str
    kind: PinKind
    last_good: str
    first_bad: str
    subject: str = ""  # Of the commit.
    untestable: tuple[str, ...] = ()  # Versions just before `first_bad`. Any may be the real one.
    inseparable: tuple[str, ...] = ()  # What could not be tried apart from it.


def _releases(mixes: Mixes, change: Change) -> list[str]:
    stack = next(stack for stack in mixes.stacks if stack.name == change.stack)
    old, new = (
        pins.packages(stack, locks[stack.name], change.platform)[change.name]
        for locks in (mixes.old, mixes.new)
    )
    return history.releases(mixes.context, stack, change.platform, old, new)


def first_bad_release(
    mixes: Mixes, name: str, changes: Mapping[str, Change], judge: Judge[Versions]
) -> Culprit:
    old, new = changes[name].versions
    steps = [old, *_releases(mixes, changes[name]), new]
    # A package such as jaxlib takes the leader's version wherever it has such a release.
    in_step = {
        other: _releases(mixes, change)
        for other, change in changes.items()
        if other != name and change.pin.kind is PinKind.PACKAGE and change.versions == (old, new)
    }

    def at(step: int) -> dict[str, str]:
        same = (other for other in in_step if steps[step] in in_step[other])
        return dict.fromkeys([name, *same], steps[step])

    good, bad = search.first_bad(len(steps) - 1, lambda step: judge(at(step)))
    return Culprit(name, PinKind.PACKAGE, steps[good], steps[bad], "", tuple(steps[good + 1 : bad]))


def first_bad_commits(
    mixes: Mixes, changes: Mapping[str, Change], judge: Judge[Versions]
) -> list[Culprit]:
    """Search the sources' commits, which all advance together in the order of their times."""
    gits, start, histories = {}, {}, {}
    for name, change in changes.items():
        old, new = change.versions
        start[name] = old
        gits[name] = history.mirror(mixes.context, mixes.stacks, name, old, new).git
        # A pin that went back, or whose patches alone changed, has no commits to search.
        histories[name] = history.commits(gits[name], old, new) or [Commit(new, (), 0, "")]

    def find(base: Versions, histories: Mapping[str, list[Commit]]) -> list[Culprit]:
        states, steps = _timeline(base, histories)
        good, bad = search.first_bad(len(steps), lambda step: judge(states[step]))
        name, commit = steps[bad - 1]
        skipped = tuple(f"{source} {c.hash[:12]}" for source, c in steps[good : bad - 1])
        culprit = Culprit(
            name, PinKind.GIT, states[good][name], commit.hash, commit.subject, skipped
        )
        if skipped:
            return [culprit]
        moved = {n: c for n, c in states[bad].items() if c != states[good][n]}
        if len(commit.parents) > 1:  # It is a merge, so the cause may be on its branch.
            trunk, tip = commit.parents[:2]
            branch = history.commits(gits[name], trunk, tip)
            at_tip = {**states[bad], **dict.fromkeys(moved, tip)}
            if branch and branch[0].parents and judge(at_tip) is Judgement.FAILS:
                fork = {**at_tip, **dict.fromkeys(moved, branch[0].parents[0])}
                (culprit,) = find(fork, dict.fromkeys(moved, branch))
                moved = dict.fromkeys(moved, culprit.first_bad)
        # If it passes with the other sources at their base, they hold a second culprit.
        preceding = {
            n: [c for source, c in steps[:bad] if source == n] for n in histories if n not in moved
        }
        if any(preceding.values()) and judge({**base, **moved}) is Judgement.PASSES:
            return [culprit, *find({**base, **moved}, preceding)]
        return [culprit]

    return find(start, histories)


def _timeline(
    base: Versions, histories: Mapping[str, Sequence[Commit]]
) -> tuple[list[Versions], list[tuple[str, Commit]]]:
    """List each state, and the step from it to the next. Sources of one repository step as one."""
    states, steps = [base], list[tuple[str, Commit]]()
    named = ([(name, commit) for commit in histories[name]] for name in sorted(histories))
    hashes = {name: {commit.hash for commit in histories[name]} for name in histories}
    taken = set()
    for name, commit in heapq.merge(*named, key=lambda step: step[1].time):
        if commit.hash not in taken:
            taken.add(commit.hash)
            moved = (source for source in histories if commit.hash in hashes[source])
            states.append({**states[-1], **dict.fromkeys(moved, commit.hash)})
            steps.append((name, commit))
    return states, steps
