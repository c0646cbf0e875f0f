import json
import os
import signal
import subprocess
import sys
import time

import pytest

from gusset.errors import GussetError
from gusset.files import read_directory
from gusset.model.stacks.lock_directories import replace_locks
from gusset.upgrades import lock_transaction
from gusset.upgrades.repository import Repository
from tests.support.projects import Upstream

ADDED = b"\xff\n# inputs: 0"
OLD = {f"locks/{n}": {"linux-amd64.txt": b"old", "linux-arm64.txt": b"old"} for n in range(300)}
NEW = {directory: {"linux-amd64.txt": b"new", "builds/added.txt": ADDED} for directory in OLD}


@pytest.fixture
def repository(tmp_path):
    Upstream(tmp_path / "repo", {"README": "text"})
    replace_locks(tmp_path / "repo", OLD)
    return Repository(tmp_path / "repo")


def on_disk(repository):
    return {directory: read_directory(repository.root / directory) for directory in OLD}


def start_transaction(repository):
    """Returns once the change has begun."""
    script = f"""
from pathlib import Path
from gusset.upgrades import lock_transaction, repository
it = repository.Repository(Path({str(repository.root)!r}))
with it.claimed() as claim:
    lock_transaction.commit(it.root, it.notes, {OLD}, {NEW}, claim)
"""
    environ = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    process = subprocess.Popen([sys.executable, "-c", script], env=environ, start_new_session=True)
    while not (repository.root / "locks/0/builds").exists():
        assert process.poll() is None
        time.sleep(0.001)
    return process


def wait_for_claim(repository):
    for _ in range(600):
        try:
            with repository.claimed():
                return
        except GussetError:
            time.sleep(0.1)
    raise AssertionError("still claimed")


def test_sigkill_of_the_whole_process_group_while_locks_are_written(repository):
    process = start_transaction(repository)
    os.killpg(process.pid, signal.SIGKILL)
    assert process.wait() == -signal.SIGKILL
    wait_for_claim(repository)
    assert on_disk(repository) == NEW
    assert not lock_transaction.complete(repository.root, repository.notes)


def cut_off(repository):
    """As a power cut leaves it: a plan, some locks replaced, and a staged file."""
    plan = {
        "format": 1,
        "old": lock_transaction._encoded(OLD),
        "new": lock_transaction._encoded(NEW),
    }
    (repository.notes / "landing.json").write_text(json.dumps(plan))
    replace_locks(repository.root, {"locks/0": NEW["locks/0"]})
    (repository.root / f"locks/1/.linux-amd64.txt.{0:032}.tmp").write_text("ne")


def test_the_next_run_completes_what_a_power_cut_left(repository):
    cut_off(repository)
    assert lock_transaction.complete(repository.root, repository.notes)
    assert on_disk(repository) == NEW


def test_a_users_file_beside_a_lock_neither_stops_a_bump_nor_goes(repository):
    (notes := repository.root / "locks/0/NOTES.md").write_text("mine")
    with repository.claimed() as claim:
        lock_transaction.commit(repository.root, repository.notes, OLD, NEW, claim)
    assert on_disk(repository)["locks/0"] == {**NEW["locks/0"], notes.name: b"mine"}


def test_an_edit_is_never_overwritten(repository):
    edited = repository.root / "locks/7/linux-amd64.txt"
    edited.write_text("mine")
    with repository.claimed() as claim, pytest.raises(GussetError, match="locks/7 was edited"):
        lock_transaction.commit(repository.root, repository.notes, OLD, NEW, claim)
    assert on_disk(repository)["locks/0"] == OLD["locks/0"]
    cut_off(repository)
    with pytest.raises(GussetError, match="has changed since"):
        lock_transaction.complete(repository.root, repository.notes)
    assert edited.read_text() == "mine"


def test_only_tracked_files_make_a_tree_dirty(repository):
    repository.require_clean()
    (repository.root / "README").write_text("edited")
    with pytest.raises(GussetError, match=r"dirty.*\n  README\nCommit or stash"):
        repository.require_clean()


def test_a_revision_that_is_no_commit_and_a_directory_that_is_no_repository(repository, tmp_path):
    with pytest.raises(GussetError, match="--good is '--all', which is no commit"):
        repository.commit("--all", "--good")
    with (
        pytest.raises(GussetError, match="not in a git repository"),
        Repository(tmp_path).claimed(),
    ):
        pass
