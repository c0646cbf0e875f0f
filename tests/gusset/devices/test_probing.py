import pytest

from gusset.devices.host import Host
from gusset.devices.placement import candidates, on_this_machine
from gusset.model.hardware import Need
from gusset.vendors import tpu
from gusset.vendors.nvidia import VENDOR
from gusset.vendors.registry import variables
from tests.support.gpus import gpus, nvidia_smi


@pytest.fixture
def probe(tmp_path):
    def run(script, **environ):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        return VENDOR.probe({"PATH": f"{tmp_path}:/usr/bin:/bin", **environ})

    return run


def shortfall(need, inventory):
    return on_this_machine(need, inventory, "toy:stack").shortfall


def ids(devices):
    return [device.id for device in devices]


@pytest.mark.parametrize(
    ("model", "memory", "capability"), [("A100", 40, "8.0"), ("H100", 80, "9.0"), ("L4", 24, "8.9")]
)
def test_a_card_has_the_memory_that_it_is_sold_with(probe, model, memory, capability):
    inventory = probe(nvidia_smi(gpus(model)))
    assert not shortfall(Need("cuda13", 1, memory, capability), inventory)
    assert f"at least {memory + 8} GB" in shortfall(Need("cuda13", 1, memory + 8), inventory)
    assert f"compute capability {capability})" in shortfall(Need("cuda13", 1, 0, "10.0"), inventory)


def test_a_test_gets_one_model(probe):
    cards = gpus("H100", "L4", "A100", "A100")
    inventory = probe(nvidia_smi(cards))
    assert ids(candidates(Need("cuda12", 1), inventory)) == [c["uuid"] for c in cards[2:]]
    assert ids(candidates(Need("cuda12", 1, 0, "8.9"), inventory)) == [cards[1]["uuid"]]
    assert "devices of one model" in shortfall(Need("cuda12", 3), inventory)
    assert "needs 9 GPUs, but this machine has 1 x NVIDIA H100" in shortfall(
        Need("cuda12", 9), inventory
    )


def test_mig_instances_stand_in_for_their_gpu(probe):
    cards = gpus("A100", "A100", "A100")
    cards[0].update(
        {"mig.mode.current": "Enabled", "instances": {"MIG-a": "3g.20gb", "MIG-b": "1g.5gb+me"}}
    )
    cards[1].update({"mig.mode.current": "Enabled", "instances": {"MIG-c": "3g.20gb"}})
    cards[2]["mig.mode.current"] = "Enabled"
    inventory = probe(nvidia_smi(cards))
    assert {d.id: d.memory_gb for d in inventory.devices} == {"MIG-a": 20, "MIG-b": 5, "MIG-c": 20}
    assert ids(candidates(Need("cuda13", 1, 10), inventory)) == ["MIG-a", "MIG-c"]
    assert "GPU 2 is in MIG mode and has no instance" in shortfall(Need("cuda13", 2), inventory)


@pytest.mark.parametrize(
    ("setting", "visible"), [("2,0", [2, 0]), ("", []), ("-1", []), ("1,7,0", [1]), ("{uuid}", [2])]
)
def test_an_inherited_choice_of_devices(probe, setting, visible):
    cards = gpus("H100", "H100", "H100")
    inventory = probe(
        nvidia_smi(cards), CUDA_VISIBLE_DEVICES=setting.format(uuid=cards[2]["uuid"][:12])
    )
    assert ids(inventory.devices) == [cards[index]["uuid"] for index in visible]
    assert "CUDA_VISIBLE_DEVICES hides" in shortfall(Need("cuda13", 3), inventory)


def test_what_nvidia_smi_does_not_know_meets_no_minimum(probe):
    cards = gpus("H100")
    cards[0]["memory.total"] = "[N/A]"
    script = nvidia_smi(cards, unknown=["compute_cap"])
    inventory = probe(
        f"{script}\necho 'WARNING: infoROM is corrupted at gpu 0000:00:04.0'; exit 14"
    )
    assert not shortfall(Need("cuda13", 1), inventory)
    assert "memory unknown" in shortfall(Need("cuda13", 1, 1), inventory)
    assert "compute capability unknown" in shortfall(Need("cuda13", 1, 0, "7.0"), inventory)


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("sleep 600", "did not answer within"),
        ("echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18", "mismatch"),
        ("echo nonsense", "printed no table of GPUs: nonsense"),
        ("true", "lists none"),
        (nvidia_smi(gpus("H100", driver="[N/A]")), "cannot identify a GPU"),
    ],
    ids=["hangs", "fails", "babbles", "silent", "n/a"],
)
def test_a_broken_nvidia_smi_is_the_reason_for_not_running(probe, monkeypatch, script, reason):
    if script.startswith("sleep"):
        monkeypatch.setattr("gusset.vendors.nvidia_smi.TIMEOUT_SECONDS", 0.3)
    assert reason in shortfall(Need("cuda13", 1), probe(script))


def test_the_driver_must_be_as_new_as_the_cuda_major():
    assert not VENDOR.driver_problem("cuda12", "550.54.15") and not VENDOR.driver_problem(
        "cuda13", "580.65.06"
    )
    assert 'accelerator="cuda12"' in VENDOR.driver_problem("cuda13", "550.54.15").fix
    assert VENDOR.driver_problem("cuda12", "440.1").fix == "Upgrade the driver"


def test_tpu_chips_are_told_from_googles_other_devices(tmp_path):
    for number, device in enumerate(["0x0042", "0x006f", "0x006f", "0x006f", "0x006f"]):
        (directory := tmp_path / f"0000:00:0{number}.0").mkdir()
        (directory / "vendor").write_text("0x1ae0\n")
        (directory / "device").write_text(f"{device}\n")
    inventory = tpu.chips_on(tmp_path)
    assert [str(device.hardware) for device in inventory.devices] == ["TPU v6e"] * 4
    assert "needs 8 TPU chips" in shortfall(Need("tpu", 8), inventory)
    assert variables(Need("tpu", 2), ids(inventory.devices))["TPU_VISIBLE_CHIPS"] == "0,1"
    assert "TPU_VISIBLE_CHIPS" not in variables(Need("tpu", 4), ids(inventory.devices))


@pytest.mark.parametrize(("device", "model"), [("0x0076", "TPU7x"), ("0x0083", "TPU 8i")])
def test_a_chip_with_two_pci_functions_is_one_chip(tmp_path, device, model):
    for function in (0, 1):
        (directory := tmp_path / f"0000:00:04.{function}").mkdir()
        (directory / "vendor").write_text("0x1ae0\n")
        (directory / "device").write_text(f"{device}\n")
    assert [each.model for each in tpu.chips_on(tmp_path).devices] == [model]


def test_a_share_overrides_both_of_jaxs_names_for_it():
    environ = {"XLA_CLIENT_MEM_FRACTION": "0.95", **variables(Need("cuda13", 0.5), ["GPU-a"])}
    assert {text for name, text in environ.items() if "_MEM_FRACTION" in name} == {"", "0.45"}


@pytest.mark.parametrize(("model", "bounds"), [("TPU v6e", "2,1,1"), ("TPU v5p", "1,2,1")])
def test_two_tpu_chips_are_a_row_or_a_column_by_model(model, bounds):
    assert variables(Need("tpu", 2), "0123", model)["TPU_CHIPS_PER_PROCESS_BOUNDS"] == bounds


def test_only_a_tpu_test_gets_the_pods_description_of_its_chips(tmp_path):
    host = Host({"TPU_WORKER_ID": "0", "TPU_TOPOLOGY": "2x2", "OTHER": "1"}, tmp_path, print)
    names = host.environ.keys()
    assert host.variables(Need("tpu", 4), ()).keys() & names == {"TPU_WORKER_ID", "TPU_TOPOLOGY"}
    assert not host.variables(Need("tpu", 0), ()).keys() & names


def test_a_card_too_old_for_the_stack_is_named_or_passed_over(probe):
    cards = gpus("V100", "V100", "L4")
    problem = on_this_machine(Need("cuda13", 2), probe(nvidia_smi(cards)), "toy:stack").problem
    assert "compute capability 7.5 or later" in problem and 'accelerator="cuda12"' in problem
    assert ids(candidates(Need("cuda13", 1), probe(nvidia_smi(cards)))) == [cards[2]["uuid"]]


def test_a_vendors_image_may_suit_an_older_driver(probe):
    inventory = probe(nvidia_smi(gpus("H100", driver="550.54.15")))
    assert on_this_machine(Need("cuda13", 1), inventory, "toy:stack").problem
    assert not on_this_machine(Need("cuda13", 1, image_checks_driver=True), inventory, "").problem


def test_gkes_nvidia_smi_is_found_with_its_libraries(tmp_path, monkeypatch):
    monkeypatch.setattr(type(VENDOR), "driver_directory", str(tmp_path))
    for name in ("bin", "lib64"):
        (tmp_path / name).mkdir()
    (tmp_path / "lib64/libcuda.so.1").touch()
    program, loads = tmp_path / "bin/nvidia-smi", f'[ "$LD_LIBRARY_PATH" = {tmp_path}/lib64 ]'
    program.write_text(f"#!/bin/sh\n{loads} || exit 12\n{nvidia_smi(gpus('L4'))}\n")
    program.chmod(0o755)
    assert len(VENDOR.probe({"PATH": "/nowhere"}).devices) == 1
    assert VENDOR.driver_files({"PATH": "/nowhere"})["bin/nvidia-smi"] == str(program)
