"""What `gusset init` writes, under a Pants that pip installed and that Gusset has not patched."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from gusset.cli.main import main
from gusset.model.stacks import own_locks
from gusset.store.install.interpreters import ensure_interpreter
from tests.support.repo import Repo
from tests.support.stores import UNPACKER, outer_context, real_wheel, runner_wheels
from tests.support.wheels import wheel


def pip_install_pants(directory):
    pins = own_locks.environment("pants", ["pantsbuild-pants"])
    python = ensure_interpreter(outer_context(), pins.interpreter)
    subprocess.run([python, "-m", "venv", directory], check=True)
    for each in map(real_wheel, pins.packages):
        (directory / each.filename).write_bytes(each.content)
    install = ["install", "--quiet", "--no-index", f"--find-links={directory}", "pantsbuild.pants"]
    subprocess.run([directory / "bin/pip", *install], check=True)
    return directory / "bin"


@pytest.fixture
def repo(tmp_path, serve):
    repo = Repo(tmp_path)
    shutil.rmtree(repo.root)
    repo.write({"requirements.txt": "app\n", "test_a.py": "import app\ndef test_it(): pass\n"})
    assert main(Path(), ["init", str(repo.root)]) == 0
    for name in ("images", "tests"):
        shutil.rmtree(repo.root / name, ignore_errors=True)
    (repo.root / "pants").unlink()
    (locks := repo.root / "3rdparty/locks/cpu").mkdir(parents=True)
    shutil.copy("3rdparty/locks/gusset/python-linux-amd64.json", locks)
    shutil.rmtree(repo.store.root / "runtimes")
    libraries = own_locks.environment("gusset", own_locks.LIBRARIES.values()).packages
    repo.index = serve(wheel("app"), *runner_wheels(), *map(real_wheel, (*libraries, UNPACKER)))
    repo.reset(repo.index)
    repo.environ["PATH"] += os.pathsep + str(pip_install_pants(tmp_path / "pants"))
    yield repo
    repo.stop()


def test_the_backend_installs_its_runtime_by_hash_and_commands_use_that_pants(repo):
    sound = repo.index.files.copy()
    (name,) = (path for path in sound if "pysequoia" in path and path.endswith(".whl"))
    repo.index.files[name] = b"something else"
    refused = repo.run("pants", "list", "::", fails=True, PIP_INDEX_URL=repo.index.url)
    assert "Hash mismatch: pysequoia" in refused.output
    repo.index.files.update(sound)

    repo.run("pants", "--gusset-keep-pins", "generate-lockfiles", "--resolve=cpu")
    repo.run("pants", "tailor", "::")
    (test,) = repo.run("pants", "list", "test_a.py").stdout.split()
    outcomes = [repo.run("pants", "test", "::").outcome(test) for _ in range(2)]
    assert outcomes == ["ran", "cached"]
    assert "app" in repo.gusset("why", "app").stdout
    assert not list(repo.store.root.glob("envs/*/lib/*/site-packages/pants"))
    assert "which is no program" in repo.gusset("why", "app", fails=True, GUSSET_PANTS="no").output
