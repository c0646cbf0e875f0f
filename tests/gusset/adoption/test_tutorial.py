"""docs/tutorial.md as it is written, with the machine's real mirrors, and each way to install."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from uv import find_uv_bin

from gusset.adoption.release import ARCHIVE
from gusset.model.stacks.own_locks import LOCKS
from tests.support.repo import Result, copy_gusset, use_the_chosen_pants
from tests.support.stores import OUTER


class Terminal:
    def __init__(self, directory):
        self.checkout, self.work = directory / "the-checkout", directory / "work"
        copy_gusset(self.checkout)
        for file in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE"):
            shutil.copy(file, self.checkout)
        self.work.mkdir()
        (smi := directory / "nvidia-smi").write_text("#!/bin/sh\necho No devices; exit 6\n")
        smi.chmod(0o755)
        self.environ = {
            **{k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "JAX", "CUDA"))},
            **{
                f"GIT_{who}_{k}": "a@b"
                for who in ("AUTHOR", "COMMITTER")
                for k in ("NAME", "EMAIL")
            },
            "GUSSET_CACHE": str(OUTER.root.parent),
            "GUSSET_URL": self.checkout.as_uri(),
            "HOME": str(directory / "home"),
            "PANTS_COLORS": "false",
            "PATH": f"{directory}:{os.environ['PATH']}",
        }
        self.run("git init -q; git add -A; git commit -qm Gusset", self.checkout)

    def run(self, script, directory):
        command = ["sh", "-ec", script]
        done = subprocess.run(
            command, cwd=directory, env=self.environ, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return Result(0, done.stdout, done.stdout + done.stderr)


@pytest.fixture
def terminal(tmp_path):
    yield Terminal(tmp_path)
    for file in tmp_path.glob("work/*/.p*/**/pantsd/pid"):
        with suppress(ProcessLookupError):
            os.kill(int(file.read_text()), signal.SIGKILL)


def written(root):
    paths = (path for path in root.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(root)): path.read_bytes() for path in paths}


def test_every_way_to_install_gives_the_same_whole_archive(terminal):
    checkout, work = terminal.checkout, terminal.work
    (checkout / ".git/info/exclude").write_text("ignored.*\n")
    for directory in ("src/python/gusset", "3rdparty/huggingface/locks/huggingface-hub"):
        for name in ("stray.py", "stray.txt", "ignored.py", "ignored.json"):
            (checkout / directory / name).touch()
    script = f"""
        '{checkout}/gusset' init from-checkout
        python3 -m venv installer
        installer/bin/pip install -q "git+$GUSSET_URL"
        installer/bin/gusset init from-git
        installer/bin/pip uninstall -qy gusset
        installer/bin/pip wheel -q --no-deps '{checkout}'
        installer/bin/pip install -q ./*.whl
        installer/bin/gusset init from-wheel
        installer/bin/gusset --help
        installer/bin/gusset report --help
        (cd from-wheel/images && ../../installer/bin/gusset cache --help)
        ! installer/bin/gusset matrix
        # This builds the wheel from the sdist.
        '{find_uv_bin()}' build -q --system-certs --python '{sys.executable}' -o uv '{checkout}'
        cmp ./*.whl uv/*.whl
    """
    output = terminal.run(script, work).output
    for expected in ("Start with", "--allow-not-run", "usage: gusset cache", "No repository that"):
        assert expected in output
    for way in ("from-git", "from-wheel"):
        assert written(work / way) == written(work / "from-checkout")
    names = zipfile.ZipFile(work / "from-wheel" / ARCHIVE).namelist()
    for lock in LOCKS.values():
        for path in Path(lock.lock_directory).iterdir():
            assert f"gusset/{path}" in names


def test_the_tutorial(terminal):
    blocks = re.findall(r"(?s)```sh\n(.*?)```", Path("docs/tutorial.md").read_text())
    start, lock, test, gpu, image, ci = blocks
    demo = terminal.work / "demo"
    terminal.run(start, terminal.work)
    shutil.rmtree(terminal.checkout)
    use_the_chosen_pants(demo)

    terminal.run(lock, demo)
    result = terminal.run(test, demo)
    assert result.outcome("tests/fit/test_line.py:tests@stack=cpu") == "ran"
    assert result.outcome("tests/smoke/test_stack.py:stack@stack=cpu") == "ran"
    result = terminal.run(gpu, demo)
    assert result.outcome("tests/fit/test_line.py@stack=cuda") == "not run"
    assert result.outcome("tests/smoke/test_stack.py:stack@stack=cpu") == "cached"
    terminal.run(image, demo)
    built = json.loads((demo / "dist/images/app.json").read_text())

    docs_only, edited = map(json.loads, re.findall(r"(?m)^\{.*", terminal.run(ci, demo).stdout))
    assert docs_only == {"include": []}
    assert [lane["hardware"] for lane in edited["include"]] == ["cpu", "gpu"]
    status = json.loads((demo / "dist/report/status.json").read_text())
    assert (status["state"], status["counts"]["not run"]) == ("incomplete", 1)
    assert [each["digest"] for each in status["images"]] == [built["digest"]]
    for name in terminal.run("git ls-files", demo).stdout.split():
        assert bytes(terminal.checkout.parent) not in (demo / name).read_bytes(), name
