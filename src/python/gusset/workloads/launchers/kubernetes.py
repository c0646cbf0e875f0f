"""Running a workload as a JobSet or an Indexed Job, through kubectl."""

import io
import json
import os
import tarfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from threading import Event, Thread
from typing import cast

from gusset.errors import GussetError
from gusset.model.workloads.workload import KubernetesCluster
from gusset.reaper import Reaper
from gusset.workloads.launchers import manifests, pods, waiting
from gusset.workloads.launchers.interface import (
    IN_CONTAINERS,
    Client,
    ClientError,
    Job,
    RunStatus,
    pause_between_polls,
)
from gusset.workloads.logs import Logs, output_of

_POLL_SECONDS = 1
_EXPLAIN_SECONDS = 5
_AT_ONCE = 32
# Both run in the `outputs` container, since an image need not have tar.
_STOP = f"open('{IN_CONTAINERS}/stop', 'w')"
_PACK = (
    "import sys, tarfile\n"
    "with tarfile.open(fileobj=sys.stdout.buffer, mode='w|') as tar:\n"
    f"    tar.add('{IN_CONTAINERS}', '.')"
)


def serves_jobsets(
    cluster: KubernetesCluster, client: Client, user: str, *, must: bool = False, dry: bool = False
) -> bool:
    """Choose between JobSet and Job. This also reaches the cluster before anything is built."""
    # With this flag, kubectl in a pod no longer uses the pod's service account.
    timeout = [] if "KUBERNETES_SERVICE_HOST" in client.environ else ["--request-timeout=10s"]
    try:
        if dry and cluster.api != "auto":
            served = [manifests.JOBSET_API]
        else:
            served = client.call("kubectl", *_flags(cluster), *timeout, "api-versions").split()
    except GussetError as error:
        fix = 'A dry run needs no cluster if you set api="jobset" or api="job".'
        raise GussetError(
            f"Cannot reach {cluster.address}: {error}\nCheck its `context`, and that "
            f"`kubectl get pods` works. {fix if dry else ''}".rstrip()
        ) from None
    jobset = cluster.api != "job" and manifests.JOBSET_API in served
    if not jobset and (cluster.api == "jobset" or must):
        raise GussetError(f"{user} needs JobSet on {cluster.address}. Install it there.")
    return jobset


def _flags(cluster: KubernetesCluster) -> list[str]:
    given = {"context": cluster.context, "namespace": cluster.namespace}
    return [f"--{name}={value}" for name, value in given.items() if value]


class Kubernetes:
    def __init__(
        self, job: Job, cluster: KubernetesCluster, client: Client, image: str, jobset: bool
    ) -> None:
        self._job, self._cluster, self._client = job, cluster, client
        self._image, self._jobset, self._flags = image, jobset, _flags(cluster)
        self._kind = "jobsets.jobset.x-k8s.io" if jobset else "jobs.batch"
        self._selector = f"--selector={manifests.RUN_LABEL}={job.name}"
        shape = job.workload.shape
        self._tracker = pods.PodTracker(shape.nodes, shape.tpu.hosts if shape.tpu else 0)
        self._followers: dict[int, Thread] = {}
        self._finishing = Event()
        self._read_whole: set[int] = set()
        self._queued, self._asked_at, self._explanation = "", 0.0, ""

    def describe(self) -> str:
        return self._document(masked=True)

    def start(self, logs: Logs, reaper: Reaper) -> None:
        self._logs, self._submitted = logs, time.monotonic()
        dependents = ["secrets"] if self._job.secrets else []
        if not (self._jobset or self._job.only_holds):
            dependents.append("services")
        # By name, which needs no right to list secrets.
        names = [f"{kind}/{self._job.name}" for kind in (self._kind, *dependents)]
        delete = self._command("delete", "--wait=false", "--ignore-not-found", *names)
        reaper.run(delete, self._client.environ)
        create = ("create", "--filename=-", "--output=jsonpath={.metadata.uid} ")
        try:
            uid = self._kubectl(*create, stdin=self._document(masked=False)).split()[-1]
            run = json.loads(self._document(masked=True))["items"][-1]
            owner = {key: run[key] for key in ("apiVersion", "kind")}
            owner |= {"name": self._job.name, "uid": uid}
            # So that the cluster deletes them with the run, even if this machine is gone by then.
            patch = json.dumps({"metadata": {"ownerReferences": [owner]}})
            for name in names[1:]:
                self._kubectl("patch", name, "--type=merge", f"--patch={patch}")
        except ClientError as error:
            hint = "" if self._job.only_holds else " --gusset-dry-run shows what was submitted."
            raise GussetError(
                f"{self._cluster.address} refused {self._job.workload.name}: {error}\nCheck the "
                f"cluster's fields and your rights there.{hint}"
            ) from None

    def poll(self) -> RunStatus:
        pause_between_polls(self._submitted)
        get = [*self._flags, "get", f"{self._kind},pods", self._selector, "--output=json"]
        try:
            listing = self._client.retry(_POLL_SECONDS, "kubectl", *get)
        except ClientError as error:
            return RunStatus(failure=f"Lost {self._cluster.address}: {error}")
        status = self._tracker.status(json.loads(listing)["items"])
        for node, pod in self._tracker.pods.items():
            if node not in self._followers and pods.has_started(pod) and not self._job.only_holds:
                self._followers[node] = Thread(target=self._follow, args=(node,), daemon=True)
                self._followers[node].start()
        if status.failure and (run := self._tracker.waiting) and run["spec"].get("suspend"):
            said = waiting.explanation(run, self._kubectl)
            return replace(status, failure=f"{status.failure}\n{said}".strip())
        return replace(status, queued=self._explained(status.queued)) if status.queued else status

    def finish(self) -> None:
        started = list(self._followers)
        running = [node for node in started if "running" in pods.state(self._tracker.pods[node])]
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(self._stop, running))
            self._finishing.set()
            deadline = time.monotonic() + 5
            for node, follower in self._followers.items():
                # The log of a rank that has ended is read to its end, however long that takes.
                follower.join(max(deadline - time.monotonic(), 0) if node in running else 600)
            problems = list(filter(None, pool.map(self._collect, started)))
        if problems:
            raise GussetError(problems[0])
        if unread := set(started) - set(running) - self._read_whole:
            raise GussetError(
                f"Could not read the log of node {min(unread)} to its end, so it cannot be judged. "
                "Check that `kubectl logs` works in this namespace."
            )

    def beside(self, command: Sequence[str]) -> tuple[list[str], Mapping[str, str]]:
        """Make a command that runs another in the first node's container, and its variables."""
        container = self._container(0, manifests.WORKLOAD)
        return self._command("exec", "--stdin", *container, "--", *command), self._client.environ

    def _explained(self, queued: str) -> str:
        """Add the cluster's own words, once a run has been in one state for a while."""
        now = time.monotonic()
        if queued != self._queued:
            self._queued, self._asked_at, self._explanation = queued, now - _EXPLAIN_SECONDS / 2, ""
        elif self._tracker.waiting and now - self._asked_at > _EXPLAIN_SECONDS:
            self._asked_at = now
            self._explanation = waiting.explanation(self._tracker.waiting, self._kubectl)
        return f"{queued} ({self._explanation})" if self._explanation else queued

    def _document(self, *, masked: bool) -> str:
        items = manifests.objects(
            self._job, self._cluster, self._image, jobset=self._jobset, masked=masked
        )
        return json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=2)

    def _command(self, *arguments: str) -> list[str]:
        return [self._client.find("kubectl"), *self._flags, *arguments]

    def _kubectl(self, *arguments: str, stdin: str = "") -> str:
        return self._client.call("kubectl", *self._flags, *arguments, stdin=stdin)

    def _stream(self, arguments: list[str], stderr: int) -> Popen[bytes]:
        command, env = self._command(*arguments), self._client.environ
        return Popen(command, env=env, stdin=DEVNULL, stdout=PIPE, stderr=stderr)

    def _container(self, node: int, name: str) -> tuple[str, str]:
        """Give kubectl's arguments for one container of a node's pod."""
        return self._tracker.pods[node]["metadata"]["name"], f"--container={name}"

    def _python_in_outputs(self, node: int, program: str) -> list[str]:
        return ["exec", *self._container(node, manifests.OUTPUTS), "--", "python3", "-c", program]

    def _follow(self, node: int) -> None:
        """Copy a node's log. API servers cut long streams, so resume at the last line's time."""
        last, failures = b"", 0
        while True:
            final = self._finishing.is_set() or "terminated" in pods.state(self._tracker.pods[node])
            since = [f"--since-time={last.decode()}"] if last else []
            container = self._container(node, manifests.WORKLOAD)
            command = ["logs", *container, "--follow", "--timestamps", *since]
            with self._stream(command, stderr=DEVNULL) as kubectl:
                stream = cast(io.BufferedReader, kubectl.stdout)
                last = self._logs.follow_stamped(node, stream, last)
            if final and not kubectl.returncode:
                self._read_whole.add(node)
                return
            if self._finishing.is_set() and (failures := failures + 1) > 3:
                return
            time.sleep(_POLL_SECONDS if final else _POLL_SECONDS / 4)

    def _stop(self, node: int) -> None:
        with suppress(ClientError):  # Then deleting the run stops it.
            self._kubectl(*self._python_in_outputs(node, _STOP))

    def _collect(self, node: int) -> str | None:
        """Copy a node's outputs to this machine. Return why that failed, if it did."""
        directory, problem = self._logs.directory, ""
        own = {output_of(directory, rank).name for rank in self._logs.ranks_of(node)}

        def safe(member: tarfile.TarInfo, path: str) -> tarfile.TarInfo | None:
            inside = Path(os.path.normpath(member.name)).parts[:1]
            wanted = inside and inside[0] in own and (member.isfile() or member.isdir())
            return tarfile.data_filter(member, path) if wanted else None

        # The second container of a short run may start after the first has ended.
        for attempt in range(3):
            time.sleep(attempt)
            with self._stream(self._python_in_outputs(node, _PACK), stderr=PIPE) as kubectl:
                whole = False
                with (
                    suppress(tarfile.TarError),
                    tarfile.open(fileobj=kubectl.stdout, mode="r|") as tar,
                ):
                    tar.extractall(directory, filter=safe)
                    whole = True
                problem = kubectl.communicate()[1].decode(errors="replace").strip()
            if whole and not kubectl.returncode:
                return None
            if "NotFound" in problem or "completed pod" in problem:
                break
        return f"Could not collect the output of node {node}: {problem}"
