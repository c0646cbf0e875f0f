"""A ROCm stack from its lock to a cluster, with files in place of the kernel's."""

import json

import pytest

from tests.support.gpus import amd_machine, install_rocm
from tests.support.repo import Repo
from tests.support.tools import require_namespaces
from tests.support.wheels import wheel

BUILD = """
accelerator_stack(name="rocm", accelerator="rocm7", requirements=["torch"])
accelerator_tests(stacks=[":rocm"], devices=2)
workload_test(
    name="w",
    image="registry.example.com/a@sha256:" + "0" * 64,
    accelerator="rocm7",
    command=["true"],
    devices=2,
)
kubernetes_cluster(name="k8s", accelerator="amdgpu", hardware="MI300X", api="job")
slurm_cluster(name="slurm", accelerator="amdgpu", hardware="MI300X", container="podman")
"""
LOADS_HIP = """
import ctypes, torch
def test_it():
    count = ctypes.c_int()
    ctypes.CDLL("/opt/rocm/lib/libamdhip64.so.7").hipGetDeviceCount(ctypes.byref(count))
    assert count.value == 2
    torch.cuda.is_initialized = lambda: True
"""


@pytest.fixture
def repo(tmp_path, index):
    require_namespaces()
    repo = Repo(tmp_path)
    repo.reset(index)
    (repo.bin / "nvidia-smi").unlink()
    amd = repo.root / "src/python/gusset/vendors/amd.py"
    amd.write_text(amd.read_text().replace('Path("/")', f'Path("{tmp_path}/machine")'))
    yield repo
    repo.stop()


def test_a_rocm_stack_is_locked_sandboxed_checked_and_scheduled(repo, index, tmp_path):
    amd_machine(tmp_path / "machine", "MI300X", "MI300X")
    install_rocm(tmp_path / "machine/opt/rocm")
    cuda = "class cuda:\n    is_available = is_initialized = staticmethod(lambda: False)"
    index.add(wheel("torch", "2.9.0+rocm7.2", files={"torch.py": cuda}))
    files = {"test_hip.py": LOADS_HIP, "test_torch.py": "import torch\ndef test_it(): pass"}
    repo.write({"toy/BUILD": BUILD, **{f"toy/{name}": text for name, text in files.items()}})
    repo.lock("rocm")

    tests = hip, _ = [f"toy/{name}@stack=rocm" for name in files]
    result = repo.pants("--gusset-sandbox=strict", "test", *tests, fails=True)
    assert list(map(result.outcome, tests)) == ["ran", "failed"], result.output
    assert "torch cannot use ROCm and fell back" in result.output
    install_rocm(tmp_path / "machine/opt/rocm", "7.2.1")
    assert repo.pants("--gusset-sandbox=strict", "test", hip).outcome(hip) == "ran"
    findings = repo.gusset("doctor").stdout
    assert "MI300X gfx942 with 304 CUs (206 GB)" in findings and "with ROCm 7.2.1" in findings

    (lane,) = json.loads(repo.gusset("matrix", "--tag=amdgpu", "toy:").stdout)["include"]
    assert (lane["runner"], len(lane["targets"])) == (["self-hosted", "amdgpu"], 3)

    def submitted(cluster):
        return repo.pants(f"--gusset-cluster={cluster}", "--gusset-dry-run", "test", "toy:w").stdout

    pod = json.loads(submitted("k8s"))["items"][-1]["spec"]["template"]["spec"]
    assert pod["containers"][0]["resources"]["limits"] == {"amd.com/gpu": "2"}
    script = submitted("slurm")
    for flag in ("--gpus-per-node=2", "--device=/dev/kfd", "--env=ROCR_VISIBLE_DEVICES "):
        assert flag in script
    assert "--env=HIP_VISIBLE_DEVICES=0,1 " in script
