"""The parts that Pants and a machine's own Python load need only Python 3.9's standard library."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path("src/python")


@pytest.mark.parametrize(
    "pattern",
    [
        "model/*.py",
        "vendors/*.py",
        "devices/*.py",
        "cli/first_contact.py",
        "bootstrap.py",
        "adoption/unpack.py",
    ],
)
def test_it_loads_with_no_package_installed(pattern):
    paths = (path.relative_to(ROOT).with_suffix("") for path in ROOT.glob(f"gusset/{pattern}"))
    modules = ", ".join(".".join(path.parts) for path in paths)
    program = f"import sys; sys.path.insert(0, {str(ROOT)!r}); import {modules}"
    done = subprocess.run([sys.executable, "-ISB", "-c", program], capture_output=True, text=True)
    assert sys.version_info[:2] == (3, 9) and (done.returncode, done.stderr) == (0, "")
