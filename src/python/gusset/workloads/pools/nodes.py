"""One pod or allocation, from asking for it to giving it back, and the connection to its worker."""

import base64
import io
import socket
import subprocess
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from threading import Lock, Semaphore, Thread, Timer
from typing import IO, cast

from gusset.devices.declared import suitable_devices
from gusset.devices.placement import candidates
from gusset.errors import GussetError
from gusset.execution.secrets import Masker
from gusset.model import codec
from gusset.model.hardware import Device, Inventory, Need
from gusset.model.stacks import own_locks
from gusset.model.workloads.checks import Checks
from gusset.model.workloads.pools import Grant, NodeKind
from gusset.model.workloads.workload import Shape, SlurmCluster, Workload
from gusset.reaper import reaping
from gusset.store.context import Context
from gusset.store.progress import Progress
from gusset.urls import redact
from gusset.workloads.launchers.interface import Client, Job, unique_name
from gusset.workloads.launchers.kubernetes import Kubernetes
from gusset.workloads.launchers.slurm import Slurm
from gusset.workloads.logs import Logs
from gusset.workloads.pools.connection import line_of
from gusset.workloads.pools.pool import Node
from gusset.workloads.supervision import until_started

SCRIPTS = ("gusset.workloads.pools.worker",)

_LONGEST_SECONDS = 4 * 3600
_HEARTBEAT_SECONDS = 10
_SILENCE_SECONDS = 120
_POLLS_A_SECOND = 4  # For all the queued nodes together.
_SUBMITTING = Semaphore(4)
# A node's main program only outlasts the worker, in case this machine is not there to cancel it.
_HOLD_A_POD = (
    f"import os, sys, time\ntime.sleep({_SILENCE_SECONDS})\n"
    "while os.path.exists(sys.argv[1]): time.sleep(1)"
)
_HOLD_AN_ALLOCATION = (
    'trap \'sleep 1; chmod -fR u+rwX "$0"*; rm -rf "$0"*\' EXIT; '
    f"trap 'exit 1' TERM; sleep {_SILENCE_SECONDS} & wait; "
    'while squeue --noheader --steps --jobs="$SLURM_JOB_ID" --format=%i | grep -q "[.][0-9]"; '
    "do sleep 30 & wait; done"
)
_UNSQUASH = '\nIf the nodes deny you FUSE, give the cluster container_args=["--unsquash"].'
_WORKERS_CODE = ("errors.py", "model/**/*.py", "vendors/*.py", "execution/supervise.py")
_START_THE_WORKER = """
import base64, os, shutil, sys
if sys.version_info < (3, 9):
    sys.exit("Its python3 is older than 3.9.")
root = sys.argv[1]
os.makedirs(root, 0o700)
try:
    with open(root + "/code.zip", "wb") as code:
        code.write(base64.b64decode(sys.stdin.readline()))
    sys.path.insert(0, code.name)
    from gusset.workloads.pools import worker
    worker.main(*sys.argv[1:])
finally:
    shutil.rmtree(root, ignore_errors=True)
"""


class HeldNode(Node):
    def __init__(self, context: Context, name_of_kind: str, kind: NodeKind) -> None:
        super().__init__(name_of_kind)
        self.name = unique_name("tests")
        self._context, self._kind, self._root = context, kind, f"/tmp/{self.name}"
        self._sockets: dict[bytes, socket.socket] = {}
        self._sending, self._heard_at, self._loss = Lock(), 0.0, ""
        self._inventory: Inventory | None = None
        self._devices: list[Device] = []
        self._has_served = False

    def hold(self, queued: Callable[[], Sequence[Node]]) -> None:
        """Return once the node is given back or lost. Raise if it is no good, or never came."""
        kind, cluster, progress = self._kind, self._kind.cluster, self._context.progress
        is_slurm = isinstance(cluster, SlurmCluster)
        hold = ("sh", "-c", _HOLD_AN_ALLOCATION) if is_slurm else ("python", "-ISc", _HOLD_A_POD)
        workload = Workload(
            "the tests' node",
            Shape(kind.need.accelerator, 1, kind.size if kind.need.devices else 0),
            (*hold, self._root),
            Checks(),
            timeout=_LONGEST_SECONDS,
            cluster=cluster,
        )
        job = Job(self.name, workload, {}, only_holds=True)
        directory = Path(self._context.machine.build_root, kind.directory, self.name)
        client = Client(cluster.address, self._context.machine.user_environ)
        launcher: Kubernetes | Slurm
        if isinstance(cluster, SlurmCluster):
            launcher = Slurm(job, cluster, client, directory, kind.image or {})
        else:
            launcher = Kubernetes(job, cluster, client, str(kind.image), cluster.api == "jobset")

        def is_awaited() -> bool:
            resume = time.monotonic() + len(queued()) / _POLLS_A_SECOND - 1
            while self.is_wanted and time.monotonic() < resume:
                time.sleep(0.1)
            return self.is_wanted

        def say_if_first(line: str) -> None:
            if self in queued()[:1]:
                progress.say(line.rstrip())

        with reaping(progress.warn) as reaper:
            with _SUBMITTING:
                if not self.is_wanted:
                    return
                reaper.delete(directory)
                directory.mkdir(parents=True)
                launcher.start(Logs(directory, 1, 1, Masker(())), reaper)
            status = until_started(workload, launcher, Progress(say_if_first), is_awaited)
            said = "It ended before any test had run. It must have `python3`."
            if self.is_wanted and not (status.failure or status.exits):
                python = "python3" if kind.image else f"{kind.virtualenv}/bin/python"
                arguments = (self._root, job.vendor.kind, str(_SILENCE_SECONDS))
                said = self._work(*launcher.beside([python, "-ISc", _START_THE_WORKER, *arguments]))
                status = launcher.poll() if said else status
            if self._has_served and self._loss:
                progress.say(
                    f"Lost {self.name}, so its tests run on another node. {status.failure or said}"
                )
            elif self.is_wanted and not status.is_preempted:
                hint = _UNSQUASH if "/dev/fuse" in said else ""
                raise GussetError(status.failure or said + hint)

    def suits(self, need: Need) -> bool:
        return not need.devices or bool(candidates(need, Inventory(tuple(self._devices))))

    def relay(self, number: int, test: socket.socket, lines: Iterable[bytes]) -> None:
        """Pass a test's messages to the worker, until the test or the node has gone."""
        places = self.tests[number].granted if self._kind.need.devices else ()
        devices = tuple(self._devices[int(place)] for place in places)
        key = b"%d" % number
        try:
            test.sendall(line_of(**asdict(Grant(self._root, str(number), devices))))
            self._sockets[key] = test
            if self._loss:
                test.sendall(line_of(lost=self._loss))
                return
            for line in lines:
                if line.endswith(b"\n"):
                    self._send(b"%s %s" % (key, line))
        finally:
            self._sockets.pop(key, None)
            self._send(b"%s %s" % (key, line_of(end=True)))

    def _work(self, command: Sequence[str], environ: Mapping[str, str]) -> str:
        """Run the worker for as long as the node is wanted. If it is lost first, say why."""
        pipe, cluster = subprocess.PIPE, self._kind.cluster
        to_pull = cluster.queue_timeout if isinstance(cluster, SlurmCluster) else 0
        self._heard_at = time.monotonic() + to_pull
        with tempfile.TemporaryFile() as said:
            worker = subprocess.Popen(command, env=environ, stdin=pipe, stdout=pipe, stderr=said)
            self._to_worker = cast(IO[bytes], worker.stdin)
            Thread(target=self._listen, args=(worker.stdout,), daemon=True).start()
            Thread(target=self._beat, args=(worker,), daemon=True).start()
            try:
                while worker.poll() is None:
                    if not self.is_wanted:
                        return ""
                    if time.monotonic() - self._heard_at > _SILENCE_SECONDS:
                        said.write(b"It has stopped answering.")
                        worker.kill()
                    if self._inventory and not self.is_ready:
                        self._begin(self._inventory)
                    time.sleep(0.1)
            finally:  # So that the worker cleans up, and its container ends, before the job does.
                Timer(5, worker.kill).start()
                with suppress(OSError):
                    self._to_worker.close()
                worker.wait()
            said.seek(0)
            words = redact(said.read().decode(errors="replace").strip()[-1000:])
        self.is_ready, self._loss = False, words or f"Its worker ended with {worker.returncode}."
        for test in list(self._sockets.values()):
            with suppress(OSError):
                test.sendall(line_of(lost=self._loss))
                test.shutdown(socket.SHUT_RDWR)
        return self._loss

    def _begin(self, inventory: Inventory) -> None:
        kind = self._kind
        self._devices = suitable_devices(kind.cluster, kind.need, kind.size, inventory)
        found = f", on {len(self._devices)} x {self._devices[0].hardware}" if self._devices else ""
        self._context.progress.say(f"Tests run on {kind.cluster.address} in {self.name}{found}")
        self.is_ready = self._has_served = True

    def _send(self, line: bytes) -> None:
        with self._sending, suppress(OSError, ValueError):  # The loss of the worker shows anyway.
            self._to_worker.write(line)
            self._to_worker.flush()

    def _beat(self, worker: subprocess.Popen[bytes]) -> None:
        self._send(_workers_code())
        while worker.returncode is None:
            time.sleep(_HEARTBEAT_SECONDS)
            self._send(b"0 {}\n")

    def _listen(self, lines: Iterable[bytes]) -> None:
        for line in lines:  # A site's prolog may print others.
            number, _, message = line.partition(b" ")
            if number == b"0" and message.startswith(b"{"):
                self._heard_at = time.monotonic()
                self._inventory = self._inventory or codec.loads(Inventory, message)
            elif (test := self._sockets.get(number)) and line.endswith(b"\n"):
                with suppress(OSError):
                    test.sendall(message)


@cache
def _workers_code() -> bytes:
    """Pack the worker and the modules that it imports, as one line."""
    package, packed = own_locks.PACKAGE, io.BytesIO()
    patterns = (*_WORKERS_CODE, "workloads/pools/worker.py", "**/__init__.py")
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in {path for pattern in patterns for path in package.glob(pattern)}:
            archive.write(path, path.relative_to(package.parent))
    return base64.b64encode(packed.getvalue()) + b"\n"
