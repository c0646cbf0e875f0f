"""Runs tests on a pool's node, with any image's own Python. `nodes.py` sends it there.

Each line of its input and output is a test's number and a message in JSON. Lines, since srun relays
nothing else unharmed.
"""

from __future__ import annotations

import base64
import fcntl
import json
import os
import shutil
import signal
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import IO, Any

from gusset.execution import supervise
from gusset.vendors.registry import KINDS

CHUNK = 48_000
# A cluster that takes a node back signals its processes one by one, which is no test's result.
SECONDS_TO_LOSE_THE_NODE = 2
# These describe the pool. With them, JAX and Lightning would take a test for one of Slurm's ranks.
POOLS_OWN = ("SLURM", "SRUN_", "PMI", "GUSSET_", "PYTHONUNBUFFERED")


class Worker:
    def __init__(self, root: str) -> None:
        self.root = root
        self.uploads: dict[str, IO[bytes]] = {}
        self.children: dict[str, int] = {}
        self.printing = tempfile.TemporaryFile(dir=root)  # noqa: SIM115

    def say(self, test: str, **message: object) -> None:
        fcntl.lockf(self.printing, fcntl.LOCK_EX)
        # A child that was stopped may have left half a line.
        print(f"\n{test} {json.dumps(message)}", flush=True)
        fcntl.lockf(self.printing, fcntl.LOCK_UN)

    def take(self, test: str, message: dict[str, Any]) -> None:
        if "data" in message:
            if test not in self.uploads:
                self.uploads[test] = tempfile.TemporaryFile(dir=self.root)  # noqa: SIM115
            self.uploads[test].write(base64.b64decode(message["data"]))
        elif "unpack" in message:
            with self.uploads.pop(test) as upload:
                upload.seek(0)
                with tarfile.open(fileobj=upload) as tar:
                    # The sender may run any command here anyway.
                    tar.extraction_filter = lambda member, _: member
                    tar.extractall(self.root)
            if message["unpack"]:
                self.say(test, done=True)
        elif "command" in message:
            self.stop(test)
            self.children[test] = self.fork(test, lambda: self.watch(test, message))
        elif "end" in message:
            self.stop(test)
            self.uploads.pop(test, None)
            shutil.rmtree(os.path.join(self.root, test), ignore_errors=True)
        else:
            self.say(test)  # It is alive.

    def fork(self, test: str, work: Callable[[], None]) -> int:
        if pid := os.fork():
            return pid
        status = 1
        try:
            work()
            status = 0
        except Exception as error:
            self.say(test, error=str(error))
        finally:
            os._exit(status)

    def watch(self, test: str, message: dict[str, Any]) -> None:
        """Answer for a test even if the process that times it is killed, and end all of it."""
        supervise.adopt_orphans(True)
        try:
            failed = os.waitpid(self.fork(test, lambda: self.run(test, message)), 0)[1]
        finally:
            supervise.kill_descendants()
        if failed:
            time.sleep(SECONDS_TO_LOSE_THE_NODE)
            self.say(test, error="The process that watched it was killed, by the test or the node.")

    def stop(self, test: str) -> None:
        if pid := self.children.pop(test, 0):
            os.kill(pid, signal.SIGTERM)
            os.waitpid(pid, 0)

    def variables(self, given: dict[str, str]) -> dict[str, str]:
        own = {name: text for name, text in os.environ.items() if not name.startswith(POOLS_OWN)}
        merged = {**own, **given}
        merged["PYTHONPATH"] = ":".join(filter(None, (e.get("PYTHONPATH") for e in (given, own))))
        return merged

    def run(self, test: str, message: dict[str, Any]) -> None:
        os.setsid()  # A test that signals its process group must not end the others.
        os.chdir(message["directory"])
        channel = os.dup(1)
        for descriptor, path in enumerate(message["streams"], 1):
            os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
        try:
            environ = self.variables(message["variables"])
            status = supervise.run(message["command"], environ, message["timeout"])
        finally:
            os.dup2(channel, 1)
        if status in (128 + signal.SIGTERM, 128 + signal.SIGKILL):
            time.sleep(SECONDS_TO_LOSE_THE_NODE)
        with tempfile.TemporaryFile(dir=self.root) as packed:
            with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as tar:
                for path in filter(os.path.exists, (*message["streams"], *message["outputs"])):
                    tar.add(path, os.path.relpath(path, self.root))
            packed.seek(0)
            while chunk := packed.read(CHUNK):
                self.say(test, data=base64.b64encode(chunk).decode())
        self.say(test, status=status)


def main(root: str, kind: str, silence_seconds: str) -> None:
    for number in (signal.SIGTERM, signal.SIGALRM):  # So that it cleans up.
        signal.signal(number, lambda *_: sys.exit(1))
    worker = Worker(root)
    try:
        worker.say("0", **asdict(KINDS[kind].probe(os.environ)))
        signal.alarm(int(silence_seconds))
        for line in sys.stdin:
            signal.alarm(int(silence_seconds))
            test, _, text = line.partition(" ")
            try:
                worker.take(test, json.loads(text))
            except (OSError, tarfile.TarError) as error:
                worker.say(test, error=str(error))
    finally:
        for test in list(worker.children):
            with suppress(OSError):
                worker.stop(test)
