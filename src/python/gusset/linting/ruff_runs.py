"""Runs ruff."""

import json
import os
from pathlib import Path

from gusset.errors import GussetError
from gusset.linting.tools import install_tool, run_tool
from gusset.model.linting import RuffFiles, RuffFilesRequest, RuffRun, ToolOutput
from gusset.model.stacks.pins import Environment
from gusset.store.context import Context

_CONFIGS = {".ruff.toml": b"", "ruff.toml": b"", "pyproject.toml": b"tool.ruff"}
# The formatter changes this text, whether it takes it for Python or for Markdown.
_UNFORMATTED = 'x=1\n"""\n```python\nx=1\n```\n"""\n'
_CELL = {"cell_type": "code", "metadata": {}, "outputs": [], "source": ["x=1"]}
_UNFORMATTED_NOTEBOOK = json.dumps(
    {"cells": [_CELL], "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
)
_FIXES = {
    "Required version": (
        "Add that version of ruff to a stack's `test_requirements`, lock it, and name the stack in "
        "[gusset-ruff].stack."
    ),
    "No such file": (
        "If that file exists, Pants ignores it, as it does all in a directory whose name starts "
        'with a dot. Add it to pants.toml, as in [GLOBAL] pants_ignore.add = ["!/.config/"].'
    ),
}


def run(context: Context, request: RuffRun) -> ToolOutput:
    command, *arguments = request.arguments
    options = (command, "--no-cache", "--force-exclude", *arguments)
    return run_tool([_ruff(context, request.tool), *options, "--", *request.files])


def find_files(context: Context, request: RuffFilesRequest) -> RuffFiles:
    """Have ruff search a tree of stand-ins, since it applies no `include` to a file it is given."""
    ruff = _ruff(context, request.tool)
    stand_ins = {
        Path(name): _UNFORMATTED_NOTEBOOK if name.endswith(".ipynb") else _UNFORMATTED
        for name in request.files
        if not os.path.lexists(name)
    }
    for path, text in stand_ins.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    listing = run_tool([ruff, "check", "--no-cache", "--show-files", *request.check_arguments])
    if listing.status:
        fix = next(
            (fix for sign, fix in _FIXES.items() if sign in listing.stderr),
            "Correct ruff's configuration, or [gusset-ruff].args.",
        )
        raise GussetError(f"{listing.stderr.strip()}\n{fix}")
    # The formatter cannot list its files, but it shows them by changing them.
    formatting = run_tool([ruff, "format", "--no-cache", *request.format_arguments])
    formatted = sorted(str(path) for path, text in stand_ins.items() if path.read_text() != text)
    if formatting.status and not formatted:
        output = (formatting.stderr or formatting.stdout).strip()
        raise GussetError(f"{output}\nCorrect ruff's configuration, or [gusset-ruff].format_args.")
    linted = set(listing.stdout.splitlines()).intersection(request.files)
    return RuffFiles(tuple(sorted(linted)), tuple(formatted))


def _ruff(context: Context, tool: Environment) -> Path:
    _hide_configuration_above(Path.cwd())
    return install_tool(context, tool) / "bin/ruff"


def _hide_configuration_above(sandbox: Path) -> None:
    """Stop ruff's search for settings at the sandbox, since anybody can write above it."""
    has_its_own = any(
        (sandbox / name).is_file() and section in (sandbox / name).read_bytes()
        for name, section in _CONFIGS.items()
    )
    above = (parent / name for parent in sandbox.parents for name in _CONFIGS)
    if any(map(os.path.lexists, above)) and not has_its_own:
        (sandbox / "ruff.toml").touch()
