"""Running pytest on leased devices, as many times as it may be tried."""

from __future__ import annotations

import json
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gusset.devices.host import DevicesBusy, Host
from gusset.devices.variables import variables
from gusset.store.environments import ensure_environment
from gusset.store.fetch import Fetcher
from gusset.testing import configuration, junit, secrets, supervise
from gusset.testing.reaper import Reaper, reaping
from gusset.testing.spec import COVERAGE_DATA, DEVICES_BUSY, EXTRA_OUTPUT, PytestRun
from gusset.testing.virtualenvs import virtualenv_variables

# Named, not imported: they need pytest, which only the stack's environment has.
SCRIPTS = ("gusset.testing.pytest_main", "gusset.testing.pytest_checks")

_TIMED_OUT = 124
_NOT_WORTH_A_RETRY = (0, 4, 5)  # Passed; wrong arguments; no tests.


Invocation = tuple[list[str], dict[str, str]]  # A command and its variables.


class Place:
    """Where pytest runs: by default in the sandbox, in the stack's virtualenv."""

    owns_orphans = True

    def prepare(self, venv: Path) -> None:
        """Do all that takes time. It may change the working directory."""

    def invocation(
        self,
        plain: Invocation,
        needed: Sequence[Path],
        leased: Sequence[str],
        reaper: Reaper | None,
    ) -> Invocation:
        """pytest writes to the first two of `needed`, and reads the others."""
        return plain


def run_pytest(fetcher: Fetcher, host: Host, run: PytestRun, place: Place) -> int:
    """Devices are leased once all else is there, and the timeout starts once they are granted."""
    hidden = secrets.values(run.name, run.secrets, host.environ)
    venv = ensure_environment(fetcher, run.environment)
    sandbox = Path.cwd()
    configuration.hide_above(sandbox)
    place.prepare(venv)
    roots = [os.path.abspath(root) for root in run.source_roots]
    colors = host.environ["PANTS_COLORS"] == "True"
    try:
        with host.lease(
            run.name, run.need, run.hardware, may_step_aside=not run.interactive
        ) as leased:
            imposed = {**hidden, **variables(run.need, leased), "GUSSET_RUN": uuid.uuid4().hex}
            environ = {
                **virtualenv_variables(
                    fetcher.store, run.environment, venv, roots, dict(run.variables)
                ),
                **imposed,
            }
            pytest = _Pytest(run, place, venv, sandbox, leased, environ, colors)
            if run.interactive:
                pytest.become()
            masker = secrets.Masker(hidden.values())
            with reaping(fetcher.progress) as reaper, masker.standard_streams():
                reaper.kill_processes_with("GUSSET_RUN", environ["GUSSET_RUN"])
                status, report = pytest.try_until_it_passes(reaper)
    except DevicesBusy:
        return DEVICES_BUSY
    masker.tree(sandbox / EXTRA_OUTPUT)
    (sandbox / run.report).write_bytes(junit.rewritten(report, masker.text) if masker else report)
    return 1 if status == DEVICES_BUSY else status


@dataclass(frozen=True, repr=False)
class _Pytest:
    run: PytestRun
    place: Place
    venv: Path
    sandbox: Path
    leased: Sequence[str]
    environ: Mapping[str, str]
    colors: bool

    def become(self) -> None:
        command, environ = self._invocation(Path(tempfile.mkdtemp(dir=self.sandbox)), None)
        os.execve(command[0], command, environ)

    def try_until_it_passes(self, reaper: Reaper) -> tuple[int, bytes]:
        failed: list[bytes] = []
        while True:
            status, report = self._attempt(reaper)
            if failed and not status and (dodged := junit.not_passed_after(report, failed[-1])):
                message = f"{dodged[0]} failed, and was skipped when it was tried again."
                print(message, file=sys.stderr)
                status, report = 1, failed[-1]
            if status in _NOT_WORTH_A_RETRY or len(failed) == self.run.retries:
                return status, junit.flaky(report, failed) if failed and not status else report
            failed.append(report)
            print(f"\nAttempt {len(failed) + 1} of {self.run.retries + 1}:", flush=True)

    def _attempt(self, reaper: Reaper) -> tuple[int, bytes]:
        run = self.run
        with tempfile.TemporaryDirectory(prefix="gusset-", ignore_cleanup_errors=True) as name:
            scratch = Path(name)
            command, environ = self._invocation(scratch, reaper)
            status = supervise.run(
                command, environ, run.timeout or None, adopt=self.place.owns_orphans
            )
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

    def _invocation(self, scratch: Path, reaper: Reaper | None) -> Invocation:
        run, home = self.run, scratch / "home"
        home.mkdir()
        script = Path(__file__).with_name("pytest_main.py").resolve()
        needed = [self.sandbox, scratch, script]
        (scratch / "plugins").mkdir()
        shutil.copy(script.with_name("pytest_checks.py"), scratch / "plugins/gusset_checks.py")
        settings: dict[str, object] = {"plugins": str(scratch / "plugins")}
        checks = {
            "stack": run.environment.stack,
            "kind": run.need.kind,
            "problems_file": str(scratch / "problems"),
        }
        if run.coverage.enabled:
            import coverage

            needed.append(Path(coverage.__file__).resolve().parent)
            settings["coverage"] = {
                "package": str(needed[-1] / "__init__.py"),
                "data": str(self.sandbox / COVERAGE_DATA),
                "config": run.coverage.config,
                "sources": run.coverage.sources,
            }
        command = [
            *(str(self.venv / "bin/python"), str(script), json.dumps(settings)),
            f"--color={'yes' if self.colors else 'no'}",
            *run.arguments,
            f"--junit-xml={scratch}/junit.xml",
        ]
        environ = {"HOME": str(home), "TMPDIR": str(home), **self.environ}
        environ["GUSSET_CHECKS"] = json.dumps(checks)
        return self.place.invocation((command, environ), needed, self.leased, reaper)


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""
