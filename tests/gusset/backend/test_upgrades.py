"""Each command that gets past its first checks starts a daemon of its own, so these are few."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import tomllib
from uv import find_uv_bin

from tests.support.projects import Upstream, project
from tests.support.wheels import wheel

BUILD = """
    python_requirements(name="imports")
    git_source(name="lib", url="../lib", ref="main")
    accelerator_stack(
        name="gpu",
        accelerator="cuda12",
        requirements=["fine", "breaks", "kernel", "idle"],
        git_sources=[":lib"],
    )
    accelerator_tests(stacks=[":gpu"], slice_stack=True, overrides={"test_gpu.py": {"devices": 1}})
"""
FILES = {
    "toy/requirements.txt": "fine\nbreaks\nkernel\nlib\n",
    "toy/test_fine.py": "import fine\ndef test_it(): pass",
    "toy/test_lib.py": "import lib\ndef test_it(): pass",
    "toy/test_old.py": "import fine\ndef test_it(): assert False",
    "toy/test_gpu.py": "import kernel\ndef test_it(): pass",
    "toy/test_breaks.py": """
        import breaks, fine, pytest
        @pytest.mark.parametrize("text", ["<img src=x> `|"])
        def test_it(text): assert breaks.VERSION < "3", "\\n```\\n# Heading"
    """,
}


def changes(repo):
    status = ["git", "status", "--porcelain"]
    return subprocess.check_output(status, cwd=repo.root, text=True).splitlines()


def test_bump_and_then_bisect_what_it_held_back(repo, index, tmp_path):
    lib = Upstream(repo.root.parent / "lib", project("lib"))
    index.add(*map(wheel, ["fine", "breaks", "kernel", "idle"]))
    repo.write({"toy/BUILD": BUILD, **FILES})
    repo.lock("gpu")
    repo.commit()
    index.add(wheel("fine", "2.0"), wheel("kernel", "2.0"))
    index.add(*(wheel("breaks", f"{number}.0") for number in (2, 3, 4)))
    lib.commit({"setup.py": project("lib")["setup.py"] + "def build(): raise OSError('no gcc')"})

    repo.write({"toy/test_fine.py": "edited"})
    assert "toy/test_fine.py" in repo.gusset("bump", "gpu", fails=True).output
    assert "dirty" in repo.gusset("bisect", "--good=HEAD", "toy:", fails=True).output
    repo.git("checkout", "toy")

    repo.gusset("bump", "gpu", "--hold=python", f"--description={tmp_path}/pr.md")
    text = (tmp_path / "pr.md").read_text()
    lock = (repo.root / "toy/locks/gpu/linux-amd64.txt").read_text()
    assert all(pin in lock for pin in ("fine==2.0", "kernel==2.0", "breaks==1.0"))
    assert changes(repo) == [" M toy/locks/gpu/linux-amd64.txt"]
    assert text.startswith("Upgrades: 1 verified, 1 unverified, 2 held back."), text
    assert "- `toy/test_breaks.py@stack=gpu`: `` " in text and "test_it[<img src=x> `|] ``" in text
    assert "- `toy/test_lib.py@stack=gpu`: its environment could not be built" in text
    assert "no gcc" in text and "````text\n" in text
    assert "| `kernel` | `1.0` | `2.0` | 1 of its 1 tests could not run |" in text
    assert "no upgrade is blamed:\n- `toy/test_old.py@stack=gpu`" in text
    assert (
        repo.pants("test", "toy/test_breaks.py").outcome("toy/test_breaks.py@stack=gpu") == "cached"
    )

    repo.pants("generate-lockfiles", "--resolve=gpu", "--gusset-upgrade=breaks")
    repo.commit()
    command = ("bisect", "--good=HEAD~1", "--bad=HEAD", "--json", "toy/test_breaks.py")
    killed = repo.start("./gusset", *command)
    assert any("The bad end fails" in line for line in killed.stdout)
    (pid,) = repo.store.root.glob("tmp/scratch-*/checkout/.p*/**/pantsd/pid")
    daemon = Path("/proc", pid.read_text().strip(), "cwd")
    os.kill(killed.pid, signal.SIGKILL)
    killed.wait()
    assert not changes(repo)

    resumed = repo.gusset(*command)
    assert "Resuming, with 3 results" in resumed.output
    (culprit,) = json.loads(resumed.stdout)["culprits"]
    assert (culprit["name"], culprit["last_good"], culprit["first_bad"]) == ("breaks", "2.0", "3.0")
    assert not changes(repo)
    assert not daemon.exists() and not list(repo.store.root.glob("tmp/scratch-*/checkout"))


def test_bump_moves_uv_lock_and_holds_a_package_in_siblings(repo, index):
    index.add(wheel("fine"), wheel("breaks"), wheel("kernel"))
    pyproject = f"""
        project = {{ name = "lab", version = "1", requires-python = ">=3.12", dependencies = [
            "fine", "breaks"
        ], optional-dependencies.gpu = ["kernel"] }}
        tool.uv.index = [{{ url = "{index.url}", default = true }}]
    """
    build = """
        python_project(name="lab", build=False)
        accelerator_stack(name="cpu", accelerator="cpu", projects=[":lab"])
        accelerator_stack(name="gpu", accelerator="cuda12", projects=[":lab"], extras=["gpu"])
        accelerator_tests(name="tests", stacks=[":cpu"])
    """
    tests = {
        "toy/test_breaks.py": FILES["toy/test_breaks.py"],
        "toy/test_unasked.py": "import fine\ndef test_it(): assert fine.VERSION < '2'",
    }
    repo.write({"toy/BUILD": build, "toy/pyproject.toml": pyproject, **tests})
    uv_lock = (find_uv_bin(), "lock", "--no-cache", "--project=toy", f"--python={sys.executable}")
    repo.run(*uv_lock)
    repo.lock("cpu", "gpu")
    repo.commit()
    index.add(*(wheel(name, "3.0") for name in ("fine", "breaks", "kernel")))

    repo.gusset("bump", "cpu", "gpu", "--hold=python", "--tests=toy/test_breaks.py")
    locks = {
        name: (repo.root / f"toy/locks/{name}/linux-amd64.txt").read_text()
        for name in ("cpu", "gpu")
    }
    assert all(pin in text for pin in ("fine==3.0", "breaks==1.0") for text in locks.values())
    assert "kernel==3.0" in locks["gpu"]
    packages = tomllib.loads((repo.root / "toy/uv.lock").read_text())["package"]
    versions = {each["name"]: each["version"] for each in packages}
    assert versions == {"lab": "1", "fine": "3.0", "breaks": "1.0", "kernel": "3.0"}
    repo.run(*uv_lock, "--check")
    repo.pants("test", "toy/test_breaks.py")
