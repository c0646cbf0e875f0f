import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import tomllib

from gusset.adoption import pants_toml, project, release
from gusset.cli import installed
from gusset.cli.main import main, parser
from gusset.stacks import own_locks
from tests.support.repo import copy_gusset
from tests.support.stores import OUTER


def snapshot(root):
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}


@pytest.fixture
def init(tmp_path, capsys):
    """Writes some files, runs `gusset init`, and checks that it changed none that was there."""

    def run(files=None, *flags, status=0):
        for name, text in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        before = snapshot(tmp_path)
        assert main(Path(), ["init", str(tmp_path), *flags]) == status
        after = snapshot(tmp_path)
        assert (
            after == before if status else "--upgrade" in flags or before.items() <= after.items()
        )
        return "".join(capsys.readouterr())

    return run


def targets(build_file):
    found = {}
    aliases = ("accelerator_stack", "python_requirements", "accelerator_tests")
    scope = {alias: lambda alias=alias, **f: found.update({alias: f}) for alias in aliases}
    exec(build_file.read_text(), scope)
    return found


def test_it_links_the_requirements_and_a_second_run_writes_nothing(init, tmp_path):
    output = init(
        {
            "requirements.in": "\ufeffJAX[cuda12]>=0.8\r\n-r more/extra.txt\r\n".encode(
                "utf-16-le"
            ),
            "more/extra.txt": "Py_YAML  # a comment\n-c ../limits.txt\n",
            "limits.txt": "numpy<3\n",
            "requirements.txt": "jax==0.8.1\n",
            ".python-version": "3.11.9\n",
            ".gitignore": "dist/\n",
            "3rdparty/BUILD": "files(name='theirs')\n",
        }
    )
    assert targets(tmp_path / "3rdparty/BUILD.gusset")["accelerator_stack"] == {
        "name": "cuda12",
        "accelerator": "cuda12",
        "python": "3.11",
        "requirement_files": ["../requirements.in"],
        "pins_from": "../requirements.txt",
    }
    names = (tmp_path / "3rdparty/requirements.txt").read_text().splitlines()[1:]
    assert names == ["jax", "py-yaml", "pytest"]
    assert "  /.pids/" in output and "/dist/" not in output
    assert os.access(tmp_path / "pants", os.X_OK)
    assert "Wrote" not in init()


def test_lines_that_a_stack_cannot_take_are_named_and_the_rest_are_copied(init, tmp_path):
    lines = [
        "--extra-index-url https://me:canary@host.test/simple",
        "t5x @ git+https://me:canary@host.test/t5x",
        "rich; python_version > '3.8'",
        "-r missing.txt",
        "numpy>=2",
    ]
    output = init({"requirements.txt": "\n".join(lines)})
    stack = targets(tmp_path / "3rdparty/BUILD")["accelerator_stack"]
    assert stack["requirements"] == ["numpy>=2", 'rich; python_version > "3.8"']
    assert all(f"requirements.txt:{number}" in output for number in (1, 2, 4))
    assert "canary" not in output
    test = targets(tmp_path / "tests/smoke/BUILD")["accelerator_tests"]
    assert test["dependencies"] == ["3rdparty:imports#numpy"]


@pytest.mark.parametrize(
    ("dependencies", "accelerator"),
    [
        (["jax", "torch"], "cpu"),
        (["jax[tpu]"], "tpu"),
        (["torch>=2"], "cuda13"),
        (["torch==2.7.1"], "cuda12"),
        (["torch==2.7.1+cpu"], "cpu"),
    ],
)
def test_the_accelerator_follows_the_requirements(tmp_path, dependencies, accelerator):
    text = f'[project]\nrequires-python = "<3.11"\ndependencies = {dependencies}'
    (tmp_path / "pyproject.toml").write_text(text)
    found = project.inspect(tmp_path)
    assert (found.accelerator, found.python, found.file) == (accelerator, "3.10", "pyproject.toml")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"pants.toml": '[GLOBAL]\npants_version = "2.26.0"'},
            "2.26.0, which Gusset does not supp",
        ),
        ({"pants.toml": "[GLOBAL"}, "pants.toml is not TOML"),
        ({"pants.toml": "GLOBAL = 1"}, "GLOBAL is not a table"),
        ({"pyproject.toml": "[project]\ndependencies = 1"}, "is not a list"),
        ({"gusset/notes.txt": ""}, "gusset is in the way"),
        ({"images": ""}, "images is a file"),
        ({"images/BUILD": "docker_image(name='base')"}, "has a target named 'base'"),
    ],
)
def test_what_is_in_the_way_stops_it_before_it_writes(init, files, message):
    assert message in init(files, status=1)


def test_a_repository_with_pants_is_told_what_to_add(init, tmp_path):
    settings = '[GLOBAL]\npants_version = "2.17.1"\nbackend_packages.add = ["pants.backend.python"]'
    output = init({"pants.toml": settings, "pants": "#!/bin/sh", "BUILD": "python_requirements()"})
    assert 'backend_packages: add "gusset.backend"\n' in output and "Move ./pants away" in output
    assert "Wrote" not in output

    (tmp_path / "pants").unlink()
    assert "Wrote tests/smoke/BUILD" in init({"pants.toml": pants_toml.new(beside_bazel=False)})
    assert list(targets(tmp_path / "3rdparty/BUILD")) == ["accelerator_stack"]


def test_bazel_keeps_its_name_and_ignored_files_are_named(init, tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    output = init({"MODULE.bazel": "", ".gitignore": "*.zip\n"})
    assert {path.name for path in tmp_path.rglob("BUILD*")} == {"BUILD.gusset"}
    settings = tomllib.loads((tmp_path / "pants.toml").read_text())
    assert settings["GLOBAL"]["build_patterns"] == ["BUILD.gusset"]
    assert f"git ignores {release.ARCHIVE}." in output


def test_upgrading_replaces_only_the_pinned_gusset(init, tmp_path):
    assert "nothing to upgrade" in init({}, "--upgrade", status=1)
    init()
    new = snapshot(tmp_path)
    assert "pin another Gusset" in init({release.ARCHIVE: "old", "pants": new["pants"] + b"#"})
    init({"pants.toml": "# Theirs"}, "--upgrade")
    assert snapshot(tmp_path) == {**new, "pants.toml": b"# Theirs"}


def test_the_installed_command_knows_every_command():
    listed = re.findall(r"(?m)^    (\w+) ", parser().format_help())
    assert set(listed) == {"init", *installed.IN_A_REPOSITORY}


def test_a_clone_runs_the_pinned_archive_and_no_other(tmp_path):
    checkout, clone, store = tmp_path / "checkout", tmp_path / "a clone é", tmp_path / "store"
    (store / "v1/runtimes").mkdir(parents=True)
    for runtime in (OUTER.root / "runtimes").glob("[0-9a-f]*"):
        (store / "v1/runtimes" / runtime.name).symlink_to(runtime)

    def gusset(root, *arguments):
        environ = {"PATH": os.environ["PATH"], "GUSSET_CACHE": str(store)}
        return subprocess.run(
            [root / "gusset", *arguments], env=environ, capture_output=True, text=True
        )

    copy_gusset(checkout)
    assert gusset(checkout, "init", clone).returncode == 0
    shutil.rmtree(checkout)
    archive = (clone / release.ARCHIVE).read_bytes()
    (clone / release.ARCHIVE).write_bytes(archive[:-1])
    assert "is not the one that this launcher pins" in gusset(clone, "--help").stderr
    (clone / release.ARCHIVE).write_bytes(archive)
    assert gusset(clone, "--version").stdout == f"{release.VERSION}\n"

    (package,) = store.glob("v1/runtimes/gusset-*/gusset")
    assert own_locks.environment("buildgrid", ["buildgrid"], str(package)).packages
    (package / "launcher/gusset.sh").unlink()
    assert "usage: gusset" in gusset(clone, "--help").stdout


@pytest.mark.parametrize(
    ("required", "chosen", "python", "note"),
    [
        ("==3.11.4", "", "3.11", ""),
        ("", "# Ours\ncpython@3.10\n", "3.10", ""),
        ("<3.9", "", "3.12", "requires-python is '<3.9', which gives no Python"),
        ("^3.10", "", "3.12", "requires-python is '^3.10'"),
        ("<3.12", "3.8.10", "3.11", ".python-version has '3.8.10'"),
    ],
)
def test_a_python_that_cannot_be_had_is_named(init, tmp_path, required, chosen, python, note):
    metadata = f'[project]\nrequires-python = "{required}"'
    output = init({"pyproject.toml": metadata, ".python-version": chosen})
    assert targets(tmp_path / "3rdparty/BUILD")["accelerator_stack"]["python"] == python
    assert note in output and ("gives no Python" in output) == bool(note)


def test_a_stack_that_is_commented_out_is_none(init):
    output = init({"a/BUILD": "# accelerator_stack(name='a')", ".gitignore": "\ufeff/dist/\n"})
    assert "Wrote 3rdparty/BUILD" in output and "/dist/" not in output
