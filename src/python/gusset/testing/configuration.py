"""Keeping pytest from reading configuration outside its sandbox."""

import os
from pathlib import Path

# With what each must hold for pytest to stop climbing there.
_CONFIGURATION = {
    **dict.fromkeys(("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"), b""),
    "pyproject.toml": b"[tool.pytest",
    "tox.ini": b"[pytest]",
    "setup.cfg": b"[tool:pytest]",
}


def hide_above(sandbox: Path) -> None:
    """Stop pytest's search for settings at the sandbox, since anybody can write above it."""
    above = (each / name for each in sandbox.parents for name in (*_CONFIGURATION, "setup.py"))
    has_its_own = any(
        (sandbox / name).is_file() and section in (sandbox / name).read_bytes()
        for name, section in _CONFIGURATION.items()
    )
    if any(map(os.path.lexists, above)) and not has_its_own:
        (sandbox / "pytest.ini").touch()
