"""Running pytest on leased devices, as many times as it may be tried."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from gusset.devices.host import DevicesBusy, Host
from gusset.devices.variables import variables
from gusset.store.environments import ensure_environment
from gusset.store.fetch import Fetcher
from gusset.testing import junit, secrets, supervise
from gusset.testing.jit import claim_extensions_directory
from gusset.testing.spec import COVERAGE_DATA, DEVICES_BUSY, EXTRA_OUTPUT, PytestRun

# Named, not imported: it needs pytest, which only the stack's environment has.
SCRIPTS = ("gusset.testing.pytest_main",)

_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_TIMED_OUT = 124
_NOT_WORTH_A_RETRY = (0, 4, 5)  # Passed; wrong arguments; no tests.


def run_pytest(
    fetcher: Fetcher, host: Host, run: PytestRun, lay_out: Callable[[Path], Path] = lambda _: Path()
) -> int:
    """Run in the directory that `lay_out` returns, given the virtualenv.

    Devices are leased once that is all there, and the timeout starts once they are granted.
    """
    hidden = secrets.values(run.name, run.secrets, host.environ)
    venv = ensure_environment(fetcher, run.environment)
    sandbox = Path.cwd()
    os.chdir(lay_out(venv))
    colors = host.environ["PANTS_COLORS"] == "True"
    try:
        with host.lease(
            run.name, run.need, run.hardware, may_step_aside=not run.interactive
        ) as leased:
            extensions = claim_extensions_directory(fetcher.store, run.environment)
            environ = _environ(run, venv, extensions, {**hidden, **variables(run.need, leased)})
            pytest = _Pytest(run, venv, sandbox, environ, colors)
            if run.interactive:
                pytest.become()
            masker = secrets.Masker(hidden.values())
            with masker.standard_streams():
                status, report = pytest.try_until_it_passes()
    except DevicesBusy:
        return DEVICES_BUSY
    masker.tree(sandbox / EXTRA_OUTPUT)
    (sandbox / run.report).write_bytes(junit.rewritten(report, masker.text) if masker else report)
    return 1 if status == DEVICES_BUSY else status


@dataclass(frozen=True, repr=False)
class _Pytest:
    run: PytestRun
    venv: Path
    sandbox: Path
    environ: Mapping[str, str]
    colors: bool

    def become(self) -> None:
        command, environ = self._invocation(Path(tempfile.mkdtemp(dir=self.sandbox)))
        os.execve(command[0], command, environ)

    def try_until_it_passes(self) -> tuple[int, bytes]:
        failed: list[bytes] = []
        while True:
            status, report = self._attempt()
            if status in _NOT_WORTH_A_RETRY or len(failed) == self.run.retries:
                return status, junit.flaky(report, failed) if failed and not status else report
            failed.append(report)
            print(f"\nAttempt {len(failed) + 1} of {self.run.retries + 1}:", flush=True)

    def _attempt(self) -> tuple[int, bytes]:
        run = self.run
        with tempfile.TemporaryDirectory(prefix="gusset-", ignore_cleanup_errors=True) as name:
            scratch = Path(name)
            status = supervise.run(*self._invocation(scratch), run.timeout or None)
            report, problems = (_read(scratch / file) for file in ("junit.xml", "problems"))
        if status is None:
            status = _TIMED_OUT
            message = (
                f"Timed out after {run.timeout} s. Raise the target's `timeout` if it needs more."
            )
        elif not junit.is_whole(report):
            # A test that calls os._exit(0) must not count as a pass.
            message = f"pytest ended with exit code {status} and no report."
        elif problems:
            return status, junit.with_error(report, run.name, problems.decode())
        else:
            return status, report
        print(message, file=sys.stderr)
        return status or 1, junit.report(run.name, "error", message)

    def _invocation(self, scratch: Path) -> tuple[list[str], dict[str, str]]:
        run, home = self.run, scratch / "home"
        home.mkdir()
        settings = {
            "stack": run.environment.stack,
            "kind": run.need.kind,
            "problems": str(scratch / "problems"),
            "coverage": self._coverage() if run.coverage.enabled else None,
        }
        command = [
            *(str(self.venv / "bin/python"), str(Path(__file__).with_name("pytest_main.py"))),
            json.dumps(settings),
            f"--color={'yes' if self.colors else 'no'}",
            *run.arguments,
            f"--junit-xml={scratch}/junit.xml",
        ]
        return command, {"HOME": str(home), "TMPDIR": str(home), **self.environ}

    def _coverage(self) -> dict[str, object]:
        import coverage

        return {
            "package": coverage.__file__,
            "data": str(self.sandbox / COVERAGE_DATA),
            "config": self.run.coverage.config,
            "sources": self.run.coverage.sources,
        }


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _environ(
    run: PytestRun, venv: Path, extensions: Path, imposed: Mapping[str, str]
) -> dict[str, str]:
    declared = dict(run.variables)
    roots = [os.path.abspath(root) for root in run.source_roots]
    return {
        "LANG": "C.UTF-8",
        "VIRTUAL_ENV": str(venv),
        "GUSSET_STACK": run.environment.stack.rpartition(":")[2],
        "PYTHONDONTWRITEBYTECODE": "1",
        "TORCH_EXTENSIONS_DIR": str(extensions),
        **declared,
        **imposed,
        "PATH": f"{venv}/bin:{declared.get('PATH', _SYSTEM_PATH)}",
        "PYTHONPATH": ":".join(filter(None, [*roots, declared.get("PYTHONPATH")])),
    }
