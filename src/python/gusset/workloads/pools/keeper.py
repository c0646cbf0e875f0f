"""The process that holds a pool's node, and relays between the tests here and the worker there.

It starts in the pool's directory, with the listening socket as its standard input. It ends when
that directory goes with the run of Pants, or when no test has come for a while.
"""

import itertools
import json
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

from gusset.errors import GussetError
from gusset.execution import supervise
from gusset.execution.secrets import Masker
from gusset.model.platforms import SYSTEM_PATH
from gusset.model.workloads.checks import Checks
from gusset.model.workloads.pools import PoolRequest
from gusset.model.workloads.workload import SOURCES, Shape, SlurmCluster, Workload
from gusset.reaper import reaping
from gusset.store.context import Context
from gusset.urls import redact
from gusset.workloads.launchers.interface import Client, Job, unique_name
from gusset.workloads.launchers.kubernetes import Kubernetes
from gusset.workloads.launchers.slurm import Slurm
from gusset.workloads.logs import Logs
from gusset.workloads.pools.connection import FAILURE, SOCKET
from gusset.workloads.supervision import until_started

SCRIPTS = ("gusset.workloads.pools.worker_main",)

_LONGEST_SECONDS = 4 * 3600
_IDLE_SECONDS = 30
_HEARTBEAT_SECONDS = 10
_SILENCE_SECONDS = 120
# The node's main program. It gives the node back once the worker has gone, or hears nothing more.
_HOLD = f"""
import atexit, os, shutil, signal, sys, time
root, heard, seen = sys.argv[1], time.time(), False
atexit.register(shutil.rmtree, root, ignore_errors=True)
signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
while time.time() - heard < {_SILENCE_SECONDS}:
    time.sleep(0.2)
    try:
        heard, seen = os.stat(root).st_mtime, True
    except OSError:
        if seen:
            break
"""


class _Relay:
    """The tests that are connected, by number."""

    def __init__(self) -> None:
        self._listener = socket.socket(fileno=sys.stdin.fileno())
        self._tests: dict[bytes, socket.socket] = {}
        self._last_left = time.monotonic()
        self._sending = threading.Lock()
        self._worker: IO[bytes] | None = None
        self._root = ""
        self.is_ready = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def is_wanted(self) -> bool:
        is_idle = not self._tests and time.monotonic() - self._last_left > _IDLE_SECONDS
        return Path(SOCKET).exists() and not is_idle

    def open(self, worker: subprocess.Popen[bytes], root: str) -> None:
        self._worker, self._root = worker.stdin, root
        threading.Thread(target=self._from_worker, args=(worker.stdout,), daemon=True).start()

    def send(self, number: bytes, line: bytes) -> None:
        with self._sending, suppress(OSError, ValueError):  # The loss of the worker shows anyway.
            assert self._worker
            self._worker.write(b"%s %s" % (number, line))
            self._worker.flush()

    def close(self, error: str | None) -> None:
        """Take no more tests. Those that have not been greeted will start another pool."""
        self._listener.shutdown(socket.SHUT_RDWR)
        for test in list(self._tests.values()):
            with suppress(OSError):
                if error:
                    test.sendall(b"%s\n" % json.dumps({"error": error}).encode())
                test.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with suppress(OSError):  # Until it is shut down.
            for number in map(b"%d".__mod__, itertools.count(1)):
                self._tests[number] = self._listener.accept()[0]
                threading.Thread(target=self._from_test, args=(number,), daemon=True).start()

    def _from_test(self, number: bytes) -> None:
        with self._tests[number] as test, test.makefile("rb") as lines, suppress(OSError):
            while not self.is_ready.wait(1):
                test.sendall(b"{}\n")  # This fails if the test has stopped waiting.
            greeting = {"root": self._root, "number": number.decode()}
            test.sendall(b"%s\n" % json.dumps(greeting).encode())
            for line in lines:
                if line.endswith(b"\n"):
                    self.send(number, line)
        if self.is_ready.is_set():
            self.send(number, b'{"end": true}\n')
        self._last_left = time.monotonic()
        del self._tests[number]

    def _from_worker(self, lines: IO[bytes]) -> None:
        for line in lines:  # A site's prolog may print others.
            number, _, message = line.partition(b" ")
            if number == b"0":
                self.is_ready.set()
            elif (test := self._tests.get(number)) and line.endswith(b"\n"):
                with suppress(OSError):
                    test.sendall(message)


def keep(context: Context, request: PoolRequest) -> None:
    relay, cluster = _Relay(), request.cluster
    name = unique_name("tests")
    workload = Workload(
        "the tests' node",
        Shape(request.accelerator, 1, request.devices),
        ("python", "-I", "-S", "-c", _HOLD, f"/tmp/{name}"),
        Checks(),
        timeout=_LONGEST_SECONDS,
        cluster=cluster,
    )
    job = Job(name, workload, {}, has_outputs=False)
    directory = Path(context.machine.build_root, request.directory, name)
    with reaping(context.progress.warn) as reaper:
        try:
            reaper.delete(directory)
            directory.mkdir(parents=True)
            client = Client(cluster.address, context.machine.user_environ)
            launcher = _launcher(request, job, client, directory)
            launcher.start(Logs(directory, 1, 1, Masker(())), reaper)
            status = until_started(workload, launcher, context.progress, relay.is_wanted)
            if not relay.is_wanted():
                error = None
            elif status.failure or status.exits:
                error = status.failure or _ended(directory)
            else:
                context.progress.say(f"Tests run on {cluster.address} in {name}")
                error = _serve(relay, launcher, job)
        except (GussetError, OSError) as problem:
            error = str(problem)
        if error and not relay.is_ready.is_set():
            with suppress(FileNotFoundError):
                Path(FAILURE).write_text(error)
        relay.close(error)


def _launcher(
    request: PoolRequest, job: Job, client: Client, directory: Path
) -> Kubernetes | Slurm:
    cluster = request.cluster
    if not isinstance(cluster, SlurmCluster):
        return Kubernetes(job, cluster, client, str(request.image), cluster.api == "jobset")
    Path(SOURCES).mkdir(exist_ok=True)
    variables = {"PATH": f"{request.virtualenv}/bin:{SYSTEM_PATH}", "PYTHONPATH": ""}
    return Slurm(job, cluster, client, directory, request.image or variables)


def _ended(directory: Path) -> str:
    said = Logs(directory, 1, 1, Masker(())).tail(0)
    return f"The node ended before any test had run. It must have `python3`.\n{said}".strip()


def _serve(relay: _Relay, launcher: Kubernetes | Slurm, job: Job) -> str | None:
    """Run the worker until it is no longer wanted. If it is lost before that, say why."""
    root = job.workload.command[-1]
    program = Path(__file__).with_name("worker_main.py").read_text()
    arguments = (Path(supervise.__file__).read_text(), root, job.vendor.visibility_variable or "")
    command, environ = launcher.beside(["python3", "-I", "-S", "-c", program, *arguments])
    pipe = subprocess.PIPE
    with tempfile.TemporaryFile() as said:
        worker = subprocess.Popen(command, env=environ, stdin=pipe, stdout=pipe, stderr=said)
        relay.open(worker, root)
        began = beat = time.monotonic()
        while worker.poll() is None and relay.is_wanted():
            time.sleep(0.05)
            if not relay.is_ready.is_set() and time.monotonic() - began > _SILENCE_SECONDS:
                worker.kill()
            if time.monotonic() - beat > _HEARTBEAT_SECONDS:
                beat = time.monotonic()
                relay.send(b"0", b"{}\n")
        if worker.returncode is None:
            relay.close(None)
            with suppress(OSError, subprocess.TimeoutExpired):
                cast(IO[bytes], worker.stdin).close()
                worker.wait(5)
                time.sleep(1)  # So that a container ends by itself before its job is cancelled.
            worker.kill()
            return None
        said.seek(0)
        words = redact(said.read().decode(errors="replace").strip()[-1000:])
    cause = launcher.poll().failure or words or f"exit code {worker.returncode}"
    return f"Lost the connection to {job.name}: {cause}"
