from dataclasses import replace

import pytest

from gusset.model.platforms import AMD64
from gusset.model.queries import Batch
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.slices import Slicer
from gusset.model.tests.results import Outcome
from gusset.upgrades import pins
from gusset.upgrades.bisecting import bisect
from gusset.upgrades.bumping import bump
from gusset.upgrades.newest import UpgradeScope
from gusset.upgrades.pins import marked_fresh
from gusset.upgrades.trials import Journal, Result, Trials
from tests.support import locking
from tests.support.stores import context_for


class Lab:
    """The real resolver, index and git. In Pants's place, each test is a function of the pins."""

    def __init__(self, index, store, directory):
        self.index, self.directory = index, directory
        self.context = context_for(store, index.url, build_root=str(directory))
        self.stacks, self.tests, self.ran = [], {}, []
        self.cached = set()  # As Pants does, it remembers a sliced test by the pins that it had.

    def lock(self, *stacks):
        self.stacks, locks = list(stacks), {}
        for stack in stacks:
            parent = Lock(stack.parent, locks[stack.parent.name]) if stack.parent else None
            locks[stack.name] = locking.lock(self.context, stack, parent=parent).files
        return locks

    def test(self, name, verdict, *imports, stack="toy"):
        """`verdict` takes the versions, and gives a truth value or a Result."""
        self.tests[Batch((name,), (stack,), bool(imports), imports)] = verdict

    def versions(self, locks, name="toy", platform=AMD64):
        stack = next(each for each in self.stacks if each.name == name)
        Lock(stack, locks[name]).packages(platform)  # It must be fresh.
        return {key: pin.version for key, pin in pins.table(stack, locks[name], platform).items()}

    def _run(self, directories, batches, force):
        locks = {s.name: directories[s.lock_directory] for s in self.stacks}
        results = {}
        for batch in batches:
            verdict = self.tests[batch](self.versions(locks, batch.stacks[0]))
            default = (
                Result(Outcome.PASSED, passed=1)
                if verdict
                else Result(Outcome.FAILED, "boom", ("test_it",))
            )
            results[batch] = verdict if isinstance(verdict, Result) else default
            if batch.sliced and results[batch].outcome in (Outcome.PASSED, Outcome.FAILED):
                stack = next(each for each in self.stacks if each.name == batch.stacks[0])
                slicer = Slicer(Lock(stack, locks[stack.name]).packages(AMD64))
                used = slicer.for_test(batch.imports)
                results[batch] = replace(results[batch], slice=tuple(pin.name for pin in used))
                if (batch, used) in self.cached and not force:
                    continue
                self.cached.add((batch, used))
            self.ran.append(batch.name)
        return results

    def trials(self):
        journal, batches = Journal(self.directory / "journal.json"), list(self.tests)
        return Trials(self.context, self.directory, self._run, self.stacks, batches, journal)

    def bump(self, locks, hold=(), only=()):
        selection = UpgradeScope(frozenset(locks), frozenset(only), frozenset({"python", *hold}))
        return bump(self.trials(), self.stacks, locks, selection, 1)

    def bisect(self, good, bad, retries=0):
        good = {stack.name: marked_fresh(stack, good[stack.name]) for stack in self.stacks}
        return bisect(self.trials(), good, bad, retries)


@pytest.fixture
def lab(serve, store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Lab(serve(), store, tmp_path)
