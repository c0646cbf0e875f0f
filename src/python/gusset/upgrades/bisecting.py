"""Finding the change that broke a test, which passes with some locks and fails with others."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from gusset.errors import GussetError
from gusset.model.platforms import AMD64, PLATFORMS, host_platform
from gusset.model.queries import Batch
from gusset.model.stacks import lockfile
from gusset.model.tests.results import Outcome
from gusset.quoting import first_few
from gusset.upgrades import pins, search
from gusset.upgrades.culprits import Culprit, first_bad_commits, first_bad_release
from gusset.upgrades.mixes import Mixes
from gusset.upgrades.pins import Locks, PinKind
from gusset.upgrades.search import Judgement, State
from gusset.upgrades.trials import Result, Trials

# A search that took fewer test runs than this spends one more to check its answer.
_RUNS = 10


class EndpointError(GussetError):
    """The good and the bad locks are not what the user took them for."""


class FlakyError(GussetError):
    def __init__(self, batch: Batch, where: str) -> None:
        super().__init__(
            f"{batch.name} is flaky: {where} it failed once and passed once, so a failure "
            "proves nothing.\nMend the test, or add --retries=3 to count a state as bad only if "
            "it fails every time."
        )


@dataclass(frozen=True)
class Diagnosis:
    test: str
    culprits: tuple[Culprit, ...]  # The test fails only with all of them.
    log: str


def bisect(trials: Trials, good: Locks, bad: Locks, retries: int) -> Diagnosis:
    """Find the culprits for the first of the batches that the bad locks break."""
    batch = _confirm_endpoints(trials, good, bad, retries)
    stacks, host = trials.stacks_of(batch), host_platform()
    if batch.host_only:  # Then the other platforms need not be resolved.
        unused = {lockfile.packages_file(p) for p in PLATFORMS.values() if p not in (AMD64, host)}
        good, bad = (
            {name: {f: files[f] for f in files.keys() - unused} for name, files in locks.items()}
            for locks in (good, bad)
        )
    visible = pins.visible(stacks, good) | pins.visible(stacks, bad)
    mixes = Mixes(
        trials.context,
        pins.with_ancestors(stacks),
        good,
        bad,
        ignore_declared_versions=True,
        matters=lambda change: (change.stack, change.name) in visible and change.platform == host,
    )
    if not mixes.order:
        raise EndpointError(
            "The two locks have the same versions, and differ only in which packages "
            f"{batch.name} gets. Compare them with git diff."
        )
    # Git sources tend to follow each other's interfaces, so only their histories take them apart.
    mixes.groups.append(set(mixes.sources))
    return _Bisection(trials, batch, mixes, retries).run()


def _confirm_endpoints(trials: Trials, good: Locks, bad: Locks, retries: int) -> Batch:
    """Return the first batch that passes with the good locks and fails with the bad."""
    if not (affected := trials.affected(good, bad)):
        raise EndpointError(
            f"Nothing that {trials.batches[0].name} uses differs between the locks of --good and "
            "--bad, so no package is to blame. For a change in your own code, use git bisect."
        )
    at_good = trials.results(good, dict.fromkeys(affected, max(retries, 1)))
    if not (sound := [batch for batch in affected if at_good[batch].outcome is Outcome.PASSED]):
        raise _wrong_endpoint(affected[0], at_good[affected[0]], "good")
    trials.say("The good end passes.")
    at_bad = trials.results(bad, dict.fromkeys(sound, max(retries, 1)))
    broken = next((batch for batch in sound if at_bad[batch].outcome is Outcome.FAILED), None)
    for batch in [broken] if broken else sound:
        for endpoint, result in (("good", at_good[batch]), ("bad", at_bad[batch])):
            if result.flaky and result.outcome is Outcome.PASSED and not retries:
                raise FlakyError(batch, f"with the locks of --{endpoint}")
    if not broken:
        first = sound[0]
        passed = at_bad[first].outcome is Outcome.PASSED
        if passed and trials.attempt(bad, [first], 1)[first].outcome is Outcome.FAILED:
            raise FlakyError(first, "with the locks of --bad")
        raise _wrong_endpoint(first, at_bad[first], "bad")
    trials.say(f"The bad end fails {broken.name}.")
    return broken


def _wrong_endpoint(batch: Batch, result: Result, endpoint: str) -> EndpointError:
    problem, fix = {
        Outcome.FAILED: (
            "fails",
            "Choose an earlier --good. The test's code is the working tree's, so it may also need "
            "something that those locks lack.",
        ),
        Outcome.PASSED: (
            "passes",
            "Choose a later --bad. The test's code is the working tree's: if that has a fix, check "
            "out the bad revision first.",
        ),
        Outcome.NOT_RUN: (
            "was not run",
            "Bisect on a machine that can run it; see ./gusset doctor.",
        ),
        Outcome.NO_CASES: ("has no selected case", "Choose another test, or other arguments."),
        Outcome.NO_RESULT: ("could not be built", f"Mend that, or choose another --{endpoint}."),
    }[result.outcome]
    log = f"{result.log}\n" if result.log else ""
    return EndpointError(
        f"The {endpoint} end is not {endpoint}: with the locks of --{endpoint}, {batch.name} "
        f"{problem}.\n{log}{fix}"
    )


@dataclass(frozen=True)
class _Bisection:
    trials: Trials
    batch: Batch
    mixes: Mixes
    retries: int

    def run(self) -> Diagnosis:
        mixes, say = self.mixes, self.trials.say

        def judge(state: State) -> Judgement:
            return self._judge(mixes.locks[state], f"the new {_names(state)}")

        say(f"Changes that it can see: {len(mixes.order)}.")
        blame = search.blame(mixes, judge, frozenset(mixes.order))
        blamed = frozenset().union(*blame.parts)
        failing = mixes.locks[blame.failing]
        if len(self.trials.journal) < _RUNS or len(blame.parts) > 1:
            self._confirm_failure(failing, f"the new {_names(blamed)}")
        say(f"It is {' together with '.join(map(_names, blame.parts))}.")
        # What the culprits merely require is left for each of their releases to choose.
        suspects = blamed if mixes.at_least(blamed) == blame.failing else blame.failing
        culprits = [found for part in blame.parts for found in self._trace(part, suspects - part)]
        log = self.trials.attempt(failing, [self.batch], 0)[self.batch].log
        return Diagnosis(self.batch.name, tuple(culprits), log)

    def _judge(self, locks: Locks, label: str) -> Judgement:
        result = self.trials.results(locks, {self.batch: self.retries})[self.batch]
        if not result.ran:
            self.trials.say(f"With {label}: cannot be tested ({result.label}).")
            return Judgement.UNTESTABLE
        passes = result.outcome is Outcome.PASSED
        self.trials.say(f"With {label}: {'passes' if passes else 'fails'}.")
        return Judgement.PASSES if passes else Judgement.FAILS

    def _confirm_failure(self, locks: Locks, label: str) -> None:
        if self.trials.attempt(locks, [self.batch], 1)[self.batch].outcome is Outcome.PASSED:
            raise FlakyError(self.batch, f"with {label}")

    def _trace(self, part: State, others: State) -> list[Culprit]:
        """Find the first bad release or commits of `part`, while `others` have their new pins."""
        mixes, host = self.mixes, host_platform()
        changes = {c.name: c for c in mixes.changes if c.name in part and c.platform == host}
        in_both = [changes[n] for n in mixes.order if n in changes and all(changes[n].versions)]
        sources = {change.name: change for change in in_both if change.pin.kind is PinKind.GIT}
        packages = [change.name for change in in_both if change.pin.kind is PinKind.PACKAGE]
        last_failure: tuple[Locks, str] | None = None

        def judge(versions: Mapping[str, str]) -> Judgement:
            nonlocal last_failure
            label = ", ".join(f"{n} {v[:12] if n in sources else v}" for n, v in versions.items())
            try:
                locks = mixes.with_versions(versions, others, part)
            except GussetError:
                self.trials.say(f"With {label}: cannot be tested (cannot be locked).")
                return Judgement.UNTESTABLE
            if (judgement := self._judge(locks, label)) is Judgement.FAILS:
                last_failure = locks, label
            return judgement

        if sources:
            found = first_bad_commits(mixes, sources, judge)
        elif packages:
            found = [first_bad_release(mixes, pins.leader(packages), changes, judge)]
        else:
            change = changes[max(changes)]
            found = [Culprit(change.name, change.pin.kind, *change.versions)]
        if last_failure:
            self._confirm_failure(*last_failure)
        rest = part - sources.keys() - {found[0].name}
        return [replace(found[0], inseparable=tuple(sorted(rest))), *found[1:]]


def _names(state: State) -> str:
    return first_few(sorted(state), 4)
