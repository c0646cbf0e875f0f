import pytest

from gusset.platforms import AMD64
from gusset.stacks.lockfile import Lock
from gusset.upgrades import pins
from gusset.upgrades.bisecting import bisect
from gusset.upgrades.bumping import bump
from gusset.upgrades.newest import Wish
from gusset.upgrades.results import FAILED, PASSED, Result
from gusset.upgrades.stamping import stamped
from gusset.upgrades.survey import Suite
from gusset.upgrades.trials import Journal, Trials
from tests.support import locking
from tests.support.stores import fetcher_for


class Lab:
    """The real resolver, index and git. In Pants's place, each test is a function of the pins."""

    def __init__(self, index, store, directory):
        self.index, self.directory = index, directory
        self.fetcher = fetcher_for(store, index.url, build_root=str(directory))
        self.stacks, self.tests, self.ran = [], {}, []

    def lock(self, *stacks):
        self.stacks, locks = list(stacks), {}
        for stack in stacks:
            parent = next((Lock(each, locks[each.name]) for each in stack.parents), None)
            locks[stack.name] = locking.lock(self.fetcher, stack, parent=parent).files
        return locks

    def test(self, name, verdict, *imports, stack="toy"):
        """`verdict` takes the versions, and gives a truth value or a Result."""
        self.tests[Suite((name,), (name,), (stack,), bool(imports), imports)] = verdict

    def versions(self, locks, name="toy", platform=AMD64):
        stack = next(each for each in self.stacks if each.name == name)
        Lock(stack, locks[name]).packages(platform)  # It must be fresh.
        return {key: pin.version for key, pin in pins.table(stack, locks[name], platform).items()}

    def _run(self, directories, suites, force):
        locks = {s.name: directories[s.lock_directory] for s in self.stacks}
        results = {}
        for suite in suites:
            verdict = self.tests[suite](self.versions(locks, suite.stacks[0]))
            self.ran.append(suite.name)
            default = Result(PASSED, passed=1) if verdict else Result(FAILED, "boom", ("test_it",))
            results[suite] = verdict if isinstance(verdict, Result) else default
        return results

    def trials(self):
        return Trials(self._run, self.stacks, Journal(self.directory / "journal.json"))

    def bump(self, locks, hold=(), only=()):
        wish = Wish(frozenset(locks), frozenset(only), frozenset({"python", *hold}))
        return bump(self.fetcher, self.trials(), self.stacks, list(self.tests), locks, wish, 1)

    def bisect(self, good, bad, retries=0):
        good = {stack.name: stamped(stack, good[stack.name]) for stack in self.stacks}
        return bisect(self.fetcher, self.trials(), list(self.tests), good, bad, retries)


@pytest.fixture
def lab(serve, store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Lab(serve(), store, tmp_path)
