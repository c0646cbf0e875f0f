"""The real launcher with an empty store, against mirrors on loopback."""

import os
import random
import signal
import subprocess
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from gusset.files import remove, sha256_of, walk
from gusset.model.platforms import AMD64
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.own_locks import LIBRARIES
from gusset.model.stacks.slices import Slicer
from gusset.model.stacks.stack import Lockable
from gusset.store import integrity
from tests.support.kills import SEED, kills_of
from tests.support.repo import copy_gusset
from tests.support.stores import OUTER, UNPACKER, outer_context, real_wheel


class Launcher:
    def __init__(self, root, serve):
        copy_gusset(root)
        self.root, self.index, self.conda = root, serve(), serve(plain=True)
        self.wheels = {}
        for name, roots in (("pants", ["pantsbuild-pants"]), ("gusset", LIBRARIES.values())):
            lock = Lock.read(Lockable("3rdparty", name), Path())
            self.wheels |= {
                pin.filename: real_wheel(pin) for pin in Slicer(lock.packages(AMD64)).of(roots)
            }
            for pin in lock.interpreter(AMD64).packages:
                content = outer_context().conda_package(pin).read_bytes()
                self.conda.files[f"/conda-forge/{pin.path}"] = content
        self.served = [*self.wheels.values(), real_wheel(UNPACKER)]
        self.index.add(*self.served)

    @property
    def store(self):
        return self.root / "home/.cache/gusset/v1"

    def start(self, command="./gusset"):
        environ = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.root / "home"),
            "PIP_INDEX_URL": self.index.url,
            "CONDA_CHANNEL_ALIAS": self.conda.origin,
            "PANTS_CONCURRENT": "true",
        }
        return subprocess.Popen(
            [command, "--version" if command == "./pants" else "--help"],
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


def kill_at_random(launcher):
    """The waits grow, so that the kills reach each stage of the set-up, and then start over."""
    chance, left, longest = random.Random(SEED), kills_of("launcher"), 1
    while left:
        process = launcher.start()
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=chance.uniform(0.3, longest := longest + 1.5))
            assert process.returncode == 0
            remove(launcher.store)
            longest = 1
            continue
        os.killpg(process.pid, signal.SIGKILL)
        assert "Traceback" not in process.communicate()[1]
        left -= 1


def test_after_kills_two_launchers_install_once_and_mend_damage_with_no_network(launcher):
    kill_at_random(launcher)
    remove(launcher.store / "runtimes")  # In case the last kill came too late.
    fetched = {path.name for path in launcher.store.glob("blobs/*")}
    launcher.index.requests.clear()

    processes = [launcher.start(), launcher.start()]
    outputs = [process.communicate()[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    assert sum("Setting up" in stderr for stderr in outputs) == 1
    missing = [each.filename for each in launcher.served if each.pin().sha256 not in fetched]
    assert sorted(launcher.index.downloads()) == sorted(missing)
    entries = list(launcher.store.glob("wheels/*"))
    assert len(entries) >= len(launcher.wheels)
    for entry in entries:  # They list the same files as those of a set-up that nobody killed.
        theirs = OUTER.root / "wheels" / entry.name
        assert not theirs.exists() or listing(entry) == listing(theirs)

    launcher.index.stop()
    launcher.conda.stop()
    (runtime,) = launcher.store.glob("runtimes/*")
    for name in ("pants/lib/*/site-packages/pants/version.py", "gusset/lib/*/*/isal/__init__.py"):
        (file,) = runtime.glob(name)
        file.chmod(0o644)
        file.write_text("raise SystemExit('damaged')")
    assert launcher.start("./pants").communicate()[0] == "2.17.1\n"
    assert launcher.start().communicate()[1] == "" and integrity.is_intact(runtime / "gusset")
    for kind in ("blobs", "wheels"):  # The workflows' set-up step saves neither.
        remove(launcher.store / kind)
    assert launcher.start("./pants").communicate() == ("2.17.1\n", "")


def listing(root):
    return {str(path.relative_to(root)): sha256_of(path) for path in walk(root)}


@pytest.mark.parametrize("name", ["isal", "six"])  # The bootstrap fetches the first.
def test_a_tampered_wheel_stops_the_launcher(launcher, name):
    tampered = next(wheel for wheel in launcher.wheels.values() if wheel.name == name)
    launcher.index.add(replace(tampered, content=b"something else"))
    process = launcher.start()
    stderr = process.communicate()[1]
    assert process.returncode == 1
    assert f"Hash mismatch: {tampered.filename}" in stderr and "Traceback" not in stderr
