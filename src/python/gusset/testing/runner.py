"""Running pytest on leased devices, as many times as it may be tried."""

import json
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gusset.devices.host import Host
from gusset.execution import secrets, supervise
from gusset.execution.jit import JIT, claim_extensions_directory
from gusset.execution.virtualenvs import virtualenv_variables
from gusset.model.findings import Findings
from gusset.model.requests import StartAgain
from gusset.model.stacks.downloads import hub_variables
from gusset.model.tests.run import COVERAGE_DATA, EXTRA_OUTPUT, PytestRun, secret_values
from gusset.reaper import Reaper, reaping
from gusset.store import downloads
from gusset.store.context import Context
from gusset.store.install.interpreters import MOUNTED_PYTHON, MOUNTED_VENV
from gusset.store.install.watched import WatchedEnvironment
from gusset.testing import configuration, lookups, reports, verdicts
from gusset.testing.verdicts import Verdict
from gusset.vendors.registry import vendor_of

# Named, not imported: they need pytest, which only the stack's environment has.
SCRIPTS = ("gusset.testing.pytest_main", "gusset.testing.pytest_checks")

_NOT_WORTH_A_RETRY = (0, 4, 5)  # Passed; wrong arguments; no tests.
# pytest warns of these fixtures only because of the JUnit report, which is Gusset's wish.
_JUNIT_WARNINGS = ("record_property is incompatible", "record_xml_attribute is incompatible")


Invocation = tuple[list[str], dict[str, str]]  # A command and its variables.


class Location:
    """Where pytest runs: by default on this machine, in the process's own directory."""

    owns_orphans = True
    has_the_hosts_system = True
    is_sandboxed = False
    system = ""  # Names the compiler and libraries, where those are not the host's.
    depth = 0  # How many processes lie between the command and pytest.

    def prepare(self, venv: Path) -> None:
        """Do all that takes time. It may change the working directory."""

    def share(self, path: Path, place: str, *, writable: bool = False) -> Path:
        """Make a path available to pytest, and return its name there. `place` is a suggestion."""
        return path

    def inside(self, path: Path) -> Path:
        """Return pytest's name for something in the process's own directory."""
        return path

    def invocation(
        self, plain: Invocation, scratch: Path, leased: Sequence[str], reaper: Reaper | None
    ) -> Invocation:
        """Adapt the command, and give it a home and a place for temporary files."""
        (home := scratch / "home").mkdir()
        return plain[0], {"HOME": str(home), "TMPDIR": str(home), **plain[1]}

    def execute(self, invocation: Invocation, scratch: Path, timeout: int | None) -> int | None:
        """Run one attempt. Return its exit code, or None if the time ran out."""
        return supervise.run(*invocation, timeout, adopt=self.owns_orphans, depth=self.depth)


def run_pytest(context: Context, host: Host, run: PytestRun, location: Location) -> Findings:
    """Install, lease the devices and run pytest. The timeout starts once the lease is granted."""
    hidden = secret_values(run.name, run.secrets, host.environ)
    additions = lookups.additions(run.environment, run.absent_scripts)
    # Checking 20,000 files takes a while, and a CPU test is cheap to repeat if they were damaged.
    is_cheap = location.has_the_hosts_system or location.is_sandboxed
    check_first = run.interactive or bool(run.hardware) or not is_cheap
    watched = WatchedEnvironment(
        context, run.environment, additions, check_first=check_first, mounted=location.is_sandboxed
    )
    sandbox = Path.cwd()
    if not location.is_sandboxed:
        configuration.hide_above(sandbox)
    location.prepare(watched.path)
    venv, variables = _furnish(context, run, location, watched, sandbox)
    pinned = downloads.WatchedDownloads(context, run.downloads) if run.downloads else None
    if pinned:
        root = location.share(pinned.path, downloads.MOUNTED)
        downloads.link_files(run.downloads, root, sandbox)
        variables |= hub_variables(run.downloads, str(root))
    colors = host.environ["PANTS_COLORS"] == "True"
    with host.lease(run.name, run.need, run.hardware, may_step_aside=not run.interactive) as leased:
        imposed = {**hidden, **host.variables(run.need, leased), "GUSSET_RUN": uuid.uuid4().hex}
        if location.has_the_hosts_system:
            imposed |= host.driver_variables(run.need, dict(run.variables))
        environ = variables | imposed
        pytest = _Pytest(run, location, venv, sandbox, leased, environ, colors)
        if run.interactive:
            pytest.replace_this_process()
        masker = secrets.Masker(hidden.values())
        with reaping(context.progress.warn) as reaper, masker.standard_streams():
            reaper.kill_processes_with("GUSSET_RUN", environ["GUSSET_RUN"])
            verdict = pytest.try_until_it_passes(reaper)
    if not check_first and watched.mend_earlier_damage():
        raise StartAgain
    masker.tree(sandbox / EXTRA_OUTPUT)
    report = reports.rewritten(verdict.report, masker.text) if masker else verdict.report
    (sandbox / run.report).write_bytes(report)
    cases, seconds = reports.summary(report, run.name)
    changed = watched.mend() or (pinned.mend() if pinned else None)
    findings = replace(verdict.findings, lookups=lookups.read(sandbox), changed=changed)
    return replace(findings.rewritten(masker.text), cases=cases, seconds=seconds)


def _furnish(
    context: Context, run: PytestRun, location: Location, watched: WatchedEnvironment, sandbox: Path
) -> tuple[Path, dict[str, str]]:
    """Give a location what a test needs. Returns the virtualenv's name there, and variables."""
    venv = location.share(watched.path, MOUNTED_VENV)
    roots = [str(location.inside(Path(os.path.abspath(root)))) for root in run.source_roots]
    extensions = claim_extensions_directory(context.store, run.environment, location.system)
    extensions = location.share(extensions, JIT, writable=True)
    location.share(watched.python, MOUNTED_PYTHON)
    variables = virtualenv_variables(run.environment, venv, extensions, roots, dict(run.variables))
    return venv, variables | lookups.start(sandbox, location.inside(sandbox), roots)


@dataclass(frozen=True, repr=False)
class _Pytest:
    run: PytestRun
    location: Location
    venv: Path
    sandbox: Path
    leased: Sequence[str]
    environ: Mapping[str, str]
    colors: bool

    def replace_this_process(self) -> None:
        command, environ = self._invocation(Path(tempfile.mkdtemp(dir=self.sandbox)), None)
        os.execve(command[0], command, environ)

    def try_until_it_passes(self, reaper: Reaper) -> Verdict:
        failed: list[bytes] = []
        while True:
            verdict = self._attempt(reaper)
            if failed and not verdict.findings.status:
                if not (dodged := reports.not_passed_after(verdict.report, failed[-1])):
                    findings = replace(verdict.findings, attempts=len(failed) + 1)
                    return Verdict(findings, reports.flaky(verdict.report, failed))
                message = f"{dodged[0]} failed, and was skipped when it was tried again."
                print(message, file=sys.stderr)
                verdict = Verdict(replace(verdict.findings, status=1, not_run=()), failed[-1])
            if verdict.findings.status in _NOT_WORTH_A_RETRY or len(failed) == self.run.retries:
                return verdict
            failed.append(verdict.report)
            print(f"\nAttempt {len(failed) + 1} of {self.run.retries + 1}:", flush=True)

    def _attempt(self, reaper: Reaper) -> Verdict:
        with tempfile.TemporaryDirectory(prefix="gusset-", ignore_cleanup_errors=True) as name:
            scratch = Path(name)
            invocation = self._invocation(scratch, reaper)
            status = self.location.execute(invocation, scratch, self.run.timeout or None)
            report, session = (
                _read(scratch / "run" / file) for file in ("junit.xml", "session.json")
            )
        verdict = verdicts.judge(
            self.run, status, report, session, self.location.inside(Path.cwd())
        )
        if verdict.complaint:
            print(verdict.complaint, file=sys.stderr, flush=True)
        return verdict

    def _invocation(self, scratch: Path, reaper: Reaper | None) -> Invocation:
        run, location, here = self.run, self.location, Path(__file__).resolve().parent
        (scratch / "run/plugins").mkdir(parents=True)
        shutil.copy(here / "pytest_checks.py", scratch / "run/plugins/gusset_checks.py")
        own = location.share(scratch / "run", "/gusset/run", writable=True)
        script = location.share(here / "pytest_main.py", "/gusset/main/pytest_main.py")
        settings: dict[str, object] = {
            "plugins": str(own / "plugins"),
            "timeout_signal": supervise.TIMEOUT_SIGNAL,
            "shell": run.shell,
        }
        checks = {"kind": vendor_of(run.need).kind, "session_file": str(own / "session.json")}
        if run.coverage:
            import coverage

            package = Path(coverage.__file__).resolve().parent
            settings["coverage"] = {
                "package": str(location.share(package, "/gusset/tools/coverage") / "__init__.py"),
                "data": str(location.inside(self.sandbox / COVERAGE_DATA)),
                "config": run.coverage.config,
                "sources": run.coverage.sources,
            }
        command = [
            *(str(self.venv / "bin/python"), str(script), json.dumps(settings)),
            f"--color={'yes' if self.colors else 'no'}",
            *run.arguments,
            *(f"-Wignore:{message}" for message in _JUNIT_WARNINGS),
            f"--junit-xml={own}/junit.xml",
        ]
        environ = {**self.environ, "GUSSET_CHECKS": json.dumps(checks)}
        return location.invocation((command, environ), scratch, self.leased, reaper)


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""
