import os
import random
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from gusset.files import remove
from gusset.model import codec
from gusset.model.images.image import CODE, Base, ImageRequest, Stage, Variant
from gusset.model.references import Reference
from tests.support import images
from tests.support.registries import Registry
from tests.support.stores import PYTHON, environment, seeded_store
from tests.support.toy_images import glibc, system_python, toy_layout
from tests.support.wheels import wheel


class Bench:
    """A toy image, the servers that its parts come from, and workers that make it."""

    def __init__(self, directory, store, index, registry):
        self.directory, self.index, self.registry = directory, index, registry
        self.store, self.output = seeded_store(directory / "a store"), directory / "output"
        self.repository = "image"
        chance = random.Random(0)
        sizes = {"large": 16_100_000, "medium": 2_000_000, "small": 100}
        self.wheels = [
            wheel(
                name,
                files={f"{name}/data": chance.randbytes(size)}
                | {f"{name}/module{n}.py": f"VALUE = {n}" for n in range(5)},
                scripts={name: f"{name}:main"},
            )
            for name, size in sizes.items()
        ]
        index.add(*self.wheels)
        name = f"{registry.address}/vendor:1"
        layout = toy_layout(store, directory / "base", [*glibc(), *system_python()])
        images.push(layout.directory, name)
        pinned = replace(Reference.parse(name, "test"), digest=registry.tags("vendor")["1"])
        base = Base("toy:base", pinned, python="python3")
        variant = Variant("linux/amd64", base, (environment(*self.wheels),))
        stage = Stage("toy:image", code_digest="code")
        self.request = ImageRequest("image", "cpu", (stage,), (variant,), PYTHON, "tests")

    def empty(self):
        """This process stays a user of the borrowed interpreter, so no clean-up takes that."""
        for path in (*self.store.root.glob("*/*"), self.output):
            if not path.is_symlink() and path.parent.name != "users":
                remove(path)

    def start(self, job, kill_at=0, delay=0, output=None, wrapper=()):
        output = output or self.output
        (output / "inputs/0" / CODE).mkdir(parents=True, exist_ok=True)
        (output / "inputs/0" / CODE / "main.py").write_text("print(1)")
        arguments = (job, self.store.root, self.index.url, codec.dumps(self.request), output)
        worker = Path(__file__).with_name("worker.py")
        return subprocess.Popen(
            [*wrapper, sys.executable, worker, *arguments, str(kill_at), str(delay)],
            env={
                "PATH": os.environ["PATH"],
                "PYTHONPATH": os.environ["PYTHONPATH"],
                "PYTHONPYCACHEPREFIX": str(self.directory.parent / "bytecode"),
                "DESTINATION": f"{self.registry.address}/{self.repository}",
                "NOTES": tempfile.mkdtemp(dir=self.directory),
            },
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def finish(self, process):
        """Its result, and the number of points at which it could have been killed."""
        stdout, stderr = process.communicate()
        assert process.returncode == 0, stderr
        result, points = stdout.split()
        return result, int(points)

    def run(self, job, **options):
        return self.finish(self.start(job, **options))[0]

    def image(self, output=None):
        """Its digest, once every blob of the layout has been checked."""
        digest = self.run("package", output=output)
        images.read((output or self.output) / "image")
        return digest


@pytest.fixture
def bench(tmp_path, store, serve):
    with Registry(tmp_path / "registry") as registry:
        yield Bench(tmp_path, store, serve(), registry)
