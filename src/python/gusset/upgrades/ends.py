"""Making sure, before a bisection, that its good end is good and its bad end bad."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gusset.errors import GussetError
from gusset.upgrades import pins
from gusset.upgrades.pins import Locks
from gusset.upgrades.results import FAILED, NOT_RUN, PASSED, UNBUILDABLE, Result
from gusset.upgrades.survey import Suite
from gusset.upgrades.trials import Trials


class FlakyError(GussetError):
    def __init__(self, suite: Suite, where: str) -> None:
        super().__init__(
            f"{suite.name} is flaky: {where} it failed once and passed once, so a failure "
            "proves nothing.\nMend the test, or add --retries=3 to count a state as bad only if "
            "it fails every time."
        )


class EndError(GussetError):
    pass


def confirm_ends(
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
