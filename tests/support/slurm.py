"""A Slurm of a few nodes, on loopback."""

import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from gusset.model import codec
from gusset.model.stacks.pins import Interpreter
from gusset.store.install.interpreters import link_conda
from tests.support.stores import OUTER, outer_context
from tests.support.tools import free_port, require, unavailable, wait_for

# Root may lack a capability that Apptainer takes for granted. This runs it as for any other user.
APPTAINER = {"container": "apptainer", "container_args": ["--userns"]}


def apptainer():
    """The body of a shell script that starts it."""
    if not os.access("/dev/fuse", os.W_OK):
        pytest.skip("Apptainer needs FUSE")
    pins = codec.loads(Interpreter, Path(__file__).with_name("apptainer.json").read_text())

    def make(path):
        link_conda(
            outer_context(), "Apptainer", pins.packages, path, str(OUTER.path("programs", key))
        )

    key = f"apptainer-{pins.key}"
    return f'PATH={OUTER.ensure("programs", key, make)}/bin:$PATH exec apptainer "$@"'


class Cluster:
    def __init__(self, configuration):
        self.variables = {"SLURM_CONF": str(configuration)}

    def call(self, *command):
        environ = {**os.environ, **self.variables}
        return subprocess.run(command, env=environ, capture_output=True, text=True).stdout


@contextmanager
def cluster(nodes="ab"):
    munged, controller, node = map(require, ("munged", "slurmctld", "slurmd"))
    if os.geteuid():
        unavailable("starting Slurm needs root")
    with tempfile.TemporaryDirectory(
        prefix="slurm-", dir="/tmp", ignore_cleanup_errors=True
    ) as name:
        directory = Path(name)
        (directory / "key").write_bytes(os.urandom(64))
        settings = {
            "ClusterName": "test",
            "SlurmctldHost": f"{socket.gethostname().partition('.')[0]}(127.0.0.1)",
            "SlurmctldPort": free_port(),
            "AuthInfo": f"socket={name}/munge",
            "StateSaveLocation": name,
            "SlurmctldPidFile": f"{name}/controller.pid",
            "SlurmdSpoolDir": f"{name}/%n",
            "SlurmdPidFile": f"{name}/%n.pid",
            "ProctrackType": "proctrack/linuxproc",
            "TaskPlugin": "task/none",
            "MpiDefault": "none",
            "SlurmdParameters": "config_overrides",
            "SchedulerParameters": "batch_sched_delay=0",
            "SelectType": "select/cons_tres",
            "GresTypes": "gpu",
            "PreemptType": "preempt/partition_prio",
            "PreemptMode": "CANCEL",
            "KillWait": 2,
            "WaitTime": 1,
        }
        lines = [f"{key}={value}" for key, value in settings.items()]
        for each in nodes:
            lines.append(
                f"NodeName={each} NodeHostname=localhost NodeAddr=127.0.0.1 Port={free_port()} "
                "Gres=gpu:2"
            )
        lines.append("PartitionName=all Nodes=ALL Default=YES MaxTime=1:00:00 PreemptMode=CANCEL")
        lines.append("PartitionName=urgent Nodes=ALL PriorityTier=2")
        (directory / "slurm.conf").write_text("\n".join(lines) + "\n")
        # Any two devices will do for Slurm to hand out.
        (directory / "gres.conf").write_text("Name=gpu File=/dev/zero\nName=gpu File=/dev/full\n")
        made = Cluster(directory / "slurm.conf")
        files = (f"--{kind}-file={name}/{kind}" for kind in ("key", "pid", "seed", "log"))
        commands = [
            [munged, "--foreground", "--force", f"--socket={name}/munge", *files],
            [controller, "-D"],
            *([node, "-D", "-N", each] for each in nodes),
        ]
        started = []
        try:
            with (directory / "servers.log").open("w") as log:
                for command in commands:
                    environ = {"PATH": os.environ["PATH"], **made.variables}
                    started.append(subprocess.Popen(command, env=environ, stdout=log, stderr=log))
                    wait_for((directory / "munge").exists, "munged")
            idle = ("sinfo", "--noheader", "--partition=all", "--format=%D %t")
            wait_for(lambda: made.call(*idle) == f"{len(nodes)} idle\n", "Slurm")
            yield made
        finally:
            for process in started:
                process.kill()
                process.wait()
