import os
import re
import shutil
import subprocess

import pytest
import tomllib

from gusset.adoption import pants_toml, project, release
from gusset.cli import installed
from gusset.cli.main import parser
from gusset.model.stacks import own_locks
from tests.support.adoption import snapshot, targets
from tests.support.repo import copy_gusset
from tests.support.stores import OUTER


def test_it_links_the_requirements_and_a_second_run_writes_nothing(init, tmp_path):
    init(
        {
            "requirements.in": "\ufeffJAX[cuda12]>=0.8\r\n-r more/extra.txt\r\n".encode("utf-8"),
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
        "projects": [f"//:{targets(tmp_path / 'BUILD')['python_project']['name']}"],
        "requirement_files": ["../requirements.in"],
        "pins_from": "../requirements.txt",
    }
    assert not (tmp_path / "3rdparty/requirements.txt").exists()
    ignored = (tmp_path / ".gitignore").read_text()
    assert "\n/.pids/\n" in ignored and ignored.count("dist/") == 1
    assert os.access(tmp_path / "pants", os.X_OK)
    before = snapshot(tmp_path)
    assert "Wrote" not in init() and snapshot(tmp_path) == before


def test_a_file_of_requirements_is_never_copied(init, tmp_path):
    lines = [
        "--extra-index-url https://me:canary@host.test/simple",
        "t5x @ git+https://me:canary@host.test/t5x",
        "numpy>=2; python_version > '3.8'",
        "rich",
    ]
    output = init({"requirements.txt": "\n".join(lines)})
    stack = targets(tmp_path / "3rdparty/BUILD")["accelerator_stack"]
    assert stack["requirement_files"] == ["../requirements.txt"] and "requirements" not in stack
    assert "canary" not in output
    assert 'metadata.files("rich")' in (tmp_path / "tests/smoke/test_stack.py").read_text()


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
    (unit,) = project.inspect(tmp_path, project.Choices()).units
    assert ([stack.accelerator for stack in unit.stacks], unit.python) == ([accelerator], "3.10")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"pants.toml": '[GLOBAL]\npants_version = "2.26.0"'},
            "2.26.0, which Gusset does not supp",
        ),
        ({"pants.toml": "[GLOBAL"}, "pants.toml is not TOML"),
        ({"pants.toml": "GLOBAL = 1"}, "`GLOBAL` is not a table"),
        ({"pyproject.toml": "[project]\ndependencies = 1"}, "is not a list"),
        ({"gusset/notes.txt": ""}, "gusset is in the way"),
        ({"3rdparty": ""}, "3rdparty is a file"),
        ({"images/BUILD": "docker_image(name='base')"}, "has a target named 'base'"),
    ],
)
def test_what_is_in_the_way_stops_it_before_it_writes(init, files, message):
    assert message in init(files, status=1)


def test_a_repository_with_pants_is_told_what_to_add(init, tmp_path):
    settings = '[GLOBAL]\npants_version = "2.17.1"\nbackend_packages.add = ["pants.backend.python"]'
    output = init({"pants.toml": settings, "pants": "#!/bin/sh", "BUILD": "python_requirements()"})
    assert 'backend_packages: add "gusset.backend"\n' in output and "pythonpath: add" in output
    assert "Wrote gusset\n" in output and "Wrote pants" not in output

    (tmp_path / "pants").unlink()
    settings = pants_toml.new(beside_bazel=False)
    output = init({"pants.toml": settings.replace("[python]", "[python]\nenable_resolves = true")})
    assert "pants generate-lockfiles --resolve=cpu --resolve=base\n" in output
    assert "Wrote tests/smoke/BUILD" in output and "\n  pants test ::" in output
    assert "already has this Gusset" in init({}, "--upgrade")
    assert list(targets(tmp_path / "3rdparty/BUILD")) == ["accelerator_stack"]


def test_bazel_keeps_its_name(init, tmp_path):
    init({"MODULE.bazel": ""})
    assert {path.name for path in tmp_path.rglob("BUILD*")} == {"BUILD.gusset"}
    settings = tomllib.loads((tmp_path / "pants.toml").read_text())
    assert settings["GLOBAL"]["build_patterns"] == ["BUILD.gusset"]


@pytest.mark.parametrize("ignored", ["*.zip\n*.json\n*.txt", "3rdparty/\r\nimages/\r\nBUILD\r\n"])
def test_git_will_commit_all_that_it_writes(init, tmp_path, ignored):
    def git(*arguments):
        return subprocess.run(["git", *arguments], cwd=tmp_path, capture_output=True, text=True)

    git("init", "-q")
    theirs = ["3rdparty/theirs.txt", "images/theirs.json"]
    output = init({".gitignore": ignored, **dict.fromkeys(theirs, "")})
    written = re.findall(r"(?m)^Wrote (.*)", output)
    (images,) = (os.path.dirname(path) for path in written if path.endswith("images/BUILD"))
    locks = ["3rdparty/locks/cpu/linux-amd64.txt", f"{images}/locks/base/linux-amd64.json"]
    assert git("check-ignore", *written, *locks, *theirs).stdout.split() == theirs


def test_it_writes_nothing_in_a_package_or_a_submodule(init, tmp_path):
    top = '[project]\nname = "lab"\n[tool.uv.sources]\nsub = { path = "sub" }'
    files = {"pyproject.toml": top, "images/__init__.py": "", "tests/__init__.py": ""}
    files |= {"sub/.git": "gitdir: elsewhere", "sub/pyproject.toml": '[project]\nname = "sub"'}
    written = re.findall(r"(?m)^Wrote (.*)", init(files))
    assert not [path for path in written if path.startswith(("images/", "tests/", "sub/"))]
    assert "3rdparty/images/BUILD" in written
    assert targets(tmp_path / "BUILD")["python_project"]["directory"] == "sub"


def test_upgrading_replaces_only_the_pinned_gusset(init, tmp_path):
    assert "nothing to upgrade" in init({}, "--upgrade", status=1)
    init()
    new = snapshot(tmp_path)
    assert "pin another Gusset" in init({release.ARCHIVE: "old", "pants": new["pants"] + b"#"})
    unsupported = {"pants.toml": '[GLOBAL]\npants_version = "2.20.0"'}
    assert "Pants 2.20.0, which Gusset does not" in init(unsupported, "--upgrade", status=1)
    init({"pants.toml": "# Theirs"}, "--upgrade")
    assert snapshot(tmp_path) == {**new, "pants.toml": b"# Theirs"}


def test_the_installed_command_knows_every_command():
    listed = re.findall(r"(?m)^    (\w+) ", parser().format_help())
    assert set(listed) == {"init", *installed.IN_A_REPOSITORY}


@pytest.fixture
def gusset(tmp_path):
    store = tmp_path / "store"
    (store / "v1/runtimes").mkdir(parents=True)
    for runtime in (OUTER.root / "runtimes").glob("[0-9a-f]*"):
        (store / "v1/runtimes" / runtime.name).symlink_to(runtime)

    def run(root, *arguments):
        environ = {"PATH": os.environ["PATH"], "GUSSET_CACHE": str(store)}
        return subprocess.run(
            [root / "gusset", *arguments], env=environ, capture_output=True, text=True
        )

    return run


def clone_with_crlf(origin):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    for command in (
        ("init", "-q"),
        ("add", "-A"),
        (*identity, "commit", "-qm", "All"),
        ("clone", "-q", ".", "../a clone", "--config=core.autocrlf=true"),
    ):
        git = ["git", "-c", "core.autocrlf=true", *command]
        subprocess.run(git, cwd=origin, check=True, capture_output=True)
    return origin.parent / "a clone"


@pytest.mark.parametrize("attributes", [True, False])
def test_a_clone_with_crlf_runs(gusset, tmp_path, attributes):
    checkout, origin, patch = tmp_path / "checkout", tmp_path / "origin", b"+++ b/a\n+line\r\n"
    copy_gusset(checkout)
    assert gusset(checkout, "init", origin).returncode == 0
    (origin / "a.patch").write_bytes(patch)
    if not attributes:
        (origin / ".gitattributes").unlink()
    clone = clone_with_crlf(origin)
    assert b"\r\n" in (clone / "gusset").read_bytes()
    assert gusset(clone, "--version").stdout == f"{release.VERSION}\n"
    assert "already has this Gusset" in gusset(clone, "init", "--upgrade", clone).stdout
    assert ((clone / "a.patch").read_bytes() == patch) == attributes


def test_a_clone_of_gusset_keeps_its_line_ends_or_says_how_to(gusset, tmp_path):
    copy_gusset(tmp_path / "origin")
    shutil.copy(".gitattributes", tmp_path / "origin")
    clone = clone_with_crlf(tmp_path / "origin")
    assert gusset(clone, "--version").stdout == f"{release.VERSION}\n"
    (clone / "gusset").write_bytes((clone / "gusset").read_bytes().replace(b"\n", b"\r\n"))
    (message,) = gusset(clone, "--version").stderr.splitlines()
    assert "has CRLF line ends" in message
    subprocess.run(message.rpartition("run: ")[2], shell=True, cwd=clone, check=True)
    assert gusset(clone, "--version").returncode == 0


@pytest.mark.parametrize(
    "lost", ["huggingface/locks/huggingface-hub/*", "locks/gusset-sandbox/bubblewrap-*"]
)
def test_a_gusset_that_lacks_a_lock_writes_nothing(gusset, tmp_path, lost):
    copy_gusset(tmp_path / "checkout")
    for path in tmp_path.glob(f"checkout/3rdparty/{lost}"):
        path.unlink()
    done = gusset(tmp_path / "checkout", "init", tmp_path / "new")
    assert f"lacks 3rdparty/{os.path.dirname(lost)}/" in done.stderr
    assert done.returncode == 1 and not (tmp_path / "new").exists()


def test_a_clone_runs_the_pinned_archive_and_no_other(gusset, tmp_path):
    checkout, clone, store = tmp_path / "checkout", tmp_path / "a clone é", tmp_path / "store"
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


def test_a_stack_that_is_commented_out_is_none(init, tmp_path):
    output = init({"a/BUILD": "# accelerator_stack(name='a')", ".gitignore": "\ufeff/dist/\n"})
    assert (
        "Wrote 3rdparty/BUILD" in output
        and (tmp_path / ".gitignore").read_text().count("dist") == 1
    )
