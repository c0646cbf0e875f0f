"""AMD's GPUs, with files in place of the kernel's and a stand-in for HIP."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from gusset.adoption.accelerators import accelerator_of_extra, choose_accelerator, is_for_hardware
from gusset.adoption.starter import stacks_for_tests
from gusset.cli import first_contact
from gusset.devices.placement import on_this_machine
from gusset.errors import GussetError
from gusset.images.containers import Container, Runtime, command_line
from gusset.inference.hints import sandbox_hints
from gusset.model.execution.findings import Lookups
from gusset.model.hardware import Inventory, Need
from gusset.model.stacks.lock_rules import ResolvedLock
from gusset.model.stacks.pins import REQUIRED, Package
from gusset.model.stacks.slices import Slicer
from gusset.stacks import checks
from gusset.vendors import amd
from gusset.vendors.amd import VENDOR
from gusset.vendors.registry import variables
from tests.support.gpus import amd_machine, install_rocm
from tests.support.locking import stack
from tests.support.tools import require_namespaces

ROCR, HIP, CUDA = (f"{name}_VISIBLE_DEVICES" for name in ("ROCR", "HIP", "CUDA"))
JAX = "jax=0.12.0 jaxlib=0.12.0"


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(amd, "_ROOT", tmp_path)
    return tmp_path


def ids(**environ):
    return [device.id for device in VENDOR.probe(environ).devices]


def test_a_machine_without_them_has_nothing_to_explain(root):
    assert VENDOR.probe({}) == Inventory()


def test_models_memory_and_the_machines_rocm(root):
    uuids = amd_machine(root, "MI300X", "MI210", *["MI300X"] * 9)
    inventory = VENDOR.probe({})
    assert ids() == uuids
    assert [str(device.hardware) for device in inventory.devices[:2]] == [
        "AMD Instinct MI300X gfx942 with 304 CUs, driver 6.16.6",
        "AMD 740f gfx90a with 104 CUs, driver 6.16.6",
    ]
    assert not on_this_machine(Need("rocm7", 10, 192), inventory, "").shortfall
    assert "needs 1 AMD GPU with" in on_this_machine(Need("rocm7", 1, 256), inventory, "").shortfall
    assert "needs 1 GPU, but" in on_this_machine(Need("cuda13", 1), inventory, "").shortfall

    install_rocm(root / "opt/rocm-7.2.0")
    (root / "opt/rocm").symlink_to("rocm-7.2.0")
    install_rocm(root / "modules/rocm", "6.4.1")
    for path, version in (("", "7.2.0"), (f"/usr/lib:{root}/modules/rocm/lib", "6.4.1")):
        device = VENDOR.probe({"LD_LIBRARY_PATH": path}).devices[0]
        assert device.driver == f"6.16.6 with ROCm {version}"


def test_gpus_without_a_uuid_of_their_own_go_by_number_among_those_that_open(root):
    uuids = amd_machine(root, *["MI300X"] * 5, unique_ids=[9, 0, 7, 7, 8])
    (root / "dev/dri/renderD128").unlink()
    assert ids() == ["0", "1", "2", uuids[4]]


def test_a_cpus_graphics_count_only_if_there_is_no_card(root):
    uuids = amd_machine(root, "Raphael", "MI210")
    assert ids() == uuids[1:] and ids(**{HIP: "0"}) == uuids[:1]


def test_a_container_without_kfd_is_told_so(root):
    amd_machine(root, "MI210")
    (root / "dev/kfd").unlink()
    shortfall = on_this_machine(Need("rocm7", 1), VENDOR.probe({}), "").shortfall
    assert "dev/kfd cannot be opened: No such file" in shortfall


@pytest.mark.parametrize(
    ("environ", "expected"),
    [
        ({ROCR: "2, gpu-000000000000000A"}, [2, 0]),
        ({ROCR: "3,7,1"}, [3]),
        ({ROCR: "GPU-0000"}, []),
        ({ROCR: "2,3", HIP: "1"}, [3]),
        ({ROCR: "2,3", CUDA: "2,3"}, [2, 3]),
        ({HIP: "1", CUDA: "2"}, [1]),
        ({CUDA: "2"}, [2]),
        ({CUDA: ""}, []),
        ({ROCR: "", HIP: "0"}, []),
    ],
)
def test_the_users_choice_of_gpus_holds(root, environ, expected):
    uuids = amd_machine(root, *["MI210"] * 4, unique_ids=[10, 11, 12, 13])
    assert ids(**environ) == [uuids[number] for number in expected]
    assert "VISIBLE_DEVICES hides" in VENDOR.probe(environ).absences[0].reason


def test_a_test_sees_its_lease_and_other_tests_see_none(root):
    uuids = amd_machine(root, *["MI210"] * 4)
    given = variables(Need("rocm7", 2), uuids[2:])
    assert ids(**given) == uuids[2:] and given[HIP] == given[CUDA] == "0,1"
    assert given["JAX_PLATFORMS"] == "rocm,cpu"
    assert variables(Need("rocm7", 0.5), uuids[:1])["XLA_PYTHON_CLIENT_MEM_FRACTION"] == "0.45"
    for other in (variables(Need("rocm7", 0)), variables(Need("cuda13", 1), ["0"])):
        assert other[ROCR] == other[HIP] == "" and not ids(**other)


def test_a_containers_user_may_open_the_nodes(root):
    (uuid,) = amd_machine(root, "MI210")

    def flags(devices, podman):
        container = Container("image", vendor=VENDOR, devices=devices)
        return set(command_line(Runtime("engine", podman), container))

    nodes = {"--device=/dev/kfd", "--device=/dev/dri", "--env=NVIDIA_VISIBLE_DEVICES=void"}
    group = f"--group-add={(root / 'dev/kfd').stat().st_gid}"
    assert flags((uuid,), False) >= {*nodes, f"--env={ROCR}={uuid}", f"--env={HIP}=0", group}
    on_slurm = flags(("all",), True)
    assert on_slurm >= {*nodes, "--group-add=keep-groups"} and ROCR not in str(on_slurm)


def test_first_contact_confirms_leases_and_finds_rocm_in_a_sandbox(tmp_path):
    amd_machine(tmp_path, "MI300X", "MI300X")
    install_rocm(tmp_path / "rocm")
    command = [require_namespaces(), "--dev-bind", "/", "/", "--dev", "/dev"]
    for name in ("sys/class", "dev/kfd", "dev/dri"):
        command += ["--bind", tmp_path / name, f"/{name}"]
    command += [sys.executable, "-ISB", first_contact.__file__]
    environ = {"PATH": os.defpath, "LD_LIBRARY_PATH": tmp_path / "rocm/lib"}
    done = subprocess.run(command, env=environ, capture_output=True, text=True)
    assert not (done.returncode or done.stderr), done.stdout
    assert done.stdout.count("\nok ") == 5 and "sandbox, with 2 files" in done.stdout


def test_a_library_of_rocms_is_not_sought_in_debian():
    text = "OSError: librocprofiler-sdk.so.1: cannot open shared object file"
    (hint,) = sandbox_hints(text, Lookups(), "/checkout", has_network=False)
    assert "install the ROCm that has it in /opt/rocm" in hint.text and not hint.lacked


def packages(pins):
    pairs = (pin.split("=") for pin in pins.split())
    return {name: Package(name, version, "", "", (REQUIRED,)) for name, version in pairs}


def check(accelerator, pins, waive=()):
    spec = stack(accelerator=accelerator, waive=waive)
    checks.check(ResolvedLock(spec, "linux/amd64", "3.12.0", packages(pins), lambda _: {}))


@pytest.mark.parametrize(
    ("rule", "accelerator", "pins", "message"),
    [
        ("jax-versions", "rocm7", f"{JAX} jax-rocm7-plugin=0.11.1.post1", '"jax==0.11.1"'),
        ("runtime", "rocm7", JAX, 'Require "jax-rocm7-plugin"'),
        ("runtime", "rocm7", "torch=2.9.0+cpu", "a ROCm index"),
        ("rocm-major", "rocm7", f"{JAX} jax-rocm10-plugin=0.12.0", "ROCm 7 stack"),
        ("rocm-major", "rocm7", "torch=2.9.0+rocm6.4", "ROCm 7 stack"),
        ("rocm-major", "rocm10", "rocm-sdk-core=7.14.0", "ROCm 10 stack"),
        ("one-vendor", "rocm7", "nvidia-cuda-runtime=13.0", "another vendor"),
        ("one-vendor", "cuda13", "jax-rocm7-pjrt=0.12.0", "another vendor"),
    ],
)
def test_a_wrong_lock_is_refused_unless_its_rule_is_waived(rule, accelerator, pins, message):
    with pytest.raises(GussetError, match=rf'(?s){message}.*waive=\["{rule}"\]'):
        check(accelerator, pins)
    check(accelerator, pins, waive=(rule,))


def test_a_right_lock_passes_and_rocms_wheels_go_with_jax():
    check("rocm6", "torch=2.9.0+rocm6.4")
    pins = f"{JAX} jax-rocm7-plugin=0.12.0.post1 rocm-sdk-core=7.14.0 torch=2.9.0+cpu"
    check("rocm7", pins)
    assert "rocm-sdk-core" in {pin.name for pin in Slicer(packages(pins).values()).of(["jax"])}


@pytest.mark.parametrize(
    ("requirement", "index", "accelerator"),
    [
        ("jax[rocm7-local]", "", "rocm7"),
        ("jax[rocm]", "", "rocm7"),
        ("jax[rocm10-device-gfx942]", "", "rocm10"),
        ("torch", "https://team.test/whl/rocm6.4", "rocm6"),
        ("torch", "https://team.test/whl/rocm5.7", "cpu"),
        ("torch", "https://team.test/whl/cu118", "cuda11"),
        ("torch", "https://team.test/whl/cu102", "cpu"),
    ],
)
def test_init_goes_by_the_build_that_is_asked_for(requirement, index, accelerator):
    assert choose_accelerator([requirement], {}, index) == accelerator


@pytest.mark.parametrize(
    ("extra", "guessed", "accelerator"),
    [("rocm", "cuda13", "rocm7"), ("rocm64", "cpu", "rocm6"), ("gpu", "rocm10", "rocm10")],
)
def test_init_gives_an_extra_for_rocm_its_own_stack(extra, guessed, accelerator):
    assert is_for_hardware(extra) and accelerator_of_extra(extra, guessed) == accelerator


def test_init_gives_marked_cases_the_rocm_stack():
    stacks = [SimpleNamespace(accelerator=name) for name in ("cpu", "rocm7", "tpu")]
    assert stacks_for_tests(SimpleNamespace(stacks=stacks), "gpu") == stacks[:2]
