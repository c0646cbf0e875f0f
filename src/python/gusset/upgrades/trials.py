"""Running tests against states of the locks, and remembering how they went."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gusset import codec
from gusset.stacks.lock_directories import Files
from gusset.stacks.spec import Stack
from gusset.store.files import write_atomically
from gusset.upgrades import pins
from gusset.upgrades.pins import Locks
from gusset.upgrades.results import FAILED, PASSED, Result
from gusset.upgrades.survey import Suite

# Takes locks by directory, the suites to run, and whether to ignore cached passes.
Runner = Callable[[Mapping[str, Files], Sequence[Suite], bool], Mapping[Suite, Result]]

FORMAT = 1


@dataclass(frozen=True)
class _Page:
    format: int
    subject: str
    attempts: tuple[tuple[str, Result], ...]


class Journal:
    """Every attempt so far. A search that is given the same answers asks the same questions, so
    this is all that it takes to resume one."""

    def __init__(self, path: Path, *subject: object) -> None:
        """What was written for another subject or by another release is no use, and is dropped."""
        settings = sorted(item for item in os.environ.items() if item[0].startswith("PANTS_"))
        self._path, self._subject = path, codec.digest(subject, settings)
        self._attempts: list[tuple[str, Result]] = []
        try:
            page = codec.loads(_Page, path.read_bytes())
        except (OSError, ValueError):
            return
        if (page.format, page.subject) == (FORMAT, self._subject):
            self._attempts = list(page.attempts)

    def __len__(self) -> int:
        return len(self._attempts)

    def attempts(self, key: str) -> list[Result]:
        return [result for each, result in self._attempts if each == key]

    def add(self, results: Mapping[str, Result]) -> None:
        self._attempts += results.items()
        # Any other outcome may be the machine's fault, and deserves another try next time.
        lasting = tuple(each for each in self._attempts if each[1].status in (PASSED, FAILED))
        write_atomically({self._path: codec.dumps(_Page(FORMAT, self._subject, lasting)).encode()})

    def discard(self) -> None:
        self._attempts = []
        self._path.unlink(missing_ok=True)


class Trials:
    def __init__(self, runner: Runner, stacks: Sequence[Stack], journal: Journal) -> None:
        self._runner, self.journal = runner, journal
        self.stacks = {stack.name: stack for stack in stacks}
        self.runs = 0

    def _key(self, suite: Suite, locks: Locks) -> str:
        seen = pins.seen_by(suite, self.stacks, locks)
        return codec.digest(suite.addresses, sorted(seen.items()))

    def attempt(
        self, locks: Locks, suites: Sequence[Suite], number: int = 0
    ) -> dict[Suite, Result]:
        """Each suite's attempt of that number. Only the first may come from Pants's cache."""
        keys = {suite: self._key(suite, locks) for suite in suites}
        while due := [s for s in suites if len(self.journal.attempts(keys[s])) <= number]:
            directories = {self.stacks[name].lock_directory: locks[name] for name in locks}
            results = self._runner(directories, due, number > 0)
            self.runs += 1
            self.journal.add({keys[suite]: results[suite] for suite in due})
        return {suite: self.journal.attempts(keys[suite])[number] for suite in suites}

    def results(
        self, locks: Locks, suites: Sequence[Suite], retries: Callable[[Suite], int]
    ) -> dict[Suite, Result]:
        """A suite that fails and then passes counts as passed, and as flaky."""
        results = self.attempt(locks, suites)
        number = 1
        while again := [s for s in suites if results[s].status == FAILED and number <= retries(s)]:
            for suite, result in self.attempt(locks, again, number).items():
                if result.status == PASSED:
                    results[suite] = replace(result, flaky=True)
                elif result.status == FAILED and result.failed != results[suite].failed:
                    steady = tuple(case for case in result.failed if case in results[suite].failed)
                    results[suite] = replace(result, failed=steady, flaky=True)
            number += 1
        return results
