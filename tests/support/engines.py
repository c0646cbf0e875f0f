"""A podman and a Docker engine of the tests' own, which share nothing with the machine's."""

import json
import os
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.registries import start_server
from tests.support.tools import require, unavailable

KINDS = ("podman", "docker")


@dataclass(frozen=True)
class Engine:
    kind: str
    variables: dict[str, str]  # They point the client, and Gusset, at this engine.

    def call(self, *arguments):
        environ = {**os.environ, **self.variables}
        result = subprocess.run(
            [self.kind, *map(str, arguments)], env=environ, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return result.stdout


@contextmanager
def engine(kind, *, in_memory=False, **options):
    """Containers have no network. The engine itself can pull from a registry on loopback."""
    require(kind)
    if os.getuid():
        unavailable("starting a container engine needs root")
    # Not under pytest's directory, whose path is too long for a socket.
    with tempfile.TemporaryDirectory(prefix="engine-", dir="/tmp") as name:
        if in_memory:  # It spares syncing and deleting the many files of a large image.
            subprocess.run(["mount", "-t", "tmpfs", "tmpfs", name], check=True)
        try:
            with {"podman": _podman, "docker": _docker}[kind](Path(name), **options) as variables:
                yield Engine(kind, {**variables, "PANTS_GUSSET_CONTAINER_RUNTIME": kind})
        finally:
            _unmount(name)


@contextmanager
def _podman(directory):
    (directory / "containers.conf").write_text(
        '[containers]\nnetns = "none"\ndefault_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]\n'
        f'[engine]\nruntime = "{require("runc")}"\ncgroup_manager = "cgroupfs"\n'
        f'events_logger = "none"\nlock_type = "file"\ntmp_dir = "{directory}/tmp"\n'
    )
    (directory / "storage.conf").write_text(
        f'[storage]\ndriver = "overlay"\ngraphroot = "{directory}/data"\n'
        f'runroot = "{directory}/run"\n'
    )
    variables = {
        "CONTAINERS_CONF": str(directory / "containers.conf"),
        "CONTAINERS_STORAGE_CONF": str(directory / "storage.conf"),
    }
    yield variables
    Engine("podman", variables).call("rm", "--all", "--force", "--time=0")


@contextmanager
def _docker(directory, containerd_store=False):
    variables = {"DOCKER_HOST": f"unix://{directory}/socket"}
    settings = {
        "hosts": [variables["DOCKER_HOST"]],
        "data-root": f"{directory}/data",
        "exec-root": f"{directory}/run",
        "pidfile": f"{directory}/pid",
        "containerd": f"{directory}/containerd",
        "bridge": "none",
        "features": {"containerd-snapshotter": containerd_store},
        **dict.fromkeys(("iptables", "ip6tables", "ip-forward", "ip-masq"), False),
    }
    (directory / "daemon.json").write_text(json.dumps(settings))
    (directory / "containerd.toml").write_text(
        f'version = 2\nroot = "{directory}/content"\nstate = "{directory}/state"\n'
        'disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n'
        f'[grpc]\naddress = "{directory}/containerd"\n'
    )
    commands = {
        "containerd": [require("containerd"), f"--config={directory}/containerd.toml"],
        "socket": [require("dockerd"), f"--config-file={directory}/daemon.json"],
    }
    started = []
    try:
        for socket, command in commands.items():
            log = directory / f"{socket}.log"
            started.append(start_server(command, log, (directory / socket).exists))
        Engine("docker", variables).call("version")
        yield variables
    finally:
        for process in reversed(started):
            process.terminate()
            process.wait()


def _unmount(directory):
    mounts = (line.split()[1] for line in Path("/proc/self/mounts").read_text().splitlines())
    for mount in sorted((each for each in mounts if each.startswith(directory)), reverse=True):
        subprocess.run(["umount", mount], check=True)
