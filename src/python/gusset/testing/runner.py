"""Running pytest on leased devices, and collecting the evidence for its verdict."""

import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from gusset.devices.host import Host
from gusset.execution import compilation_cache, secrets, supervise
from gusset.execution.jit import JIT, claim_extensions_directory
from gusset.execution.virtualenvs import virtualenv_variables
from gusset.model import codec
from gusset.model.execution import junit
from gusset.model.execution.findings import Attempt, Findings, Session
from gusset.model.execution.secrets import secret_values
from gusset.model.requests import StartAgain
from gusset.model.stacks.downloads import hub_variables
from gusset.model.tests.run import COVERAGE_DATA, EXTRA_OUTPUT, PYTEST_COV_DATA, WRITES, PytestRun
from gusset.model.tests.verdicts import judge
from gusset.reaper import Reaper, reaping
from gusset.store import downloads
from gusset.store.context import Context
from gusset.store.install.interpreters import MOUNTED_PYTHON, MOUNTED_VENV
from gusset.store.install.watched import WatchedEnvironment
from gusset.testing import configuration, lookups
from gusset.testing.locations import Invocation, Location
from gusset.testing.writes import Writes

# Named, not imported: they need pytest, which only the stack's environment has.
SCRIPTS = (
    "gusset.testing.pytest_main",
    "gusset.testing.pytest_checks",
    "gusset.testing.pytest_share",
)

_NOT_WORTH_A_RETRY = (0, 4, 5)  # Passed; wrong arguments; no tests.
# pytest warns of these fixtures only because of the JUnit report, which is Gusset's wish.
_JUNIT_WARNINGS = ("record_property is incompatible", "record_xml_attribute is incompatible")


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
    repository = Path.cwd()  # Pants has put the test's copy of the files here.
    if not location.is_sandboxed:
        configuration.hide_above(repository)
    pinned = downloads.WatchedDownloads(context, run.downloads) if run.downloads else None
    location.prepare(watched.path)
    venv, variables = _share_environment(context, run, location, watched, repository)
    if pinned:
        root = location.share(pinned.path, downloads.MOUNTED)
        downloads.link_files(run.downloads, root, repository)
        variables |= hub_variables(run.downloads, str(root))
    colors = host.environ["PANTS_COLORS"] == "True"
    writes = None if run.upstream else Writes(repository, Path(context.machine.build_root))
    with ExitStack() as held:
        if run.caches_compilation:
            key = compilation_cache.key_of(run.environment, run.hardware)
            cache = held.enter_context(
                compilation_cache.opened(context.store, key, has_secrets=bool(hidden))
            )
            variables |= cache.variables(location.share)
        leased = held.enter_context(
            host.lease(
                run.name,
                run.need,
                run.hardware,
                may_step_aside=not run.interactive,
                most_at_once=run.most_at_once,
            )
        )
        imposed = {**hidden, **host.variables(run.need, leased), "GUSSET_RUN": uuid.uuid4().hex}
        if location.has_the_hosts_system:
            imposed |= host.driver_variables(run.need, dict(run.variables))
        environ = variables | imposed
        pytest = _Pytest(run, location, venv, repository, leased, environ, colors)
        if run.interactive:
            pytest.replace_this_process()
        masker = secrets.Masker(hidden.values())
        with reaping(context.progress.warn) as reaper, masker.standard_streams():
            if location.is_on_this_machine:
                reaper.kill_processes_with("GUSSET_RUN", environ["GUSSET_RUN"])
            findings = pytest.run_with_retries(
                reaper, lookups.Watch(run.name, repository / lookups.NOTES, host.directory)
            )
    if not check_first and watched.mend_earlier_damage():
        raise StartAgain
    if writes:
        written, deleted = writes.changes()
        writes.save(written if run.keeps_writes else (), repository / WRITES)
        findings = replace(findings, written=written, deleted=deleted)
    masker.tree(repository / WRITES)
    masker.tree(repository / EXTRA_OUTPUT)
    changed = watched.mend() or (pinned.mend() if pinned else None)
    findings = replace(findings, lookups=lookups.read(repository / lookups.NOTES), changed=changed)
    return findings.rewritten(masker.text) if masker else findings


def _share_environment(
    context: Context, run: PytestRun, location: Location, watched: WatchedEnvironment, copy: Path
) -> tuple[Path, dict[str, str]]:
    """Give a location the virtualenv. Returns its name there, and the test's variables."""
    venv = location.share(watched.path, MOUNTED_VENV)
    roots = [str(location.inside(Path(os.path.abspath(root)))) for root in run.source_roots]
    extensions = claim_extensions_directory(context.store, run.environment, location.system)
    extensions = location.share(extensions, JIT, writable=True)
    location.share(watched.python, MOUNTED_PYTHON)
    variables = virtualenv_variables(run.environment, venv, extensions, roots, dict(run.variables))
    (copy / lookups.NOTES).touch()
    inside = location.inside(copy)
    if run.share.shards > 1:  # The names of cases may follow the order of a set.
        variables.setdefault("PYTHONHASHSEED", "0")
    return venv, variables | lookups.variables(inside / lookups.NOTES, inside, roots)


@dataclass(frozen=True, repr=False)
class _Pytest:
    run: PytestRun
    location: Location
    venv: Path
    repository: Path
    leased: Sequence[str]
    environ: Mapping[str, str]
    colors: bool

    def replace_this_process(self) -> None:
        command, environ = self._invocation(Path(tempfile.mkdtemp(dir=self.repository)), None)
        os.execve(command[0], command, environ)

    def run_with_retries(self, reaper: Reaper, watch: lookups.Watch) -> Findings:
        """Use the test's `retries` under one lease, so that a flaky pass is one cached result."""
        run, attempts = self.run, list[Attempt]()
        while True:
            attempts.append(self._attempt(reaper, watch))
            verdict = judge(run.expected, attempts)
            if verdict.status and run.stops_at_a_miss and watch.has_missed():
                return Findings((), cut_short=True)
            if verdict.status in _NOT_WORTH_A_RETRY or len(attempts) > run.retries:
                return Findings(tuple(attempts))
            print(
                f"{verdict.complaint}\nAttempt {len(attempts) + 1} of {run.retries + 1}:",
                flush=True,
            )

    def _attempt(self, reaper: Reaper, watch: lookups.Watch) -> Attempt:
        def should_stop() -> bool:
            return self.run.stops_at_a_miss and watch.should_stop()

        with tempfile.TemporaryDirectory(prefix="gusset-", ignore_cleanup_errors=True) as name:
            scratch, timeout = Path(name), self.run.expected.timeout or None
            reaper.delete(scratch)
            invocation = self._invocation(scratch, reaper)
            status = self.location.execute(invocation, scratch, timeout, should_stop)
            try:
                report = (scratch / "run/junit.xml").read_text()
                session = codec.loads(Session, (scratch / "run/session.json").read_bytes())
            except (OSError, ValueError):
                return Attempt(status)
        return Attempt(status, report, session) if junit.is_whole(report) else Attempt(status)

    def _invocation(self, scratch: Path, reaper: Reaper | None) -> Invocation:
        run, location, here = self.run, self.location, Path(__file__).resolve().parent
        (scratch / "run/plugins").mkdir(parents=True)
        for name in ("checks", "share"):
            shutil.copy(here / f"pytest_{name}.py", scratch / f"run/plugins/gusset_{name}.py")
        # A file, since the list of what it leaves out can be longer than a variable may be.
        measured = "" if run.upstream else str(location.inside(self.repository / PYTEST_COV_DATA))
        share = {**asdict(run.share), "coverage_data": measured}
        (scratch / "run/plugins/gusset_share.json").write_text(json.dumps(share))
        own = location.share(scratch / "run", "/gusset/run", writable=True)
        script = location.share(here / "pytest_main.py", "/gusset/main/pytest_main.py")
        settings: dict[str, object] = {
            "plugins": str(own / "plugins"),
            "timeout_signal": supervise.TIMEOUT_SIGNAL,
            "shell": run.shell,
        }
        checks = {"kind": run.expected.kind, "session_file": str(own / "session.json")}
        if run.coverage:
            import coverage

            package = Path(coverage.__file__).resolve().parent
            settings["coverage"] = {
                "package": str(location.share(package, "/gusset/tools/coverage") / "__init__.py"),
                "data": str(location.inside(self.repository / COVERAGE_DATA)),
                "config": run.coverage.config,
                "sources": run.coverage.sources,
            }
        command = [
            *(str(self.venv / "bin/python"), str(script), json.dumps(settings)),
            f"--color={'yes' if self.colors else 'no'}",
            *run.arguments,
            *(f"-Wignore:{message}" for message in _JUNIT_WARNINGS),
            f"--junit-xml={own}/junit.xml",
            *run.share.paths,  # Apart from the user's arguments: a bare --cov would take one.
        ]
        environ = {**self.environ, "GUSSET_CHECKS": json.dumps(checks)}
        if location.has_its_own_python:
            lookups.write_for_pythonpath(scratch / "run/hook")
            environ["PYTHONPATH"] = f"{own}/hook:{environ['PYTHONPATH']}".rstrip(":")
        return location.invocation((command, environ), scratch, self.leased, reaper)
