"""A vendor that Gusset has never heard of is one new file."""

import json
import re

import pytest

from tests.support.repo import Repo

TOY = """
from gusset.errors import Problem
from gusset.model.hardware import Device, Inventory
from gusset.vendors.interface import Vendor


class Abacus(Vendor):
    kind = "abacus"
    device_name = "rod"
    accelerators = ("abacus1",)
    platform_variables = {"JAX_PLATFORMS": "abacus,cpu"}
    is_divisible = True
    visibility_variable = "ABACUS_RODS"
    pod_resource = "example.com/rod"
    slurm_option = "--rods-per-node"

    def probe(self, environ):
        return Inventory(tuple(Device(self.kind, f"rod{n}", "Soroban") for n in range(2)))

    def container_flags(self, devices, *, podman):
        return [f"--device=/dev/abacus/{each}" for each in devices]

    def image_variables(self, accelerator):
        return {"ABACUS_MODEL": accelerator}

    def lock_rules(self):
        return {"beads": self._beads}

    def _beads(self, lock):
        if lock.stack.accelerator in self.accelerators and "beads" not in lock.pins:
            yield Problem("it has no beads", 'Require "beads"')


VENDOR = Abacus()
"""
BUILD = """
accelerator_stack(name="rods", accelerator="abacus1", waive=[])
accelerator_tests(
    stacks=[":rods"], overrides={"test_two.py": {"devices": 2}, "test_big.py": {"devices": 3}}
)
debian_base(name="base", platforms=["linux/amd64", "linux/arm64"])
accelerator_image(name="image", stack=":rods", base=":base")
workload_test(
    name="w",
    image="registry.example.com/a@sha256:" + "0" * 64,
    accelerator="abacus1",
    command=["true"],
    devices=2,
)
kubernetes_cluster(name="k8s", accelerator="abacus", hardware="Soroban", api="job")
slurm_cluster(name="slurm", accelerator="abacus", hardware="Soroban", container="podman")
"""
SEES = """
import os
def test_it():
    assert (os.environ["JAX_PLATFORMS"], os.environ["ABACUS_RODS"]) == {expected!r}
    assert os.environ["CUDA_VISIBLE_DEVICES"] == ""
"""


@pytest.fixture
def repo(tmp_path, index):
    repo = Repo(tmp_path)
    repo.reset(index)
    repo.write({"src/python/gusset/vendors/abacus.py": TOY})
    yield repo
    repo.stop()


def test_a_toy_vendor_is_locked_leased_scheduled_and_shipped(repo, index):
    repo.copy_base_lock()
    repo.write(
        {
            "toy/BUILD": BUILD,
            "toy/test_cpu.py": SEES.format(expected=("cpu", "")),
            "toy/test_two.py": SEES.format(expected=("abacus,cpu", "rod0,rod1")),
            "toy/test_big.py": "def test_it(): pass",
        }
    )
    with pytest.raises(AssertionError, match=r'(?s)it has no beads.*waive=\["beads"\]'):
        repo.lock("rods")
    repo.write({"toy/BUILD": BUILD.replace("waive=[]", "waive=['beads']")})
    repo.lock("rods")

    tests = [f"toy/test_{name}.py@stack=rods" for name in ("cpu", "two", "big")]
    result = repo.pants("test", *tests)
    assert list(map(result.outcome, tests)) == ["ran", "ran", "not run"]
    assert "needs 3 rods, but this machine has 2 x Soroban" in result.output
    lanes = json.loads(repo.gusset("matrix", "--tag=abacus", "toy:").stdout)["include"]
    assert [(lane["runner"], len(lane["targets"])) for lane in lanes] == [
        (["self-hosted", "abacus"], 3)
    ]

    def submitted(cluster):
        return repo.pants(f"--gusset-cluster={cluster}", "--gusset-dry-run", "test", "toy:w").stdout

    pod = json.loads(submitted("k8s"))["items"][-1]["spec"]["template"]["spec"]
    assert pod["containers"][0]["resources"]["limits"] == {"example.com/rod": "2"}
    assert re.search(r"(?s)--rods-per-node=2.*--device=/dev/abacus/all", submitted("slurm"))

    repo.pants("package", "toy:image")
    blobs = (repo.root / "dist/toy/image.oci/blobs/sha256").iterdir()
    small = (path.read_bytes() for path in blobs if path.stat().st_size < 100_000)
    assert any(b'"ABACUS_MODEL=abacus1"' in content for content in small)
