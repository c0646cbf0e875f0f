"""A JobSet, or an Indexed Job, through kubectl."""

from __future__ import annotations

import io
import json
import os
import subprocess
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import cast

from gusset.errors import GussetError
from gusset.testing.reaper import Reaper
from gusset.workloads.launchers import manifests, pods
from gusset.workloads.launchers.clients import Client, ClientError
from gusset.workloads.launchers.interface import IN_CONTAINERS, Job, Status
from gusset.workloads.logs import Logs, output_of
from gusset.workloads.spec import Cluster

_POLL_SECONDS = 1
_OUTAGE_SECONDS = 120  # For which a run outlives an API server that does not answer.
_AT_ONCE = 32
# Both run in the `outputs` container, since an image need not have tar.
_STOP = f"open('{IN_CONTAINERS}/stop', 'w')"
_PACK = (
    "import sys, tarfile\n"
    "with tarfile.open(fileobj=sys.stdout.buffer, mode='w|') as tar:\n"
    f"    tar.add('{IN_CONTAINERS}', '.')"
)


def uses_jobset(cluster: Cluster, client: Client, job: Job) -> bool:
    """Also finds out whether the cluster can be reached, before anything is built or pushed."""
    (settings,), workload = cluster.kubernetes, job.workload
    # With this flag, kubectl in a pod no longer uses the pod's service account.
    timeout = ["--request-timeout=10s"] * ("KUBERNETES_SERVICE_HOST" not in client.environ)
    try:
        served = (
            [manifests.JOBSET_API]
            if workload.dry_run and settings.api != "auto"
            else client.call("kubectl", *_flags(cluster), *timeout, "api-versions").split()
        )
    except GussetError as error:
        fix = 'A dry run needs no cluster if you set api="jobset" or api="job".' * workload.dry_run
        raise GussetError(
            f"Cannot reach {cluster.address}: {error}\nCheck its `context`, and that "
            f"`kubectl get pods` works. {fix}".rstrip()
        ) from None
    jobset = settings.api != "job" and manifests.JOBSET_API in served
    if not jobset and (
        settings.api == "jobset" or (workload.shape.tpu and workload.shape.islands > 1)
    ):
        raise GussetError(f"{workload.name} needs JobSet on {cluster.address}. Install it there.")
    return jobset


def _flags(cluster: Cluster) -> list[str]:
    (settings,) = cluster.kubernetes
    given = {"context": settings.context, "namespace": settings.namespace}
    return [f"--{name}={value}" for name, value in given.items() if value]


class Kubernetes:
    def __init__(
        self, job: Job, cluster: Cluster, client: Client, image: str, jobset: bool
    ) -> None:
        self._job, self._cluster, self._client = job, cluster, client
        self._image, self._jobset = image, jobset
        self._kind = "jobsets.jobset.x-k8s.io" if jobset else "jobs.batch"
        self._selector = f"--selector={manifests.RUN_LABEL}={job.name}"
        shape = job.workload.shape
        self._watch = pods.Watch(shape.nodes, shape.tpu[0].hosts if shape.tpu else 0)
        self._followers: dict[int, threading.Thread] = {}
        self._finishing = threading.Event()
        self._read_whole: set[int] = set()

    def describe(self) -> str:
        return self._document(masked=True)

    def start(self, logs: Logs, reaper: Reaper) -> None:
        self._logs = logs
        dependents = ["secrets"] * bool(self._job.secrets) + ["services"] * (not self._jobset)
        # By name, which needs no right to list secrets.
        names = [f"{kind}/{self._job.name}" for kind in (self._kind, *dependents)]
        delete = self._command("delete", "--wait=false", "--ignore-not-found", *names)
        reaper.run(delete, self._client.environ)
        try:
            created = self._kubectl(
                "create",
                "--filename=-",
                "--output=jsonpath={.metadata.uid} ",
                stdin=self._document(masked=False),
            )
            run = json.loads(self._document(masked=True))["items"][-1]
            owner = {key: run[key] for key in ("apiVersion", "kind")}
            owner |= {"name": self._job.name, "uid": created.split()[-1]}
            # So that the cluster deletes them with the run, even if this machine is gone by then.
            patch = json.dumps({"metadata": {"ownerReferences": [owner]}})
            for name in names[1:]:
                self._kubectl("patch", name, "--type=merge", f"--patch={patch}")
        except ClientError as error:
            raise GussetError(
                f"{self._cluster.address} refused {self._job.workload.name}: {error}\nCheck the "
                "cluster's fields and your rights there. --gusset-dry-run shows what was submitted."
            ) from None

    def poll(self) -> Status:
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while True:
            time.sleep(_POLL_SECONDS)
            try:
                listing = self._kubectl(
                    "get", f"{self._kind},pods", self._selector, "--output=json"
                )
                break
            except ClientError as error:
                if time.monotonic() > deadline:
                    return Status(failure=f"Lost {self._cluster.address}: {error}")
        status = self._watch.status(json.loads(listing)["items"])
        for node, pod in self._watch.pods.items():
            if node not in self._followers and pods.has_started(pod):
                self._followers[node] = threading.Thread(
                    target=self._follow, args=(node,), daemon=True
                )
                self._followers[node].start()
        return status

    def finish(self) -> None:
        started = list(self._followers)
        running = [node for node in started if "running" in pods.state(self._watch.pods[node])]
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(self._stop, running))
            self._finishing.set()
            deadline = time.monotonic() + 5
            for node, follower in self._followers.items():
                # The log of a rank that has ended is read to its end, however long that takes.
                follower.join(max(deadline - time.monotonic(), 0) if node in running else 600)
            problems = list(filter(None, pool.map(self._collect, started)))
        for node in sorted(set(started) - set(running) - self._read_whole):
            problems.append(
                f"Could not read the log of node {node} to its end, so it cannot be judged. Check "
                "that `kubectl logs` works in this namespace."
            )
        if problems:
            raise GussetError(problems[0])

    def _document(self, *, masked: bool) -> str:
        items = manifests.objects(
            self._job, self._cluster, self._image, jobset=self._jobset, masked=masked
        )
        return json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=2)

    def _command(self, *arguments: str) -> list[str]:
        return [self._client.find("kubectl"), *_flags(self._cluster), *arguments]

    def _kubectl(self, *arguments: str, stdin: str = "") -> str:
        return self._client.call("kubectl", *_flags(self._cluster), *arguments, stdin=stdin)

    def _pod(self, node: int) -> str:
        return str(self._watch.pods[node]["metadata"]["name"])

    def _in_outputs(self, node: int, program: str) -> list[str]:
        return [
            "exec",
            self._pod(node),
            f"--container={manifests.OUTPUTS}",
            "--",
            "python3",
            "-c",
            program,
        ]

    def _follow(self, node: int) -> None:
        """API servers cut long streams, so it is taken up again from the last line's time."""
        last, failures = b"", 0
        while True:
            final = self._finishing.is_set() or "terminated" in pods.state(self._watch.pods[node])
            since = [f"--since-time={last.decode()}"] if last else []
            command = self._command(
                "logs",
                self._pod(node),
                f"--container={manifests.WORKLOAD}",
                "--follow",
                "--timestamps",
                *since,
            )
            with subprocess.Popen(
                command, env=self._client.environ, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            ) as kubectl:
                last = self._logs.follow_stamped(
                    node, cast(io.BufferedReader, kubectl.stdout), last
                )
            if final and not kubectl.returncode:
                self._read_whole.add(node)
                return
            if (failures := failures + self._finishing.is_set()) > 3:
                return
            time.sleep(_POLL_SECONDS if final else _POLL_SECONDS / 4)

    def _stop(self, node: int) -> None:
        with suppress(ClientError):  # Then deleting the run stops it.
            self._kubectl(*self._in_outputs(node, _STOP))

    def _collect(self, node: int) -> str:
        """Return why it failed, if it did."""
        directory, problem = self._logs.directory, ""
        own = {output_of(directory, rank).name for rank in self._logs.ranks_of(node)}

        def safe(member: tarfile.TarInfo, path: str) -> tarfile.TarInfo | None:
            inside = Path(os.path.normpath(member.name)).parts[:1]
            wanted = inside and inside[0] in own and (member.isfile() or member.isdir())
            return tarfile.data_filter(member, path) if wanted else None

        # The second container of a short run may start after the first has ended.
        for attempt in range(3):
            time.sleep(attempt)
            command = self._command(*self._in_outputs(node, _PACK))
            with subprocess.Popen(
                command,
                env=self._client.environ,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            ) as kubectl:
                whole = False
                with (
                    suppress(tarfile.TarError),
                    tarfile.open(fileobj=kubectl.stdout, mode="r|") as tar,
                ):
                    tar.extractall(directory, filter=safe)
                    whole = True
                problem = kubectl.communicate()[1].decode(errors="replace").strip()
            if whole and not kubectl.returncode:
                return ""
            if "NotFound" in problem or "completed pod" in problem:
                break
        return f"Could not collect the output of node {node}: {problem}"
