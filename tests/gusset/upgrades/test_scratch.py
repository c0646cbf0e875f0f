"""With a script in Pants's place. tests/gusset/backend/test_upgrades.py has the real one."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gusset.model.queries import Batch
from gusset.model.tests.results import Outcome
from gusset.upgrades.repository import Repository
from gusset.upgrades.scratch import scratch_copy
from gusset.upgrades.trials import Result
from tests.support.projects import Upstream

PANTS = f"""#!{sys.executable}
import json, os, pathlib, sys, time
names, pins = open("../specs").read().split(), open("locks/toy/pins").read()
if "hangs" in names:
    pathlib.Path("../pid").write_text(str(os.getpid()))
    os.rename("../pid", "../client")
    time.sleep(600)
if "unreadable" in names:
    sys.exit("No such target")
passed = {{}} if "broken" in names else {{"outcome": "passed", "cases": {{"passed": 1}}}}
tests = [
    dict(target=name, stack="toy", kind="cpu", detail=pins if name == "broken" else "", **passed)
    for name in names
]
run = dict(id="", finished=0, host="", lane="", commit="", succeeded=bool(passed), tests=tests)
os.makedirs("dist/results", exist_ok=True)
pathlib.Path(f"dist/results/{{time.time_ns()}}.json").write_text(json.dumps(run))
sys.exit(not passed)
"""


@pytest.fixture
def repository(tmp_path):
    Upstream(tmp_path / "repo", {"pants": PANTS, "locks/toy/pins": "old"})
    (tmp_path / "repo/pants").chmod(0o755)
    return Repository(tmp_path / "repo")


def test_a_failed_build_counts_only_against_the_tests_that_need_it(repository, store):
    batches = [Batch((name,), ()) for name in ("one", "broken", "two")]
    locks = {"locks/toy": {"pins": b"new"}, "locks/never-locked": {}}
    with scratch_copy(repository, store, []) as scratch:
        results = scratch.test("dist", locks, batches, force=False)
    assert [results[batch].outcome for batch in batches] == [
        Outcome.PASSED,
        Outcome.NO_RESULT,
        Outcome.PASSED,
    ]
    assert results[batches[1]].log == "new"
    assert (repository.root / "locks/toy/pins").read_text() == "old"
    assert not scratch.root.exists()


def test_where_pants_leaves_no_record_its_log_is_the_result(repository, store):
    fine, unreadable = Batch(("fine",), ()), Batch(("unreadable",), ())
    with scratch_copy(repository, store, []) as scratch:
        results = scratch.test("dist", {}, [fine, unreadable], force=False)
    assert results == {
        fine: Result(Outcome.PASSED, passed=1),
        unreadable: Result(Outcome.NO_RESULT, "No such target"),
    }


def eventually(condition):
    for _ in range(600):
        if found := condition():
            return found
        time.sleep(0.1)
    raise AssertionError("it never happened")


def test_sigkill_leaves_no_copy_and_no_client(repository, store):
    script = f"""
from pathlib import Path
from gusset.store.layout import Store
from gusset.model.queries import Batch
from gusset.upgrades import repository
from gusset.upgrades.scratch import scratch_copy
places = repository.Repository(Path({str(repository.root)!r})), Store(Path({str(store.root)!r}))
with scratch_copy(*places, []) as scratch:
    scratch.test("dist", {{}}, [Batch(("hangs",), ())], False)
"""
    environ = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    process = subprocess.Popen([sys.executable, "-c", script], env=environ, start_new_session=True)
    (file,) = eventually(lambda: list(store.root.glob("tmp/scratch-*/client")))
    client = Path("/proc", file.read_text().strip(), "root")
    assert client.exists()
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    eventually(lambda: not file.parent.exists())
    assert not client.exists()
