"""Running tests with different locks, and remembering their results."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from gusset.files import Files, write_atomically
from gusset.model import codec
from gusset.model.queries import Batch
from gusset.model.stacks.stack import Stack
from gusset.model.tests.results import Outcome, Record
from gusset.quoting import log_tail
from gusset.store.context import Context
from gusset.upgrades import pins
from gusset.upgrades.pins import Locks

FORMAT = 2


@dataclass(frozen=True)
class Result:
    """How a batch ended. NO_RESULT means that its environment could not be built."""

    outcome: Outcome
    log: str = ""  # Why it did not pass.
    failed: tuple[str, ...] = ()  # The names of cases.
    passed: int = 0  # The number of cases.
    flaky: bool = False
    slice: tuple[str, ...] = ()  # The packages that it had, if not all of its stack's.

    @classmethod
    def of(cls, records: Sequence[Record]) -> Self:
        """Combine the records of a batch, which Pants may have split among several processes."""
        # A file whose cases all skip takes nothing from the others of its batch.
        idle = (Outcome.NOT_RUN, Outcome.NO_CASES)
        if not (tried := [record for record in records if record.outcome not in idle]):
            if all(record.outcome is Outcome.NO_CASES for record in records):
                return cls(Outcome.NO_CASES)
            return cls(Outcome.NOT_RUN, log_tail(records[0].detail))
        worst = min(tried, key=lambda record: list(Outcome).index(record.outcome))
        if not worst.cases:
            return cls(Outcome.NO_RESULT, log_tail(worst.detail))
        processes = dict.fromkeys(record.cases for record in tried if record.cases)
        slices = [record.slice for record in tried]
        return cls(
            worst.outcome,
            log_tail(worst.cases.first_failure or worst.detail),
            tuple(name for cases in processes for name in cases.failed),
            sum(cases.passed for cases in processes),
            any(record.flaky for record in tried),
            tuple(sorted(set().union(*slices))) if all(slices) else (),
        )

    @property
    def ran(self) -> bool:
        return self.outcome in (Outcome.PASSED, Outcome.FAILED)

    @property
    def label(self) -> str:
        return "unbuildable" if self.outcome is Outcome.NO_RESULT else self.outcome.value

    def is_worse_than(self, before: Self) -> bool:
        """Compare two results. In a file that already failed, it is the cases that count."""
        if self.outcome is not Outcome.FAILED:
            return self.outcome is Outcome.NO_RESULT and before.passed > 0
        if before.outcome is not Outcome.FAILED:
            return before.outcome is not Outcome.NO_RESULT
        # A crash or a timeout has no cases at all.
        return before.passed > 0 and not (self.passed and set(self.failed) <= set(before.failed))


@dataclass(frozen=True)
class _JournalFile:
    format: int
    subject: str
    attempts: tuple[tuple[str, Result], ...]


class Journal:
    """A file with every attempt so far. A search that is given the same answers asks the same
    questions, so this is all that it takes to resume one."""

    def __init__(self, path: Path, *subject: object) -> None:
        """Load the journal, unless it was written for another subject or by another release."""
        settings = sorted(item for item in os.environ.items() if item[0].startswith("PANTS_"))
        self._path, self._subject = path, codec.digest(subject, settings)
        self._attempts: list[tuple[str, Result]] = []
        with suppress(OSError, ValueError):
            saved = codec.loads(_JournalFile, path.read_bytes())
            if (saved.format, saved.subject) == (FORMAT, self._subject):
                self._attempts = list(saved.attempts)

    def __len__(self) -> int:
        return len(self._attempts)

    def attempts(self, key: str) -> list[Result]:
        return [result for tried, result in self._attempts if tried == key]

    def add(self, results: Mapping[str, Result]) -> None:
        self._attempts += results.items()
        # That a test did not run may be the machine's fault, so it gets another try next time.
        ran = tuple((key, result) for key, result in self._attempts if result.ran)
        saved = _JournalFile(FORMAT, self._subject, ran)
        write_atomically({self._path: codec.dumps(saved).encode()})

    def discard(self) -> None:
        self._attempts = []
        self._path.unlink(missing_ok=True)


@dataclass(frozen=True)
class Trials:
    """Runs a repository's tests with any locks, and never repeats an attempt in the journal."""

    context: Context
    root: Path  # The build root in which the tests run.
    # It takes locks by directory, the batches to run, and whether to ignore cached passes.
    run_tests: Callable[[Mapping[str, Files], Sequence[Batch], bool], Mapping[Batch, Result]]
    stacks: Sequence[Stack]
    batches: Sequence[Batch]
    journal: Journal

    def say(self, message: str) -> None:
        self.context.progress.say(message)

    def stacks_of(self, batch: Batch) -> list[Stack]:
        return [stack for name in batch.stacks for stack in self.stacks if stack.name == name]

    def affected(self, old: Locks, new: Locks) -> list[Batch]:
        """List the batches that can notice a difference between these locks."""
        changed = {
            stack.name
            for stack in self.stacks
            if old.get(stack.name) != new.get(stack.name)
            and pins.visible([stack], old) != pins.visible([stack], new)
        }
        return [batch for batch in self.batches if changed.intersection(batch.stacks)]

    def attempt(self, locks: Locks, batches: Sequence[Batch], number: int) -> dict[Batch, Result]:
        """Return each batch's attempt of that number. Only number 0 may come from Pants's cache."""
        keys = {}
        for batch in batches:
            visible = pins.visible(self.stacks_of(batch), locks)
            keys[batch] = codec.digest(batch.addresses, sorted(visible.items()))
        directories = {s.lock_directory: locks[s.name] for s in self.stacks if s.name in locks}
        attempts = self.journal.attempts
        while due := [batch for batch, key in keys.items() if len(attempts(key)) <= number]:
            results = self.run_tests(directories, due, number > 0)
            self.journal.add({keys[batch]: results[batch] for batch in due})
        return {batch: attempts(key)[number] for batch, key in keys.items()}

    def results(self, locks: Locks, retries: Mapping[Batch, int]) -> dict[Batch, Result]:
        """Run batches with retries. One that fails and then passes counts as passed, and flaky."""
        results = self.attempt(locks, list(retries), 0)
        for number in range(1, max(retries.values(), default=0) + 1):
            failed = (batch for batch in results if results[batch].outcome is Outcome.FAILED)
            to_retry = [batch for batch in failed if number <= retries[batch]]
            for batch, result in self.attempt(locks, to_retry, number).items():
                if result.outcome is Outcome.PASSED:
                    results[batch] = replace(result, flaky=True)
                elif result.outcome is Outcome.FAILED and result.failed != results[batch].failed:
                    steady = tuple(case for case in result.failed if case in results[batch].failed)
                    results[batch] = replace(result, failed=steady, flaky=True)
        return results
