"""From a workload to its verdict."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gusset import codec
from gusset.devices.host import DevicesBusy, Host
from gusset.errors import GussetError
from gusset.images.references import Reference
from gusset.store.environments import ensure_environment
from gusset.store.fetch import Fetcher
from gusset.store.files import remove, write_atomically
from gusset.testing import junit, secrets
from gusset.testing.spec import DEVICES_BUSY, EXTRA_OUTPUT
from gusset.testing.virtualenvs import virtualenv_variables
from gusset.workloads.artifacts import Artifacts
from gusset.workloads.judging import baselines
from gusset.workloads.judging.verdict import Verdict, judge
from gusset.workloads.launchers.interface import Job, Launcher, unique_name
from gusset.workloads.launchers.local import Local
from gusset.workloads.logs import Logs, output_of
from gusset.workloads.results import Measured, Result
from gusset.workloads.spec import RESULT, SOURCES, Workload
from gusset.workloads.supervision import see_through


def run_workload(fetcher: Fetcher, host: Host, workload: Workload) -> int:
    checks, shape = workload.checks, workload.shape
    baselines.parse(checks.baseline_file, checks.baselines)  # Before it takes any device.
    names = workload.secrets
    hidden = (
        dict.fromkeys(names, "")
        if workload.dry_run
        else secrets.values(workload.name, names, host.environ)
    )
    job = Job(unique_name(workload.name), workload, hidden)
    directory = Path(fetcher.machine.build_root, workload.directory)
    if workload.dry_run:
        with _launcher(fetcher, host, job, directory) as launcher:
            print(launcher.describe())
        return 0

    url = fetcher.machine.artifact_url_option
    artifacts = Artifacts(fetcher, url) if url else None
    masker = secrets.Masker(hidden.values())
    ranks = shape.nodes * shape.ranks_per_node
    try:
        with (
            fetcher.store.locked(f"workload-{codec.digest(str(directory))}"),
            _launcher(fetcher, host, job, directory) as launcher,
        ):
            remove(directory)
            directory.mkdir(parents=True)
            logs = Logs(directory, shape.nodes, shape.ranks_per_node, masker)
            where = f"{workload.directory}/rank-{'0' if ranks == 1 else f'{{0..{ranks - 1}}}'}.log"
            fetcher.progress.say(f"{workload.name} runs as {job.name}, and logs to {where}")
            ending = see_through(workload, launcher, logs, fetcher.progress)
    except DevicesBusy:
        return DEVICES_BUSY
    except GussetError as error:
        raise GussetError(masker.text(str(error))) from None

    try:
        if ending.failure:
            verdict = Verdict([masker.text(ending.failure)])
        else:
            verdict = judge(workload.name, checks, workload.hardware, directory, ranks)
    finally:
        for rank in range(ranks):
            masker.tree(output_of(directory, rank))
    result = Result(
        workload.name,
        job.name,
        workload.hardware,
        round(ending.seconds, 2),
        tuple(verdict.problems),
        tuple(verdict.departures),
        checks.baseline_file,
        tuple(map(Measured.of, verdict.measurements)),
    )
    record = codec.dumps(result).encode()
    write_atomically({directory / RESULT: record, Path(EXTRA_OUTPUT, RESULT): record})
    problems = [*result.problems, *result.departures]
    try:
        if artifacts:
            artifacts.upload(directory, job.name, host.environ)
    except GussetError as error:
        problems.append(masker.text(str(error)))

    print(f"{job.name} on {workload.hardware}: {ending.seconds:.1f} s. Logs: {where}")
    for each in verdict.measurements:
        print(f"  {each.metric.name} ({each.metric.of}): {each.metric.text(each.summary)}")
    if problems and (tail := logs.tail(ending.rank)):
        print(f"The end of rank {ending.rank}'s log:\n{tail}")
    for problem in problems:
        print(f"FAILED: {problem}", file=sys.stderr)
    outcome: junit.Outcome = "failure" if problems else "passed"
    report = junit.report(workload.name, outcome, "\n".join(problems), ending.seconds)
    Path(workload.report).write_bytes(report)
    return 1 if problems else 0


@contextmanager
def _launcher(fetcher: Fetcher, host: Host, job: Job, directory: Path) -> Iterator[Launcher]:
    """All that takes time is done before devices are leased or anything is submitted."""
    workload = job.workload
    # These imports would double the start of a run that needs none of them.
    if workload.image:
        from gusset.images import delivery
    for cluster in workload.cluster:
        from gusset.workloads.launchers import kubernetes, slurm
        from gusset.workloads.launchers.clients import Client

        client = Client(cluster.address, host.environ)
        jobset = bool(cluster.kubernetes) and kubernetes.uses_jobset(cluster, client, job)
        place: Reference | dict[str, str]
        if workload.image:
            place = delivery.to_registry(
                fetcher, workload.image[0], cluster.registry, send=not workload.dry_run
            )
        else:
            place = _in_virtualenv(fetcher, workload, directory / slurm.WORK / SOURCES)
        if cluster.kubernetes:
            yield kubernetes.Kubernetes(job, cluster, client, str(place), jobset)
        else:
            yield slurm.Slurm(job, cluster, client, directory, place)
        return

    with tempfile.TemporaryDirectory(prefix="gusset-", ignore_cleanup_errors=True) as home:
        container = delivery.to_runtime(fetcher, workload.image[0]) if workload.image else None
        sources = Path(SOURCES).absolute()
        environ = (
            fetcher.machine.container_environ
            if container
            else {"HOME": home, "TMPDIR": home, **_in_virtualenv(fetcher, workload, sources)}
        )
        need = workload.shape.need
        if workload.dry_run:
            devices = [f"{need.kind}-{number}" for number in range(need.count)]
            yield Local(job, sources, directory, devices, environ, container)
            return
        with host.lease(workload.name, need, workload.local_hardware) as leased:
            yield Local(job, sources, directory, leased, environ, container)


def _in_virtualenv(fetcher: Fetcher, workload: Workload, sources: Path) -> dict[str, str]:
    (environment,) = workload.environment
    venv = (
        fetcher.store.path("envs", environment.key)
        if workload.dry_run
        else ensure_environment(fetcher, environment)
    )
    roots = [os.path.normpath(sources / root) for root in workload.source_roots]
    return virtualenv_variables(fetcher.store, environment, venv, roots, dict(workload.variables))
