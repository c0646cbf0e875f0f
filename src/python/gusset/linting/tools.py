"""Installing a tool, and starting it away from the settings of the machine and its user."""

import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gusset.model.linting import ToolOutput
from gusset.model.stacks import own_locks
from gusset.model.stacks.pins import Environment, Package
from gusset.store.context import Context
from gusset.store.install.environments import ensure_environment
from gusset.urls import HttpError

_EMPTY_HOME = ".gusset/home"


def install_tool(context: Context, tool: Environment) -> Path:
    """Return a tool's virtualenv. Like Pants, Gusset's own need not be on a repository's index."""
    is_own = tool.stack == own_locks.LOCKS["gusset"].address
    if is_own and context.machine.index_option and not context.store.holds("envs", tool.key):
        of_pip = replace(context, machine=replace(context.machine, index_option=""))
        for package in (pin for pin in tool.packages if _index_lacks(context, pin)):
            context.progress.say(f"[gusset].index_url has no {package}. Trying pip's index.")
            of_pip.package(package)
    return ensure_environment(context, tool)


def _index_lacks(context: Context, package: Package) -> bool:
    try:
        if not context.store.holds("blobs", package.sha256):
            context.locate(package)
    except HttpError as error:
        return error.status == 404
    return False


def run_tool(command: Sequence[str | Path], directory: str = "") -> ToolOutput:
    sandbox = Path.cwd()
    # Both tools take this for the top of a repository, and ruff reads no .gitignore without it.
    (sandbox / ".git").mkdir(exist_ok=True)
    done = subprocess.run(
        command,
        cwd=sandbox / directory,
        env={
            "HOME": str(sandbox / _EMPTY_HOME),
            "LANG": "C.UTF-8",
            "PATH": os.defpath,
            "PYTHONDONTWRITEBYTECODE": "1",  # mypy starts the Python of a sealed virtualenv.
        },
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    # What mypy takes from its cache can name an earlier sandbox.
    any_sandbox = re.compile(rf"{re.escape(str(sandbox.parent))}/pants-sandbox-\w+/")
    stdout, stderr = (any_sandbox.sub("", text) for text in (done.stdout, done.stderr))
    status = done.returncode if done.returncode >= 0 else 128 - done.returncode
    return ToolOutput(status, stdout, stderr)
