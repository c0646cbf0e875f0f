"""Running a workload, judging it and recording the result."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gusset.devices.host import Host
from gusset.errors import GussetError
from gusset.execution import compilation_cache, secrets
from gusset.execution.compilation_cache import CompilationCache
from gusset.execution.jit import JIT, claim_extensions_directory
from gusset.execution.places import Places
from gusset.execution.virtualenvs import virtualenv_variables
from gusset.files import named_like, remove, write_atomically
from gusset.model import codec
from gusset.model.execution import junit
from gusset.model.execution.findings import Attempt, Findings, Series, Session
from gusset.model.execution.secrets import secret_values
from gusset.model.references import Reference
from gusset.model.sandboxes import REPOSITORY
from gusset.model.stacks.downloads import hub_variables
from gusset.model.stacks.pins import Environment
from gusset.model.tests.run import EXTRA_OUTPUT
from gusset.model.workloads.workload import RESULT, SOURCES, ApptainerImage, SlurmCluster, Workload
from gusset.sandboxes import roots
from gusset.sandboxes.bubblewrap import Devices
from gusset.sandboxes.networks import shared_network
from gusset.store import downloads
from gusset.store.context import Context
from gusset.store.install.environments import ensure_environment
from gusset.store.install.interpreters import MOUNTED_PYTHON, MOUNTED_VENV, ensure_interpreter
from gusset.store.install.watched import WatchedEnvironment
from gusset.testing import lookups
from gusset.vendors.cpu import CPU
from gusset.workloads.artifacts import Artifacts
from gusset.workloads.judging import baselines, network
from gusset.workloads.judging.verdict import Verdict, judge
from gusset.workloads.launchers.interface import Client, Job, Launcher, unique_name
from gusset.workloads.launchers.local import Local
from gusset.workloads.launchers.sandboxed import OUTPUTS, NodeSandboxes
from gusset.workloads.logs import Logs, output_of
from gusset.workloads.results import MetricRecord, Result
from gusset.workloads.supervision import run_to_end

_NOTES = ".lookups"  # Within the logs' directory, which every node can write to.
# What a run leaves in its directory, and the next one replaces.
_OWN_FILES = rf"rank-\d+(\.log)?|stop|{RESULT}|\.slurm|\{_NOTES}"


def describe_workload(context: Context, host: Host, workload: Workload) -> str:
    """Say exactly what a run would submit, without submitting it."""
    baselines.parse(workload.checks.baseline_file, workload.checks.baselines)
    blank = dict.fromkeys(workload.secrets, "")
    job = Job(unique_name(workload.name), workload, blank, dry_run=True)
    directory = Path(context.machine.build_root, workload.directory)
    with _launcher(context, host, job, directory) as launcher:
        return launcher.describe()


def run_workload(context: Context, host: Host, workload: Workload) -> Findings:
    checks, shape, hardware = workload.checks, workload.shape, workload.baseline_key
    baselines.parse(checks.baseline_file, checks.baselines)  # Before it takes any device.
    hidden = secret_values(workload.name, workload.secrets, host.environ)
    job = Job(unique_name(workload.name), workload, hidden)
    directory = Path(context.machine.build_root, workload.directory)
    url = context.machine.artifact_url_option
    artifacts = Artifacts(context, url) if url else None
    masker = secrets.Masker(hidden.values())
    ranks = shape.nodes * shape.ranks_per_node
    watched = None
    if isinstance(workload.runs_in, Environment):
        hook, mounted = lookups.additions(workload.runs_in), bool(workload.sandbox)
        watched = WatchedEnvironment(context, workload.runs_in, hook, mounted=mounted)
    pinned = downloads.WatchedDownloads(context, workload.downloads) if workload.downloads else None
    try:
        with (
            context.store.locked(f"workload-{codec.digest(str(directory))}"),
            _launcher(context, host, job, directory) as launcher,
            ExitStack() as afterwards,
        ):
            for path in named_like(directory, _OWN_FILES):
                remove(path)
            directory.mkdir(parents=True, exist_ok=True)
            (directory / _NOTES).touch()
            afterwards.callback(remove, directory / _NOTES)  # It is not masked.
            logs = Logs(directory, shape.nodes, shape.ranks_per_node, masker)
            numbers = "0" if ranks == 1 else f"{{0..{ranks - 1}}}"
            where = f"{workload.directory}/rank-{numbers}.log"
            context.progress.say(f"{workload.name} runs as {job.name}, and logs to {where}")
            ending = run_to_end(workload, launcher, logs, context.progress)
            looked_for = lookups.read(directory / _NOTES)
    except GussetError as error:
        raise GussetError(masker.text(str(error))) from None

    try:
        if ending.failure:
            verdict = Verdict([masker.text(ending.failure)])
        else:
            verdict = judge(workload.name, checks, hardware, directory, ranks)
            verdict.problems += network.problems(job, directory, ranks)
    finally:
        for rank in range(ranks):
            masker.tree(output_of(directory, rank))
    result = Result(
        workload.name,
        job.name,
        hardware,
        round(ending.seconds, 2),
        tuple(verdict.problems),
        tuple(verdict.departures),
        checks.baseline_file,
        tuple(map(MetricRecord.of, verdict.measurements)),
    )
    record = codec.dumps(result).encode()
    write_atomically({directory / RESULT: record, Path(EXTRA_OUTPUT, RESULT): record})
    problems = [*result.problems, *result.departures]
    try:
        if artifacts:
            artifacts.upload(directory, job.name, host.environ)
    except GussetError as error:
        problems.append(masker.text(str(error)))

    print(f"{job.name} on {hardware}: {ending.seconds:.1f} s. Logs: {where}")
    for each in verdict.measurements:
        print(f"  {each.metric.name} ({each.metric.of}): {each.metric.text(each.summary)}")
    if problems and (tail := logs.tail(ending.rank)):
        print(f"The end of rank {ending.rank}'s log:\n{tail}")
    for problem in problems:
        print(f"FAILED: {problem}", file=sys.stderr)
    outcome: junit.CaseResult = "failure" if problems else "passed"
    report = junit.report(workload.name, outcome, "\n".join(problems), ending.seconds)
    findings = Findings(
        (Attempt(int(bool(problems)), junit.to_text(report), Session(ran=(workload.name,))),),
        looked_for,
        cut_short=bool(problems)
        and workload.stops_at_a_miss
        and lookups.has_missed(workload.name, looked_for, host.directory),
        changed=next(filter(None, (each.mend() for each in (watched, pinned) if each)), None),
        series=tuple(
            Series(each.name, each.unit, each.warmup, each.steps, each.values, each.baseline)
            for each in result.metrics
        ),
    )
    return findings.rewritten(masker.text)


@contextmanager
def _launcher(context: Context, host: Host, job: Job, directory: Path) -> Iterator[Launcher]:
    """Do all that takes time, and only then lease this machine's devices if the job needs them."""
    workload, runs_in = job.workload, job.workload.runs_in
    if workload.cluster:
        yield _on_a_cluster(context, host, job, directory)
        return
    with ExitStack() as held:
        scratch = tempfile.TemporaryDirectory(prefix="gusset-", ignore_cleanup_errors=True)
        home, sources = held.enter_context(scratch), Path(SOURCES).absolute()
        container = sandboxes = cache = None
        if isinstance(runs_in, Environment) and workload.caches_compilation:
            key = compilation_cache.key_of(
                runs_in, None if job.vendor is CPU else workload.hardware
            )
            cache = held.enter_context(
                compilation_cache.opened(context.store, key, has_secrets=bool(job.secrets))
            )
        if isinstance(runs_in, Environment) and workload.sandbox and not job.dry_run:
            places = Places()
            places.add(directory, OUTPUTS, writable=True)
            bubblewrap = roots.prepare(context, workload.sandbox)
            environ = _in_virtualenv(context, job, runs_in, sources, cache, places)
            join = None
            if not (bubblewrap.network or job.vendor.needs_network):
                join = held.enter_context(shared_network(bubblewrap.program))
            shared = Devices.of(job.vendor, host.environ)
            nodes = workload.shape.nodes
            sandboxes = NodeSandboxes(bubblewrap, places.mounts, shared, Path(home), nodes, join)
        elif isinstance(runs_in, Environment):
            variables = _in_virtualenv(context, job, runs_in, sources, cache)
            environ = {"HOME": home, "TMPDIR": home, **variables}
        else:
            from gusset.images import runtimes

            assert runs_in
            container = runtimes.to_runtime(context, runs_in)
            environ = context.machine.container_environ
        need = workload.shape.need
        if job.dry_run:
            count = 0 if job.vendor is CPU else need.count
            devices = [f"{job.vendor.kind}-{number}" for number in range(count)]
            yield Local(job, host, sources, directory, devices, environ, container)
            return
        with host.lease(workload.name, need, workload.hardware) as leased:
            yield Local(job, host, sources, directory, leased, environ, container, sandboxes)


def _on_a_cluster(context: Context, host: Host, job: Job, directory: Path) -> Launcher:
    # At the top, these imports would slow the start of every run on this machine.
    from gusset.workloads.cluster_images import deliver
    from gusset.workloads.launchers import kubernetes, slurm

    cluster, runs_in = job.workload.cluster, job.workload.runs_in
    assert cluster and runs_in

    def environment_or_image() -> dict[str, str] | Reference | ApptainerImage:
        if isinstance(runs_in, Environment):
            return _in_virtualenv(context, job, runs_in, directory / slurm.WORK / SOURCES)
        return deliver(context, runs_in, cluster, send=not job.dry_run)

    client = Client(cluster.address, host.environ)
    if isinstance(cluster, SlurmCluster):
        return slurm.Slurm(job, cluster, client, directory, environment_or_image())
    name, shape = job.workload.name, job.workload.shape
    has_slices = bool(shape.tpu) and shape.islands > 1
    jobset = kubernetes.serves_jobsets(cluster, client, name, must=has_slices, dry=job.dry_run)
    return kubernetes.Kubernetes(job, cluster, client, str(environment_or_image()), jobset)


def _in_virtualenv(
    context: Context,
    job: Job,
    environment: Environment,
    sources: Path,
    cache: CompilationCache | None = None,
    places: Places | None = None,
) -> dict[str, str]:
    """Install what ranks need, and return their variables. `places` are those of a sandbox."""

    def share(path: Path, place: str, *, writable: bool = False) -> Path:
        return places.add(path, place, writable=writable) if places else path

    workload, variables = job.workload, dict(job.workload.variables)
    if job.dry_run:
        venv = context.store.path("envs", environment.key)
    else:
        hook = lookups.additions(environment)
        venv = ensure_environment(context, environment, hook, mounted=bool(places))
        venv = share(venv, MOUNTED_VENV)
        python = ensure_interpreter(context, environment.interpreter, mounted=bool(places))
        share(python.parents[1], MOUNTED_PYTHON)
        if workload.downloads:
            root = share(downloads.ensure_downloads(context, workload.downloads), downloads.MOUNTED)
            downloads.link_files(workload.downloads, root, Path(SOURCES))
            variables |= hub_variables(workload.downloads, str(root))
    system = roots.key_of(workload.sandbox) if workload.sandbox else ""
    jit = share(claim_extensions_directory(context.store, environment, system), JIT, writable=True)
    sources = share(sources, REPOSITORY, writable=True)
    source_roots = [os.path.normpath(sources / root) for root in workload.source_roots]
    if not job.dry_run:
        logs = OUTPUTS if places else Path(context.machine.build_root, workload.directory)
        variables |= lookups.variables(Path(logs, _NOTES), sources, source_roots)
    variables |= cache.variables(share) if cache else {}
    return virtualenv_variables(environment, venv, jit, source_roots, variables)
