"""`lint`, `fmt` and `fix`, held against bare ruff on a copy of the same tree."""

import json
import re
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from gusset.files import read_directory
from tests.support.stores import own_wheels
from tests.support.wheels import wheel

MESSY = "import os, lab.parts\nimport yaml\nimport json;x=( json,yaml,lab.parts )\n"
CELL = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": []}
NOTEBOOK = {"cells": [{**CELL, "source": [MESSY]}], "metadata": {}, "nbformat": 4}
PROJECT = {
    "pyproject.toml": """
        [tool.ruff]
        extend = "settings/base.toml"
        fix = true
        extend-exclude = ["vendored"]
        extend-include = ["bin/tool"]
        format.exclude = ["src/lab/table.py"]
        lint.per-file-ignores = {"tests/*" = ["F401"]}
    """,
    "settings/base.toml": "lint.select = ['E', 'F', 'I', 'INP']\nformat.quote-style = 'single'",
    "src/lab/__init__.py": "",
    "src/lab/parts.py": 'NAME = "part"\n',
    "src/lab/table.py": MESSY,
    "src/lab/table.pyi": "import os\n",
    "tests/test_lab.py": MESSY,
    "vendored/theirs.py": MESSY,
    "bin/tool": MESSY,
    "bin/other": MESSY,
    "nested/.ruff.toml": "line-length = 20\nlint.select = ['E501']",
    "nested/.gitignore": "generated.py",
    "nested/generated.py": MESSY,
    "nested/long.py": "x = [1000, 2000, 3000, 4000]\n",
    "notes.ipynb": json.dumps({**NOTEBOOK, "nbformat_minor": 4}),
    "README.md": "```python\nx=( 1 )\n```\n",
}


@pytest.fixture(autouse=True)
def served(index):
    index.add(*own_wheels("ruff"))


def write(repo, files):
    repo.write({f"toy/{name}": text for name, text in files.items()})


def bare_ruff(repo, directory, *commands):
    """Run ruff in a copy of `toy/`, and return what it last printed."""
    shutil.copytree(repo.root / "toy", directory / "toy")
    (directory / ".git").mkdir()
    for arguments in commands:
        command = [Path(sys.prefix, "bin/ruff"), *arguments, "--no-cache"]
        done = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    return done.stdout


def findings(output):
    return sorted(re.findall(r"(?m)^toy/.*", output))


def test_lint_finds_what_ruff_does_and_changes_nothing(repo, tmp_path):
    write(repo, {**PROJECT, "a [draft].py": MESSY})
    before, concise = read_directory(repo.root / "toy"), "--output-format=concise"
    flags = (f"--gusset-ruff-args={concise}", f"--gusset-ruff-format-args={concise}")
    ours = findings(repo.pants(*flags, "lint", "toy::", fails=True).output)
    linted = bare_ruff(repo, tmp_path / "a", ("check", "--no-fix", concise))
    formatted = bare_ruff(repo, tmp_path / "b", ("format", "--check", concise))
    assert ours == findings(linted + formatted)
    assert {"toy/bin/tool", "toy/README.md", "toy/a [draft].py"} < {f.split(":")[0] for f in ours}
    assert read_directory(repo.root / "toy") == before


@pytest.mark.parametrize(
    ("goal", "commands"), [("fmt", [("format",)]), ("fix", [("check", "--fix"), ("format",)])]
)
def test_the_edits_are_those_of_ruff(repo, tmp_path, goal, commands):
    write(repo, PROJECT)
    (repo.root / "toy/bin/tool").chmod(0o755)
    before = read_directory(repo.root / "toy")
    bare_ruff(repo, tmp_path, *commands)
    repo.pants(goal, "toy::")
    assert before != read_directory(repo.root / "toy") == read_directory(tmp_path / "toy")
    assert (repo.root / "toy/bin/tool").stat().st_mode & 0o100


def test_a_file_alone_still_knows_which_imports_are_first_party(repo):
    sorted_imports = "import json\n\nimport yaml\n\nimport lab.parts\n\nx = (json, yaml, lab)\n"
    write(repo, {**PROJECT, "tests/__init__.py": "", "tests/test_lab.py": sorted_imports})
    repo.pants("lint", "toy/tests/test_lab.py")
    shutil.rmtree(repo.root / "toy/src")
    assert "I001" in repo.pants("lint", "toy/tests/test_lab.py", fails=True).output


def test_a_syntax_error_is_red_with_no_configuration_and_no_target(repo):
    write(repo, {"broken.py": "def f(:\n", "messy.py": "x=1\n"})
    output = repo.pants("lint", "toy::", fails=True).output
    assert "toy/broken.py:1:7" in output and "✕ ruff failed" in output
    output = repo.pants("fmt", "toy::", fails=True).output
    assert "toy/broken.py:1:7" in output and "No file was changed" in output
    assert (repo.root / "toy/messy.py").read_text() == "x=1\n"
    assert "ruff" not in repo.pants("--gusset-ruff-skip", "lint", "toy::").output


def test_arguments_choose_files_and_shape_the_output(repo):
    write(repo, {"a.py": MESSY, "b.py": MESSY, "other.toml": "lint.select = ['E702']"})
    flags = (
        "--gusset-ruff-args=--config toy/other.toml --extend-exclude=b.py --statistics",
        "--gusset-ruff-format-args=--diff --exclude a.py",
    )
    output = repo.pants(*flags, "lint", "toy::", fails=True).output
    assert re.search(r"(?m)^1\s+E702", output) and "F401" not in output
    assert "+++ toy/b.py" in output and "toy/a.py" not in output


def test_a_bad_configuration_names_its_fix(repo):
    write(repo, {"a.py": "", "ruff.toml": "line-lenght = 1"})
    output = repo.pants("lint", "toy::", fails=True).output
    assert "toy/ruff.toml" in output and "line-lenght" in output and "sandbox" not in output
    write(repo, {"ruff.toml": "required-version = '==0.0.1'"})
    assert "[gusset-ruff].stack" in repo.pants("lint", "toy::", fails=True).output


def test_a_stack_moves_the_version_and_only_ruff_is_installed(repo, index):
    script = f"#!/bin/sh\necho ruff of {uuid.uuid4()} >&2; exit 2"
    member = "ruff-0.0.1.data/scripts/ruff"
    index.add(wheel("ruff", "0.0.1", {member: script}, executable=[member]), wheel("large"))
    repo.declare({"a.py": ""}, ["large"], "")
    command = ("--gusset-ruff-stack=toy:cpu", "lint", "toy::")
    assert "toy:cpu, whose lock has no ruff" in repo.pants(*command, fails=True).output
    repo.declare({"a.py": ""}, ["large", "ruff==0.0.1"], "")
    output = repo.pants(*command, fails=True).output
    assert script.split("echo ")[1].split(" >")[0] in output
    assert not repo.store.blob(wheel("large").pin().sha256).exists()


def test_they_give_way_to_the_linters_and_checkers_of_pants(repo):
    write(repo, {"broken.py": "def f(:\n", "BUILD": "python_sources(skip_mypy=True)"})
    others = ["pants.backend.python.lint.black", "pants.backend.python.typecheck.mypy"]
    flags = ("--no-pantsd", f"--backend-packages=+{others}")
    output = repo.pants(*flags, "lint", "--only=ruff", "check", "toy::").output
    assert "ruff" not in output and "mypy failed" not in output
