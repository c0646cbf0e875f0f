"""Running a workload as a Slurm batch job, in a container or in the stack's environment.

The nodes must see the checkout's `dist/` at the same path, and the store too unless they pull an
image.
"""

import math
import os
import re
import shlex
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gusset.errors import GussetError
from gusset.files import CHUNK
from gusset.model.references import Reference
from gusset.model.workloads.workload import SOURCES, ApptainerImage, SlurmCluster
from gusset.reaper import Reaper
from gusset.workloads.launchers.interface import (
    IN_CONTAINERS,
    Client,
    ClientError,
    Job,
    RunStatus,
    assignments,
    pause_between_polls,
)
from gusset.workloads.launchers.slurm_containers import in_container
from gusset.workloads.logs import Logs, output_of

WORK = ".slurm"  # Within the logs' directory, until the run ends.

_POLL_SECONDS = 1
_FILE_SYSTEM_LAG_SECONDS = 90  # NFS may show a directory as it was a minute ago.
_MINUTES_TO_START = 15
_QUEUED = (
    *("PENDING", "CONFIGURING", "SUSPENDED"),
    *("REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD"),
)
_ACTIVE = (*_QUEUED, "RUNNING", "COMPLETING", "STAGE_OUT", "RESIZING", "SIGNALING", "STOPPED")
# The user's variables that the job gets, beside its secrets: those for Slurm and for containers.
_KEPT = re.compile(
    r"PATH|HOME|USER|LOGNAME|REGISTRY_AUTH_FILE|(SLURM|SBATCH|SRUN|ENROOT|CONTAINERS)_\w+"
)
_PROXY = re.compile(r"(?i)(https?|all|no)_proxy")  # For pulling the image.
# Within an allocation the rest describe that job, and srun would take them for this one's options.
_OF_ANOTHER_JOB = re.compile(r"(SLURM|SRUN)_(?!(CONF|CONF_SERVER|CLUSTERS|JWT)$)\w+")
# Without --wait=0, a site's WaitTime kills the nodes that outlast the first to end.
_SRUN_OPTIONS = ("--export=ALL", "--kill-on-bad-exit=0", "--wait=0", "--unbuffered")
# From Slurm 22.05, srun does not take this from sbatch by itself.
_PASS_CORES = '[ -z "$SLURM_CPUS_PER_TASK" ] || export SRUN_CPUS_PER_TASK="$SLURM_CPUS_PER_TASK"'
# Each node notes how its agent ended, which names the culprit. Slurm's own state is the verdict.
_NOTE_EXIT = 'file=$0/node-$SLURM_NODEID.exit; "$@"; code=$?; echo $code >"$file"; exit $code'


class Slurm:
    def __init__(
        self,
        job: Job,
        cluster: SlurmCluster,
        client: Client,
        directory: Path,
        runs_in: Reference | ApptainerImage | Mapping[str, str],
    ) -> None:
        """`runs_in` is the image, or the variables of the stack's virtualenv."""
        self._job, self._cluster, self._client = job, cluster, client
        self._directory, self._work, self._runs_in = directory, directory / WORK, runs_in
        self._id = ""
        self._cluster_option: list[str] = []  # Arguments that name the cluster, if sbatch did.
        self._log_offsets = dict.fromkeys(range(job.workload.shape.nodes), 0)
        self._exits: dict[int, int] = {}
        self._state, self._ended_at = "PENDING", math.inf

    def describe(self) -> str:
        return f"{shlex.join(['sbatch', *self._options()])} <<'END'\n{self._script()}END"

    def start(self, logs: Logs, reaper: Reaper) -> None:
        self._logs, self._submitted, client = logs, time.monotonic(), self._client
        reaper.delete(self._work)  # Slurm's own logs there are not masked.
        self._work.mkdir(mode=0o700)
        if isinstance(self._runs_in, Mapping) and not self._job.only_holds:
            shutil.copytree(SOURCES, self._work / SOURCES, symlinks=True)
        try:
            client.call("scontrol", "ping")
            # By name, so that it holds even if this process dies before it has the id.
            cancel = [client.find("scancel"), f"--name={self._job.name}", f"--user={os.getuid()}"]
            reaper.run(cancel, client.environ)
            with_secrets = Client(client.cluster, {**self._variables(), **self._job.secrets})
            answer = with_secrets.call("sbatch", *self._options(), stdin=self._script())
            # Sites wrap sbatch in scripts that print notices.
            if not (found := re.findall(r"(?m)^(\d+)(?:;(\S+))?$", answer)):
                raise ClientError(f"sbatch printed no job id: {answer.strip()[-200:]}")
            self._id, cluster = found[-1]
            if cluster:
                self._cluster_option = [f"--clusters={cluster}"]
                reaper.run([*cancel, *self._cluster_option], client.environ)
        except ClientError as error:
            raise GussetError(
                f"{self._cluster.address} did not take {self._job.workload.name}: {error}\nCheck "
                "that `sinfo` works here, and the cluster's `sbatch_args`."
            ) from None

    def poll(self) -> RunStatus:
        pause_between_polls(self._submitted)
        try:
            job = self._show()
        except ClientError as error:
            return RunStatus(failure=f"Lost {self._cluster.address}: {error}")
        self._copy_logs()
        notes = sorted(self._work.glob("node-*.exit"), key=lambda path: path.stat().st_mtime_ns)
        for path in notes:
            with suppress(ValueError):  # It is being written.
                self._exits.setdefault(int(path.stem.removeprefix("node-")), int(path.read_text()))
        state, exits = job["JobState"], dict(self._exits)
        if job["Reason"] == "PartitionTimeLimit":
            self._take_the_partitions_limit(job["Partition"])
        if self._job.only_holds and job.get("PreemptTime", "None") != "None":
            return RunStatus(failure=f"Slurm preempted job {self._id}.", is_preempted=True)
        if state in _QUEUED:
            return RunStatus(queued=f"job {self._id} is {state} ({job['Reason']})")
        if state in _ACTIVE or (state == "FAILED" and any(exits.values())):
            firsts = (self._logs.ranks_of(node)[0] for node in self._log_offsets)
            begun = all(output_of(self._directory, rank).exists() for rank in firsts)
            begun |= self._job.only_holds
            return RunStatus(
                None if begun else "its nodes are starting, or pulling the image", exits
            )
        self._ended_at = min(self._ended_at, time.monotonic())
        nodes, logs = self._job.workload.shape.nodes, len(list(self._work.glob("node-*.log")))
        late = state == "COMPLETED" and min(len(exits), logs) < nodes
        if late and time.monotonic() < self._ended_at + _FILE_SYSTEM_LAG_SECONDS:
            return RunStatus(exits=exits)
        if (state, job["ExitCode"]) == ("COMPLETED", "0:0") and len(exits) == nodes:
            return RunStatus(exits=exits, done=not any(exits.values()))
        batch = self._work / "batch.log"
        said = f"It left no log. Check that the nodes see {self._directory}."
        if batch.exists():
            said = batch.read_text(errors="replace")[-2000:]
        return RunStatus(
            failure=f"Slurm job {self._id} ended as {state} ({job['ExitCode']}). {said}",
            is_preempted=state in ("PREEMPTED", "NODE_FAIL", "BOOT_FAIL"),
        )

    def finish(self) -> None:
        stop = self._directory / "stop"
        stop.touch()
        deadline = time.monotonic() + 5
        with suppress(ClientError):
            while self._state in ("RUNNING", "COMPLETING") and time.monotonic() < deadline:
                time.sleep(0.3)
                self._show()
        stop.unlink()
        self._copy_logs(to_the_end=True)
        for node in sorted(self._exits):
            if not (self._work / f"node-{node}.log").exists():
                raise GussetError(
                    f"Slurm left no log of node {node}, so it cannot be judged. Remove any "
                    f"--output from the `srun_args` of {self._cluster.address}."
                )

    def beside(self, command: Sequence[str]) -> tuple[list[str], Mapping[str, str]]:
        """Make a command that runs another as a step on the first node, and its variables."""
        step = [self._client.find("srun"), *self._cluster_option, f"--jobid={self._id}"]
        step += ["--overlap", "--nodes=1", "--ntasks=1", "--chdir=/tmp", "--export=ALL"]
        if option := self._job.vendor.slurm_option:
            step.append(f"{option}={self._job.workload.shape.devices}")
        if not isinstance(self._runs_in, Mapping):
            options, command = self._in_container(self._runs_in, command, {})
            step += options
        return [*step, *command], self._variables()

    def _in_container(
        self, image: Reference | ApptainerImage, command: Sequence[str], variables: dict[str, str]
    ) -> tuple[list[str], list[str]]:
        shared = None if self._job.only_holds else self._directory
        proxies = filter(_PROXY.fullmatch, sorted(self._variables()))
        hidden = [name for name in proxies if name not in self._job.secrets]
        return in_container(self._job, self._cluster, image, command, variables, shared, hidden)

    def _variables(self) -> dict[str, str]:
        """Choose those of the user's variables that the job gets."""
        environ = self._client.environ
        kept = {name: text for name, text in environ.items() if _KEPT.fullmatch(name)}
        if self._cluster.needs_registry:
            kept |= {k: v for k, v in environ.items() if _PROXY.fullmatch(k)}
        if "SLURM_JOB_ID" in kept:
            kept = {k: v for k, v in kept.items() if not _OF_ANOTHER_JOB.fullmatch(k)}
        return kept

    def _show(self) -> dict[str, str]:
        show = [*self._cluster_option, "--oneliner", "show", "job", self._id]
        text = self._client.retry(_POLL_SECONDS, "scontrol", *show, unless="Invalid job id")
        job = dict(
            reversed(re.findall(r"\b(JobState|Reason|ExitCode|Partition|PreemptTime)=(\S+)", text))
        )
        self._state = job["JobState"]
        return job

    def _take_the_partitions_limit(self, partition: str) -> None:
        """A job that asks for more time than that would wait for ever."""
        call, cluster = self._client.call, self._cluster_option
        with suppress(ClientError):  # Then the reason that it waits is shown.
            shown = call("scontrol", *cluster, "show", "partition", partition.partition(",")[0])
            for limit in re.findall(r"\bMaxTime=(\S+)", shown):
                call("scontrol", *cluster, "update", f"JobId={self._id}", f"TimeLimit={limit}")

    def _copy_logs(self, *, to_the_end: bool = False) -> None:
        for node in self._log_offsets:
            with suppress(FileNotFoundError), (self._work / f"node-{node}.log").open("rb") as file:
                while chunk := os.pread(file.fileno(), CHUNK, self._log_offsets[node]):
                    end = chunk.rfind(b"\n") + 1
                    if not end and not to_the_end and len(chunk) < CHUNK:
                        break
                    self._logs.write(node, chunk[: end or None])
                    self._log_offsets[node] += end or len(chunk)

    def _options(self) -> list[str]:
        workload, shape = self._job.workload, self._job.workload.shape
        options = [
            *("--parsable", "--no-requeue", f"--job-name={self._job.name}"),
            *(f"--nodes={shape.nodes}", "--ntasks-per-node=1"),
            *(f"--chdir={self._work}", "--output=batch.log"),
            "--export=ALL",
        ]
        if option := self._job.vendor.slurm_option:
            options.append(f"{option}={shape.devices}")
        if workload.host_memory_gb:
            options.append(f"--mem={workload.host_memory_gb}G")
        to_start = 0 if self._job.only_holds else _MINUTES_TO_START
        options.append(f"--time={math.ceil(self._job.deadline / 60) + to_start}")
        return [*options, *self._cluster.sbatch_args]

    def _script(self) -> str:
        job, runs_in = self._job, self._runs_in
        if job.only_holds:
            return f"#!/bin/sh\n{shlex.join(['exec', *job.workload.command])}\n"
        srun = ["srun", *_SRUN_OPTIONS, "--output=node-%t.log"]
        variables, node, work = job.variables(), {"SLURM_NODEID": 1}, str(self._work)
        if isinstance(runs_in, Mapping):
            paths = {name: runs_in[name] for name in ("PATH", "PYTHONPATH")}
            environ = {"HOME": f"{work}/{SOURCES}", **runs_in, **variables, **paths}
            agent = job.agent(str(self._directory), node)
            command = ["env", f"--chdir={work}/{SOURCES}", *assignments(environ), *agent]
        else:
            agent = job.agent(IN_CONTAINERS, node)
            options, command = self._in_container(runs_in, agent, variables)
            srun += options
            if options:  # Then the shell that notes the exit is in the container too.
                work = f"{IN_CONTAINERS}/{WORK}"
        step = shlex.join([*srun, *self._cluster.srun_args, "sh", "-c", _NOTE_EXIT, work, *command])
        return f'#!/bin/sh\nexport GUSSET_COORDINATOR="$(hostname)"\n{_PASS_CORES}\n{step}\n'
