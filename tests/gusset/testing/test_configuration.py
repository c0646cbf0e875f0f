import subprocess
import sys

import pytest

from gusset.model.tests.collection import CollectionRequest
from gusset.testing import configuration


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ({}, "test_default"),
        ({"pyproject.toml": "[project]", "tox.ini": "[tox]"}, "test_default"),
        ({"tox.ini": "[tox]\n# [pytest]"}, "test_default"),
        ({"tox.ini": "[pytest]\npython_functions = own_*"}, "own_choice"),
    ],
)
def test_only_the_sandbox_configures_pytest(tmp_path, own, expected):
    (tmp_path / "pytest.ini").write_text("[pytest]\npython_functions = strangers_*")
    (sandbox := tmp_path / "sandbox").mkdir()
    cases = "".join(
        f"def {n}(): pass\n" for n in ("test_default", "own_choice", "strangers_choice")
    )
    for name, text in {"test_it.py": cases, **own}.items():
        (sandbox / name).write_text(text)
    configuration.hide_above(sandbox)
    command = [sys.executable, "-m", "pytest", "-q", "--collect-only", "test_it.py"]
    listed = subprocess.check_output(command, cwd=sandbox, text=True)
    assert listed.split("\n\n")[0] == f"test_it.py::{expected}"


def test_the_first_file_with_settings_counts_and_its_comments_do_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").mkdir()
    (tmp_path / "a/pyproject.toml").write_text("# [tool.pytest]")
    (tmp_path / "pyproject.toml").write_text(
        '[tool.pytest.ini_options]\n# lab.heavy\naddopts = "-ra -p lab.plugin --ignore=old"\n'
        'filterwarnings = ["ignore:see lab.heavy:lab.errors.Old", "error"]'
    )
    request = CollectionRequest(("a/pyproject.toml", "pyproject.toml"))
    found = configuration.read_collection(None, request).with_arguments(["-plab.more"])
    assert (found.root, found.ignored) == ("", ("old",))
    assert set(found.modules) == {"lab.plugin", "lab.more", "lab.errors.Old"}
