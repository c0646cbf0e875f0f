"""Preparing a test's environment and running pytest in it."""

from __future__ import annotations

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from gusset.devices.variables import variables
from gusset.store.environments import ensure_environment
from gusset.store.fetch import Fetcher
from gusset.testing import junit, supervise
from gusset.testing.jit import claim_extensions_directory
from gusset.testing.spec import PytestRun

# Named, not imported: it needs pytest, which only the stack's environment has.
SCRIPTS = ("gusset.testing.pytest_main",)

_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_TIMED_OUT = 124


def run_pytest(fetcher: Fetcher, run: PytestRun) -> int:
    """Run in the current directory. The timeout starts once the environment is there."""
    venv = ensure_environment(fetcher, run.environment)
    command = [
        str(venv / "bin/python"),
        str(Path(__file__).with_name("pytest_main.py")),
        *(run.environment.stack, run.need.kind),
        *run.arguments,
    ]
    extensions = claim_extensions_directory(fetcher.store, run.environment)
    run = replace(run, variables=(("TORCH_EXTENSIONS_DIR", str(extensions)), *run.variables))
    if run.interactive:
        os.execve(command[0], command, _environ(run, venv, Path(tempfile.mkdtemp(dir="."))))
    with tempfile.TemporaryDirectory(prefix="gusset-", ignore_cleanup_errors=True) as home:
        status = supervise.run(command, _environ(run, venv, Path(home)), run.timeout or None)
    if status is None:
        message = f"Timed out after {run.timeout} s. Raise the target's `timeout` if it needs more."
        return _failed(run, message, _TIMED_OUT)
    if not Path(run.report).exists():
        # A test that calls os._exit(0) must not count as a pass.
        return _failed(run, f"pytest ended with exit code {status} and no report.", status or 1)
    return status


def _failed(run: PytestRun, message: str, status: int) -> int:
    print(message, file=sys.stderr)
    Path(run.report).write_bytes(junit.report(run.name, "error", message))
    return status


def _environ(run: PytestRun, venv: Path, home: Path) -> dict[str, str]:
    declared = dict(run.variables)
    roots = [os.path.abspath(root) for root in run.source_roots]
    return {
        "HOME": str(home.absolute()),
        "TMPDIR": str(home.absolute()),
        "LANG": "C.UTF-8",
        "VIRTUAL_ENV": str(venv),
        "GUSSET_STACK": run.environment.stack.rpartition(":")[2],
        "PYTHONDONTWRITEBYTECODE": "1",
        **variables(run.need),
        **declared,
        "PATH": f"{venv}/bin:{declared.get('PATH', _SYSTEM_PATH)}",
        "PYTHONPATH": ":".join(filter(None, [*roots, declared.get("PYTHONPATH")])),
    }
