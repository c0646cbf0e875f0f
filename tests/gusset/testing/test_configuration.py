import subprocess
import sys

import pytest

from gusset.testing import configuration


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ({}, "test_default"),
        ({"pyproject.toml": "[project]", "tox.ini": "[tox]"}, "test_default"),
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
