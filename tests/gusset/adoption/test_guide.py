"""The guide's commands, with the machine's real mirrors, and each way to install."""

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
        '{checkout}/gusset' init from-checkout/lab
        python3 -m venv installer
        installer/bin/pip install -q "git+$GUSSET_URL"
        installer/bin/gusset init from-git/lab
        installer/bin/pip uninstall -qy gusset
        installer/bin/pip wheel -q --no-deps '{checkout}'
        installer/bin/pip install -q ./*.whl
        installer/bin/gusset init from-wheel/lab
        installer/bin/gusset --help
        installer/bin/gusset report --help
        (cd from-wheel/lab/images && ../../../installer/bin/gusset cache --help)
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
    names = zipfile.ZipFile(work / "from-wheel/lab" / ARCHIVE).namelist()
    for lock in LOCKS.values():
        for path in Path(lock.lock_directory).iterdir():
            assert f"gusset/{path}" in names


LINE = """
import jax

def slope(x, y):
    return float(-jax.grad(lambda w: (w * x - y) ** 2)(0.0) / (2 * x * x))
"""
TEST = """
import jax
import pytest

from lab.line import slope

def test_slope():
    assert slope(2, 6) == 3

@pytest.mark.gpu
def test_on_the_gpu():
    assert jax.default_backend() == "gpu"
"""
ON_THE_CPU = "//tests/test_line.py:../tests@stack=cpu,using=cpu"
ON_A_GPU = "//tests/test_line.py:../tests@stack=cuda13,using=gpu"


def blocks(page, language="sh"):
    return re.findall(rf"(?s)```{language}\n(.*?)```", Path(f"docs/guide/{page}.md").read_text())


def test_the_guide(terminal):
    lab = terminal.work / "lab"
    files = {"src/lab/__init__.py": "", "src/lab/line.py": LINE, "tests/test_line.py": TEST}
    files["src/lab/py.typed"] = ""
    for path, text in {**files, "pyproject.toml": blocks("start", "toml")[0]}.items():
        (lab / path).parent.mkdir(parents=True, exist_ok=True)
        (lab / path).write_text(text)
    terminal.run("git init -q; git add -A; git commit -qm Lab", lab)

    def follow(*scripts):
        return terminal.run("".join(scripts), lab)

    install, *first = blocks("start")
    assert blocks("start", "text")[0] in follow(install).output
    shutil.rmtree(terminal.checkout)
    use_the_chosen_pants(lab)
    result = follow(*first)
    assert (result.outcome(ON_THE_CPU), result.outcome(ON_A_GPU)) == ("ran", "not run")

    follow("./pants test --report ::; ls dist/test/reports/*.xml")  # They are not hidden.
    assert "jax -> jaxlib" in follow(*blocks("dependencies")).stdout
    assert "pytest-cov==" in (lab / "3rdparty/locks/cuda13/linux-amd64.txt").read_text()
    assert "TOTAL" in follow(*blocks("tests"), *blocks("gpus")).output
    assert not list(lab.glob("src/**/BUILD"))  # tailor has run.
    follow(*blocks("images"))
    built = json.loads((lab / "dist/images/app.json").read_text())

    docs_only, edited = map(json.loads, re.findall(r"(?m)^\{.*", follow(*blocks("ci")).stdout))
    assert docs_only == {"include": []}
    assert [lane["hardware"] for lane in edited["include"]] == ["cpu", "gpu"]
    status = json.loads((lab / "dist/report/status.json").read_text())
    assert (status["state"], status["counts"]["not run"]) == ("incomplete", 1)
    assert [each["digest"] for each in status["images"]] == [built["digest"]]
    for name in follow("git ls-files").stdout.split():
        assert bytes(terminal.checkout.parent) not in (lab / name).read_bytes(), name
