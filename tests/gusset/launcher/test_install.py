"""The real launcher with an empty store, against mirrors on loopback."""

import os
import signal
import subprocess
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from gusset.launcher.runtime import DEPENDENCIES
from gusset.platforms import AMD64
from gusset.stacks.lockfile import Lock
from gusset.stacks.slices import Slicer
from gusset.stacks.spec import Lockable
from tests.support.repo import copy_gusset
from tests.support.stores import OUTER, real_wheel


class Launcher:
    def __init__(self, root, serve):
        copy_gusset(root)
        self.root, self.index, self.conda = root, serve(), serve(plain=True)
        self.wheels = {}
        for name, roots in (("pants", ["pantsbuild-pants"]), ("gusset", DEPENDENCIES.values())):
            lock = Lock.read(Lockable("3rdparty", name), Path())
            self.wheels |= {
                pin.filename: real_wheel(pin) for pin in Slicer(lock.packages(AMD64)).of(roots)
            }
            for pin in lock.interpreter(AMD64).packages:
                self.conda.files[f"/conda-forge/{pin.path}"] = OUTER.blob(pin.sha256).read_bytes()
        self.index.add(*self.wheels.values())

    def start(self):
        environ = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.root / "home"),
            "PIP_INDEX_URL": self.index.url,
            "CONDA_CHANNEL_ALIAS": self.conda.origin,
            "PANTS_CONCURRENT": "true",
        }
        return subprocess.Popen(
            ["./pants", "--version"],
            cwd=self.root,
            env=environ,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )


@pytest.fixture
def launcher(tmp_path, serve):
    return Launcher(tmp_path, serve)


def test_after_a_kill_two_launchers_install_once_and_then_need_no_network(launcher):
    reached = threading.Event()
    launcher.conda.before_reply = lambda path: "/python-" in path and reached.set()
    killed = launcher.start()
    assert reached.wait(120)
    os.killpg(killed.pid, signal.SIGKILL)
    assert "Setting up Pants and Gusset" in killed.communicate()[1]

    outputs = [process.communicate() for process in [launcher.start(), launcher.start()]]
    assert [stdout for stdout, _ in outputs] == ["2.17.1\n"] * 2, outputs
    assert sum("Setting up" in stderr for _, stderr in outputs) == 1
    assert sorted(launcher.index.downloads()) == sorted(launcher.wheels)

    launcher.index.stop()
    launcher.conda.stop()
    assert launcher.start().communicate() == ("2.17.1\n", "")


def test_a_tampered_wheel_stops_the_launcher(launcher):
    six = next(wheel for wheel in launcher.wheels.values() if wheel.name == "six")
    launcher.index.add(replace(six, content=b"something else"))
    process = launcher.start()
    stderr = process.communicate()[1]
    assert process.returncode == 1
    assert f"Hash mismatch: {six.filename}" in stderr and "Traceback" not in stderr
