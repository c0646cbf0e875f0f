"""A batch job with one step, in a container or in the stack's environment.

The nodes must see the checkout's `dist/`, and without a container the store, at the same paths.
"""

from __future__ import annotations

import math
import os
import re
import shlex
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from gusset.errors import GussetError
from gusset.images.containers import Container, Mount, Runtime, command_line
from gusset.images.references import Reference, api_host
from gusset.store.files import CHUNK
from gusset.testing.reaper import Reaper
from gusset.workloads.launchers.clients import Client, ClientError
from gusset.workloads.launchers.interface import IN_CONTAINERS, Job, Status
from gusset.workloads.logs import Logs, output_of
from gusset.workloads.spec import SOURCES, Cluster

WORK = ".slurm"  # Within the logs' directory, until the run ends.

_POLL_SECONDS = 1
_OUTAGE_SECONDS = 120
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
# Within an allocation the rest describe that job, and srun would take them for this one's options.
_OF_ANOTHER_JOB = re.compile(r"(SLURM|SRUN)_(?!(CONF|CONF_SERVER|CLUSTERS|JWT)$)\w+")
# From Slurm 22.05, srun does not take this from sbatch by itself.
_PASS_CORES = '[ -z "$SLURM_CPUS_PER_TASK" ] || export SRUN_CPUS_PER_TASK="$SLURM_CPUS_PER_TASK"'
# Each node notes how its agent ended, which names the culprit. Slurm's own state is the verdict.
_NOTE_EXIT = 'file=$0/node-$SLURM_NODEID.exit; "$@"; code=$?; echo $code >"$file"; exit $code'


class Slurm:
    def __init__(
        self,
        job: Job,
        cluster: Cluster,
        client: Client,
        directory: Path,
        place: Reference | Mapping[str, str],
    ) -> None:
        """`place` is the image, or the variables of the stack's virtualenv."""
        self._job, self._cluster, self._client = job, cluster, client
        self._directory, self._work, self._place = directory, directory / WORK, place
        self._id = ""
        self._elsewhere: list[str] = []  # The option for the cluster, if sbatch named one.
        self._read = dict.fromkeys(range(job.workload.shape.nodes), 0)
        self._exits: dict[int, int] = {}
        self._state, self._ended_at = "PENDING", math.inf

    def describe(self) -> str:
        return f"{shlex.join(['sbatch', *self._options()])} <<'END'\n{self._script()}END"

    def start(self, logs: Logs, reaper: Reaper) -> None:
        self._logs, client = logs, self._client
        reaper.delete(self._work)  # Slurm's own logs there are not masked.
        self._work.mkdir(mode=0o700)
        if not isinstance(self._place, Reference):
            shutil.copytree(SOURCES, self._work / SOURCES)
        try:
            client.call("scontrol", "ping")
            # By name, so that it holds even if this process dies before it has the id.
            cancel = [client.find("scancel"), f"--name={self._job.name}", f"--user={os.getuid()}"]
            reaper.run(cancel, client.environ)
            kept = {name: text for name, text in client.environ.items() if _KEPT.fullmatch(name)}
            if "SLURM_JOB_ID" in kept:
                kept = {k: v for k, v in kept.items() if not _OF_ANOTHER_JOB.fullmatch(k)}
            with_secrets = Client(client.cluster, {**kept, **self._job.secrets})
            answer = with_secrets.call("sbatch", *self._options(), stdin=self._script())
            # Sites wrap sbatch in scripts that print notices.
            if not (found := re.findall(r"(?m)^(\d+)(?:;(\S+))?$", answer)):
                raise ClientError(f"sbatch printed no job id: {answer.strip()[-200:]}")
            self._id, cluster = found[-1]
            if cluster:
                self._elsewhere = [f"--clusters={cluster}"]
                reaper.run([*cancel, *self._elsewhere], client.environ)
        except ClientError as error:
            raise GussetError(
                f"{self._cluster.address} did not take {self._job.workload.name}: {error}\nCheck "
                "that `sinfo` works here, and the cluster's `sbatch_args`."
            ) from None

    def poll(self) -> Status:
        time.sleep(_POLL_SECONDS)
        try:
            job = self._show()
        except ClientError as error:
            return Status(failure=f"Lost {self._cluster.address}: {error}")
        self._copy_logs()
        notes = sorted(self._work.glob("node-*.exit"), key=lambda path: path.stat().st_mtime_ns)
        for path in notes:
            with suppress(ValueError):  # It is being written.
                self._exits.setdefault(int(path.stem.removeprefix("node-")), int(path.read_text()))
        state, exits = job["JobState"], dict(self._exits)
        if state in _QUEUED:
            return Status(queued=f"job {self._id} is {state} ({job['Reason']})")
        if state in _ACTIVE or (state == "FAILED" and any(exits.values())):
            firsts = (self._logs.ranks_of(node)[0] for node in self._read)
            begun = all(output_of(self._directory, rank).exists() for rank in firsts)
            return Status("" if begun else "its nodes are starting, or pulling the image", exits)
        self._ended_at = min(self._ended_at, time.monotonic())
        late = state == "COMPLETED" and len(exits) < len(self._read)
        if late and time.monotonic() < self._ended_at + _FILE_SYSTEM_LAG_SECONDS:
            return Status(exits=exits)
        if (state, job["ExitCode"]) == ("COMPLETED", "0:0") and len(exits) == len(self._read):
            return Status(exits=exits, done=not any(exits.values()))
        batch = self._work / "batch.log"
        said = (
            batch.read_text(errors="replace")[-2000:]
            if batch.exists()
            else (f"It left no log. Check that the nodes see {self._directory}.")
        )
        return Status(failure=f"Slurm job {self._id} ended as {state} ({job['ExitCode']}). {said}")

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

    def _show(self) -> dict[str, str]:
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while True:
            try:
                text = self._client.call(
                    "scontrol", *self._elsewhere, "--oneliner", "show", "job", self._id
                )
                break
            except ClientError as error:
                if "Invalid job id" in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(_POLL_SECONDS)
        job = dict(reversed(re.findall(r"\b(JobState|Reason|ExitCode)=(\S+)", text)))
        self._state = job["JobState"]
        return job

    def _copy_logs(self, *, to_the_end: bool = False) -> None:
        for node in self._read:
            with suppress(FileNotFoundError), (self._work / f"node-{node}.log").open("rb") as file:
                while chunk := os.pread(file.fileno(), CHUNK, self._read[node]):
                    end = chunk.rfind(b"\n") + 1
                    if not end and not to_the_end and len(chunk) < CHUNK:
                        break
                    self._logs.write(node, chunk[: end or None])
                    self._read[node] += end or len(chunk)

    def _options(self) -> list[str]:
        workload, shape = self._job.workload, self._job.workload.shape
        options = [
            *("--parsable", "--no-requeue", f"--job-name={self._job.name}"),
            *(f"--nodes={shape.nodes}", "--ntasks-per-node=1"),
            *(f"--chdir={self._work}", "--output=batch.log"),
            "--export=ALL",
        ]
        if shape.kind == "gpu":
            options.append(f"--gpus-per-node={shape.devices}")
        if workload.host_memory_gb:
            options.append(f"--mem={workload.host_memory_gb}G")
        options.append(f"--time={math.ceil(self._job.deadline / 60) + _MINUTES_TO_START}")
        return [*options, *self._cluster.slurm[0].sbatch_args]

    def _script(self) -> str:
        job, (settings,), place = self._job, self._cluster.slurm, self._place
        srun = [
            "srun",
            "--export=ALL",
            "--kill-on-bad-exit=0",
            "--wait=0",  # Else a site's WaitTime kills the nodes that outlast the first to end.
            "--unbuffered",
            "--output=node-%t.log",
        ]
        variables, node = job.variables(), {"SLURM_NODEID": 1}
        passed = ("SLURM_NODEID", "GUSSET_COORDINATOR", *job.secrets)
        work = str(self._work)
        if not isinstance(place, Reference):
            paths = {name: place[name] for name in ("PATH", "PYTHONPATH")}
            environ = {"HOME": f"{work}/{SOURCES}", **place, **variables, **paths}
            assignments = (f"{name}={value}" for name, value in environ.items())
            command = [
                "env",
                f"--chdir={work}/{SOURCES}",
                *assignments,
                *job.agent(str(self._directory), node),
            ]
        elif settings.container == "pyxis":
            if re.search("[,:]", str(self._directory)):
                raise GussetError(
                    f"pyxis cannot mount {self._directory}, which has a comma or a colon. Rename "
                    "the target or the directory that has it."
                )
            # enroot puts # after the host, and takes a digest where a tag would be.
            srun += [
                f"--container-image={api_host(place.registry)}#{place.repository}:{place.digest}",
                f"--container-mounts={self._directory}:{IN_CONTAINERS}",
                "--no-container-mount-home",
                *settings.container_args,
            ]
            work = f"{IN_CONTAINERS}/{WORK}"
            command = [
                "env",
                *(f"{k}={v}" for k, v in variables.items()),
                *job.agent(IN_CONTAINERS, node),
            ]
        else:
            gpus = job.workload.shape.kind == "gpu"
            container = Container(
                str(place),
                tuple(job.agent(IN_CONTAINERS, node)),
                mounts=(Mount(str(self._directory), IN_CONTAINERS),),
                passed_variables=(*passed, *["CUDA_VISIBLE_DEVICES"] * gpus),
                variables=tuple({"HOME": "/tmp", "USER": "gusset", **variables}.items()),
                gpus=("all",) * gpus,
                shm_size=f"{job.workload.shm_gb}g",
                user=f"{os.getuid()}:{os.getgid()}",
                bypass_entrypoint=True,
                arguments=("--pull=missing", "--network=host", *settings.container_args),
            )
            command = command_line(Runtime("podman", is_podman=True), container)
        step = shlex.join([*srun, *settings.srun_args, "sh", "-c", _NOTE_EXIT, work, *command])
        return f'#!/bin/sh\nexport GUSSET_COORDINATOR="$(hostname)"\n{_PASS_CORES}\n{step}\n'
