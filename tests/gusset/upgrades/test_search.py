import itertools
import random

import pytest

from gusset.upgrades.search import PATIENCE, Judgement, blame, first_bad, largest_passing

PASSES, FAILS, UNTESTABLE = Judgement


class Space:
    """`needs` maps a change to those that it cannot be locked without."""

    def __init__(self, count, needs=None, unlockable=lambda state: False):
        self.order = [f"p{number:02}" for number in range(count)]
        self.all = frozenset(self.order)
        self.needs, self.unlockable = needs or {}, unlockable

    def at_least(self, wanted):
        state = frozenset(wanted)
        while more := {need for name in state for need in self.needs.get(name, ())} - state:
            state |= more
        return None if self.unlockable(state) else state

    def at_most(self, allowed):
        return frozenset(name for name in allowed if self.at_least({name}) <= allowed)


class Judge:
    def __init__(self, *conflicts, untestable=lambda state: False):
        self.conflicts, self.untestable = list(map(set, conflicts)), untestable
        self.asked = []

    def __call__(self, state):
        self.asked.append(state)
        if self.untestable(state):
            return UNTESTABLE
        return FAILS if any(conflict <= state for conflict in self.conflicts) else PASSES

    def objection(self, state):
        return self if self(state) is FAILS else None


def test_any_one_of_64_is_named_in_seven_trials():
    space = Space(64)
    for culprit in space.order:
        judge = Judge([culprit])
        assert blame(space, judge, space.all).parts == ({culprit},)
        assert len(judge.asked) <= 7


def test_dependencies_between_the_64_cost_nothing_and_are_not_blamed():
    generator = random.Random(1)
    for _ in range(200):
        space = Space(64)
        for position in generator.sample(range(1, 64), 30):
            space.needs[space.order[position]] = [generator.choice(space.order[:position])]
        judge = Judge([culprit := generator.choice(space.order)])
        assert blame(space, judge, space.all).parts == ({culprit},)
        assert len(judge.asked) <= 7


@pytest.mark.parametrize("size", [2, 3])
def test_changes_that_fail_only_together_are_all_named(size):
    space = Space(10)
    for names in itertools.combinations(space.order, size):
        found = blame(space, Judge(names), space.all)
        assert sorted(map(sorted, found.parts)) == [[name] for name in names]
        assert found.failing == set(names)


def test_what_only_locks_together_is_one_part():
    space = Space(8, {"p02": ["p05"], "p05": ["p02"]})
    assert blame(space, Judge(["p05"]), space.all).parts == ({"p02", "p05"},)


@pytest.mark.parametrize("cause", ["build", "lock"])
def test_a_third_outcome_is_stepped_around(cause):
    for one, other, culprit in itertools.permutations(Space(8).order, 3):

        def split(state, one=one, other=other):
            return (one in state) != (other in state)

        space = Space(8, unlockable=split) if cause == "lock" else Space(8)
        assert blame(space, Judge([culprit], untestable=split), space.all).parts == ({culprit},)


def test_suspects_that_cannot_be_tested_apart_are_reported_together():
    space = Space(8)
    judge = Judge(["p04"], untestable=lambda state: ("p03" in state) != ("p04" in state))
    assert blame(space, judge, space.all).parts == ({"p03", "p04"},)


def test_the_first_bad_step_with_any_steps_untestable():
    for bad, mask in itertools.product(range(1, 9), range(2**7)):
        skipped = {step for step in range(1, 8) if mask >> (step - 1) & 1}

        def judge(step, bad=bad, skipped=skipped):
            return UNTESTABLE if step in skipped else FAILS if step >= bad else PASSES

        assert first_bad(8, judge) == (
            max(set(range(bad)) - skipped),
            min(set(range(bad, 9)) - skipped),
        )


def test_a_long_history_that_never_builds_is_given_up_on():
    asked = []
    assert first_bad(5000, lambda step: asked.append(step) or UNTESTABLE) == (0, 5000)
    assert len(asked) == PATIENCE


def test_the_kept_set_is_as_large_as_any_that_passes():
    generator = random.Random(2)
    for _ in range(300):
        space = Space(8)
        space.needs = {
            generator.choice(space.order): [generator.choice(space.order)] for _ in "123"
        }
        judge = Judge(*(generator.sample(space.order, generator.randint(1, 3)) for _ in "123"))
        subsets = (set(s) for n in range(9) for s in itertools.combinations(space.order, n))
        best = max(len(s) for s in subsets if space.at_least(s) == s and judge(s) is PASSES)
        kept, _ = largest_passing(space, judge.objection)
        assert (len(kept), judge(kept), space.at_least(kept)) == (best, PASSES, kept)


def test_when_everything_passes_one_trial_is_enough():
    space, judge = Space(64), Judge()
    assert largest_passing(space, judge.objection) == (space.all, [])
    assert len(judge.asked) == 1


def test_sources_that_pass_only_in_step_are_not_lost_to_another_failure():
    space, pair = Space(6), frozenset({"p00", "p04"})

    def judge(state):
        return FAILS if "p05" in state or len(state & pair) == 1 else PASSES

    kept, _ = largest_passing(space, lambda state: judge if judge(state) is FAILS else None, pair)
    assert kept == space.all - {"p05"}
