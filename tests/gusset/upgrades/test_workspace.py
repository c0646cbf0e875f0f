"""With a script in Pants's place. tests/gusset/backend/test_upgrades.py has the real one."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gusset.upgrades.repository import Repository
from gusset.upgrades.results import PASSED, UNBUILDABLE
from gusset.upgrades.survey import Suite
from gusset.upgrades.workspace import workspace
from tests.support.projects import Upstream

PANTS = """#!/bin/sh
if grep -q hangs ../specs; then echo $$ >../pid; mv ../pid ../client; exec sleep 600; fi
if grep -q broken ../specs; then echo "GussetError: $(cat locks/toy/pins)"; exit 1; fi
mkdir -p dist/trial
for name in $(cat ../specs); do echo '<testcase name="it"/>' >"dist/trial/$name.xml"; done
"""


@pytest.fixture
def repository(tmp_path):
    Upstream(tmp_path / "repo", {"pants": PANTS, "locks/toy/pins": "old"})
    (tmp_path / "repo/pants").chmod(0o755)
    return Repository(tmp_path / "repo")


def test_a_failed_build_counts_only_against_the_tests_that_need_it(repository, store):
    suites = [Suite((name,), (name,), ()) for name in ("one", "broken", "two")]
    locks = {"locks/toy": {"pins": b"new"}, "locks/never-locked": {}}
    with workspace(repository, store, []) as scratch:
        results = scratch.test(locks, suites, force=False)
    assert [results[suite].status for suite in suites] == [PASSED, UNBUILDABLE, PASSED]
    assert results[suites[1]].log == "new"
    assert (repository.root / "locks/toy/pins").read_text() == "old"
    assert not scratch.root.exists()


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
from gusset.upgrades import repository, survey, workspace
places = repository.Repository(Path({str(repository.root)!r})), Store(Path({str(store.root)!r}))
with workspace.workspace(*places, []) as scratch:
    scratch.test({{}}, [survey.Suite(("hangs",), (), ())], False)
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
