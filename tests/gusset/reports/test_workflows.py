"""The workflows in .github. Only GitHub can run them whole, so their scripts run alone."""

import os
import re
import subprocess
import textwrap
from pathlib import Path

import pytest
from rattler.package_streaming import extract

from gusset.model.pins import CondaPackage
from tests.support.stores import OUTER, context_for

ACTIONLINT = CondaPackage(
    "actionlint",
    "1.7.12",
    "linux-64/actionlint-1.7.12-h8bc977c_0.conda",
    "1fff5ee0d83045ef90104ca83f52b4c44feb4ab2036fc7903fe9733f50721209",
)
WORKFLOWS = sorted(Path(".github/workflows").glob("*.yml"))
HOSTILE = """a'b"$(touch${IFS}owned);`touch${IFS}owned`*"""


def scripts(path):
    found = re.findall(r"(?m)^( +)(?:- )?run: (?:\|\n((?:\1 .*\n)+)|(.*))", path.read_text())
    return [textwrap.dedent(block or line) for _, block, line in found]


def test_actionlint_accepts_them(tmp_path):
    channel = os.environ.get("PANTS_GUSSET_CONDA_CHANNEL", "")
    archive = tmp_path / "actionlint.conda"
    archive.symlink_to(context_for(OUTER, conda_channel_option=channel).conda_package(ACTIONLINT))
    extract(archive, tmp_path / "tool")
    assert len(WORKFLOWS) == 6
    done = subprocess.run(
        [tmp_path / "tool/bin/actionlint", *WORKFLOWS], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("path", sorted(Path(".github").rglob("*.yml")), ids=str)
def test_actions_are_pinned_and_no_script_has_an_expression(path):
    for action in re.findall(r"uses: (\S+)", path.read_text()):
        assert re.fullmatch(r"\./.*|[\w/-]+@[0-9a-f]{40}", action)
    assert len(scripts(path)) == len(re.findall(r"\brun: (?!\{|true)", path.read_text()))
    assert "${{" not in "".join(scripts(path))


@pytest.mark.parametrize(("name", "command"), [("tests", "gusset lane"), ("publish", "publish ::")])
def test_overrides_arrive_as_single_arguments(tmp_path, name, command):
    (script,) = (s for s in scripts(Path(f".github/workflows/{name}.yml")) if command in s)
    for program in ("gusset", "pants", "docker"):
        (tmp_path / program).write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
        (tmp_path / program).chmod(0o755)

    def overrides(**variables):
        environ = {"PATH": f"{tmp_path}:/usr/bin:/bin", **variables}
        output = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=environ)
        return [line for line in output.decode().splitlines() if line.startswith("--gusset")]

    assert overrides() == []
    assert overrides(SOURCES=f"jax=URL#REF xla={HOSTILE}", BASE=f"x {HOSTILE}") == [
        "--gusset-source=jax=URL#REF",
        f"--gusset-source=xla={HOSTILE}",
        f"--gusset-base=x {HOSTILE}",
    ]
    assert not (tmp_path / "owned").exists()
