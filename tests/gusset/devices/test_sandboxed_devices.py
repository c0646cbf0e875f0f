"""What drivers need of a sandbox, under real bubblewrap."""

import os
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from gusset.images.containers import Container, Runtime, command_line
from gusset.model.hardware import Need
from gusset.sandboxes.bubblewrap import Bubblewrap, Devices, is_privileged
from gusset.vendors.nvidia import VENDOR
from gusset.vendors.registry import variables
from tests.support.tools import require_namespaces

IPC_LOCK = 1 << 14
# It lets a sandboxed command run out of time, and prints what that printed.
SUPERVISOR = """
import sys
from pathlib import Path
from gusset.sandboxes.bubblewrap import Bubblewrap, Devices
from gusset.testing.sandboxed import Sandboxed
sandbox = Bubblewrap(Path(sys.argv[1]), Path("/"))
assert not sandbox.obstacle(), sandbox.obstacle()
location, scratch = Sandboxed(sandbox, Devices(), None), Path(sys.argv[2])
invocation = sandbox.invocation(["/bin/bash", "-c", sys.argv[3]], {}, cwd="/", private=scratch)
location.execute(invocation, scratch, 2, lambda: False)
"""


@pytest.fixture
def run(tmp_path):
    def run(script, devices=None):
        sandbox = Bubblewrap(Path(require_namespaces()), Path("/"))
        command, environ = sandbox.invocation(
            ["/bin/sh", "-c", script],
            {"PATH": os.defpath},
            cwd="/",
            private=tmp_path,
            devices=devices or Devices(),
        )
        return subprocess.check_output(command, env=environ, text=True).split()

    return run


def test_root_may_lock_memory_as_it_may_outside_and_do_no_more(run):
    if not is_privileged():
        pytest.skip("only root has capabilities to keep")
    outside = subprocess.check_output(["grep", "CapEff", "/proc/self/status"]).split()
    inside = int(run("grep CapEff /proc/self/status")[1], 16)
    assert inside & IPC_LOCK == int(outside[1], 16) & IPC_LOCK and not inside & 1 << 21


def test_a_covered_proc_allows_a_sandbox_that_hides_files_and_ends_whole(tmp_path):
    bubblewrap, marker = require_namespaces(), f"86400.{uuid.uuid4().int % 10**9}"
    container = [bubblewrap, "--dev-bind", "/", "/", "--tmpfs", "/proc/sys/vm"]
    if is_privileged():
        container += ["--cap-drop", "CAP_SYS_ADMIN"]
    script = f"""
        trap 'echo told' RTMIN+7
        grep -c ^Pid: /proc/$$/status
        ls /proc/*/root{tmp_path} 2>/dev/null
        (setsid sleep {marker} >/dev/null 2>&1 &)
        sleep 9 & wait
    """
    environ = {"PYTHONPATH": ":".join(sys.path)}
    command = [*container, sys.executable, "-c", SUPERVISOR, bubblewrap, tmp_path, script]
    assert subprocess.check_output(command, env=environ, text=True).split() == ["1", "told"]
    left = subprocess.run("cat /proc/[0-9]*/cmdline", shell=True, capture_output=True).stdout
    assert marker.encode() not in left


@pytest.mark.parametrize("is_running", [False, True])
def test_memory_is_shared_with_the_machine_only_for_mps(run, tmp_path, is_running):
    pipes, environ = tmp_path / "pipes", {"CUDA_MPS_PIPE_DIRECTORY": f"{tmp_path}/pipes"}
    pipes.mkdir()
    (pipes / ("control" if is_running else "log")).touch()
    script = 'readlink /proc/self/ns/ipc; stat -c %d /dev/shm; ls "$CUDA_MPS_PIPE_DIRECTORY"/'
    namespace, memory, *files = run(script, Devices.of(VENDOR, environ))
    assert (namespace == os.readlink("/proc/self/ns/ipc")) == is_running
    assert (int(memory) == os.stat("/dev/shm").st_dev) == ("control" in files) == is_running

    given = VENDOR.inherited_variables(environ) | variables(Need("cuda13", 1), ["0"])
    container = Container("image", variables=tuple(given.items()), vendor=VENDOR, devices=("0",))
    flags = " ".join(command_line(Runtime("podman", True), container))
    assert ("--ipc=host" in flags) == (f"source={pipes}" in flags) == is_running
    assert ("--shm-size" in flags) != is_running  # podman refuses both.
