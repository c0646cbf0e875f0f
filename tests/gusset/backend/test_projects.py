"""`python_project` and `test_requirements`, with real setuptools."""

import json
import tarfile
import time
import uuid
import zipfile

import pytest

from tests.support import engines
from tests.support.repo import BASE
from tests.support.stores import own_wheels
from tests.support.wheels import wheel

TEST = "toy/lab/tests/test_lab.py@stack=cpu"
PYPROJECT = """
    [build-system]
    requires = ["setuptools"]
    build-backend = "setuptools.build_meta"
    [project]
    name = "lab"
    dynamic = ["version"]
    readme = "README.md"
    dependencies = ["einops"]
    optional-dependencies = { train = ["deepspeed"] }
    scripts = { lab-check = "lab.cli:main" }
    entry-points."lab.models" = { tiny = "lab.models.tiny" }
    [tool.setuptools.package-data]
    lab = ["*.json"]
"""
SETUP = """
    import pathlib, subprocess, setuptools
    tag, _, distance = subprocess.getoutput("git describe --tags --dirty").partition("-")
    version = f"{tag[1:]}+{distance.replace('-', '.')}".rstrip("+")
    pathlib.Path("src/lab/_version.py").write_text(f"VERSION = {version!r}")
    setuptools.setup(version=version)
"""
CLI = """
    import importlib.util, json
    from importlib import metadata, resources
    from lab._version import VERSION

    def main():
        (point,) = metadata.entry_points(group="lab.models")
        assert metadata.version("lab") == VERSION
        data = json.loads(resources.files("lab").joinpath("sizes.json").read_text())
        print(VERSION, point.load().NAME, data, bool(importlib.util.find_spec("fuzz")))
"""
CHECK = """
    import pathlib, subprocess

    def test_the_script():
        expected = pathlib.Path(__file__).with_name("version.txt").read_text()
        assert subprocess.getoutput("lab-check") == f"{expected} tiny [1] True"
"""


@pytest.fixture
def lab(repo, index):
    index.add(*own_wheels("setuptools"), wheel("einops"), wheel("fuzz"), wheel("lab", "9.0"))
    stack = """
        accelerator_stack(
            name="cpu", accelerator="cpu", requirement_files=["lab/pyproject.toml"],
            test_requirements=["fuzz"],
        )
    """
    files = {
        "BUILD": "python_project(name='lab')",
        "pyproject.toml": PYPROJECT,
        "setup.py": SETUP,
        "README.md": "# Lab",
        "src/lab/__init__.py": "",
        "src/lab/cli.py": CLI,
        "src/lab/sizes.json": "[1]",
        "src/lab/optional.py": "import deepspeed",
        "src/lab/models/tiny.py": "NAME = 'tiny'",
        "tests/test_lab.py": f"{CHECK}\n    # {uuid.uuid4()}",
        "tests/version.txt": "1.2",
    }
    repo.write({"toy/BUILD": stack, **{f"toy/lab/{name}": text for name, text in files.items()}})
    repo.commit()
    repo.git("tag", "v1.2")
    repo.lock("cpu")
    repo.pants("tailor", "toy::")
    repo.commit()
    repo.git("tag", "--force", "v1.2")
    yield repo
    repo.forget_projects()


def changed(repo):
    return repo.pants("--changed-since=HEAD", "list").stdout


def test_tests_have_the_metadata_and_rerun_only_when_it_changes(lab):
    assert b"--hash" in (lab.root / "3rdparty/locks/lab/linux-amd64.txt").read_bytes()
    first = lab.pants("test", "toy::")
    assert first.outcome(TEST) == "ran" and "Warning" not in first.output

    lab.write({"toy/lab/README.md": "# Lab, described"})
    assert TEST not in changed(lab)
    lab.write({"toy/lab/src/lab/new.py": ""})
    lab.commit()
    assert lab.pants("test", "toy::").outcome(TEST) == "cached"

    lab.git("tag", "v1.3")
    assert "1.3 tiny" in lab.pants("test", "toy::", fails=True).output
    lab.write({"toy/lab/setup.py": SETUP.replace("{tag[1:]}", "1.2")})
    assert TEST in changed(lab)
    assert lab.pants("test", "toy::").outcome(TEST) == "cached"


def test_changed_since_reads_a_changed_pyproject(lab):
    lab.write({"toy/lab/pyproject.toml": f"{PYPROJECT}\n    # {uuid.uuid4()}"})
    assert TEST in changed(lab)


def test_a_version_may_come_from_a_document(lab):
    reads = SETUP.replace("{tag[1:]}", "{open('NEWS.md').read().split()[1]}")
    files = {"setup.py": reads, "NEWS.md": "# 4.5", "tests/version.txt": "4.5"}
    lab.write({f"toy/lab/{name}": text for name, text in files.items()})
    lab.pants("test", "toy::")
    lab.commit()
    lab.write({"toy/lab/NEWS.md": "# 4.6"})
    assert TEST in changed(lab)


def test_the_nearest_tag_is_the_one_that_git_describes(lab, monkeypatch):
    lab.git("checkout", "-qb", "maintenance")
    lab.commit()
    lab.git("tag", "v1.2.1")
    lab.git("checkout", "-q", "-")
    for number in range(1, 4):  # Git miscounts among commits of the same second.
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"{int(time.time()) + 10 * number} +0000")
        lab.git("commit", "-qm", f"Step {number}", "--allow-empty")
    lab.git("tag", "v1.5")
    lab.git("merge", "-qm", "Merge", "maintenance")
    lab.write({"toy/lab/tests/version.txt": "1.5"})
    assert lab.pants("test", "toy::").outcome(TEST) == "ran"


def test_what_stops_a_build_is_named(lab):
    lab.write({"toy/lab/setup.py": "raise SystemExit('No CUDA')"})
    assert "No CUDA" in lab.pants("test", "toy::", fails=True).output
    lab.write({"toy/lab/pyproject.toml": PYPROJECT.replace('"setuptools"]', '"setuptools<9"]')})
    output = lab.pants("test", "toy::", fails=True).output
    assert "now requires setuptools<9" in output and "--resolve=lab" in output

    lab.write({"toy/lab/pyproject.toml": PYPROJECT + "[tool.setuptools.package-dir]\n'' = 'code'"})
    (lab.root / "toy/lab/src").rename(lab.root / "toy/lab/code")
    lab.write({"toy/lab/setup.py": SETUP.replace("src/", "code/")})
    assert '["/toy/lab/code"]' in lab.pants("test", "toy::", fails=True).output


def test_bump_tests_with_the_version_from_git(lab, index):
    index.add(wheel("einops", "2.0"))
    lab.gusset("bump", "cpu", "--upgrade=einops")
    assert "einops==2.0" in (lab.root / "toy/locks/cpu/linux-amd64.txt").read_text()


def test_the_wheel_and_sdist_are_the_backends_own(lab):
    lab.write({"toy/lab/src/lab/.hidden/ci.json": "", "toy/lab/MANIFEST.in": "graft src"})
    lab.commit()
    version = "1.2+1.g" + lab.run("git", "rev-parse", "--short", "HEAD").stdout.strip()
    lab.pants("package", "toy/lab:lab")
    with zipfile.ZipFile(lab.root / f"dist/lab-{version}-py3-none-any.whl") as built:
        assert {"lab/cli.py", "lab/sizes.json", "lab/_version.py", "lab/.hidden/ci.json"} < set(
            built.namelist()
        )
        assert built.read(f"lab-{version}.dist-info/METADATA").endswith(b"# Lab\n")
    with tarfile.open(lab.root / f"dist/lab-{version}.tar.gz") as sdist:
        assert f"lab-{version}/README.md" in sdist.getnames()
    assert not lab.run("git", "status", "--porcelain").stdout


def test_run_and_check_have_the_metadata_and_generated_files(lab):
    lab.write({"toy/lab/go.py": "import os\nos.system('lab-check')"})
    lab.pants("tailor", "toy::")
    lab.pants("check", "toy/lab/src/lab/cli.py")
    assert lab.pants("run", "toy/lab/go.py").stdout == "1.2 tiny [1] True\n"


def test_the_export_is_editable(lab):
    lab.pants("export", "--resolve=cpu")
    venv = lab.root / "dist/export/python/virtualenvs/cpu"
    lab.write({"toy/lab/src/lab/models/tiny.py": "NAME = 'edited'"})
    assert lab.run(venv / "bin/lab-check").stdout == "1.2 edited [1] True\n"
    (origin,) = venv.glob("lib/*/site-packages/lab-1.2.dist-info/direct_url.json")
    assert json.loads(origin.read_text())["dir_info"] == {"editable": True}
    assert 'name = "lab"' not in (venv / "pylock.toml").read_text()


def test_a_pex_and_an_image_have_the_project_and_no_test_requirement(lab):
    lab.copy_base_lock()
    lab.write(
        {
            "toy/BUILD.more": f"""
                {BASE}
                accelerator_pex(name="pex", stack=":cpu", dependencies=["toy/lab:lab"])
                accelerator_image(
                    name="app", stack=":cpu", base=":base", dependencies=["toy/lab:lab"],
                    cmd=["lab-check"],
                )
            """
        }
    )
    output = lab.pants("package", "toy:pex").output
    assert "- deepspeed: toy/lab/src/lab/optional.py:1" in output
    script = "import os; os.system('lab-check')"
    assert lab.pants("run", "toy:pex", "--", "-c", script).stdout == "1.2 tiny [1] False\n"
    with engines.engine("podman") as engine:
        assert lab.pants("run", "toy:app", **engine.variables).stdout == "1.2 tiny [1] False\n"


def test_a_test_gets_a_script_that_has_its_own_name(repo):
    test = """
        import pathlib, toy.lab
        def test_it():
            assert pathlib.Path(toy.lab.__path__[0], "scripts", "test_cli.py").exists()
    """
    files = {"tests/test_cli.py": test, "lab/__init__.py": "A = 1", "lab/scripts/test_cli.py": ""}
    repo.declare(files, targets="")
    repo.pants("test", "toy/tests:")


def test_tailor_proposes_the_tests_that_pytest_collects(repo):
    passing, failing = "def test_it(): pass", "def test_it(): assert False"
    settings = """
        [pytest]
        testpaths = checks lib
        python_files = check_*.py test_*.py
        addopts = --ignore=checks/slow --doctest-modules
    """
    files = {
        "pytest.ini": settings,
        "checks/check_a.py": f"from toy.checks.b_test import ONE\n{passing}",
        "checks/b_test.py": f"ONE = 1\n{failing}",
        "checks/slow/test_c.py": failing,
        "checks/build/test_d.py": failing,
        "examples/test_e.py": failing,
        "lib/documented.py": "",
    }
    repo.declare(files, targets="")
    repo.write({"toy/lib/documented.py": "'''\n>>> 1 + 1\n2\n'''"})
    assert "no test target owns" in repo.pants("test", "toy::", fails=True).output
    repo.pants("tailor", "toy::")
    repo.pants("test", "--report", "toy::")
    assert sorted(case.get("name") for case in repo.cases()) == ["documented", "test_it"]
