"""A stack as pylock.toml (PEP 751), for pip, uv and other installers."""

from __future__ import annotations

import json

from gusset.store.pins import Environment


def render(environment: Environment, wheels: str) -> str:
    """The standard wants a place for each file. It is `wheels`, a directory beside the lock."""
    lines = [
        'lock-version = "1.0"',
        'created-by = "gusset"',
        f'requires-python = "=={environment.interpreter.minor_version}.*"',
        *["packages = []"] * (not environment.packages),  # The key is required.
    ]
    for package in environment.packages:
        path = json.dumps(f"{wheels}/{package.filename}")
        lines += ["", "[[packages]]", f'name = "{package.name}"', f'version = "{package.version}"']
        lines.append(f'wheels = [{{ path = {path}, hashes = {{ sha256 = "{package.sha256}" }} }}]')
    return "\n".join(lines) + "\n"
