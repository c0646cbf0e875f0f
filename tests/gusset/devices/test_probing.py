import pytest

from gusset.devices import nvidia, tpu
from gusset.devices.inventory import Need, driver_problem
from gusset.devices.variables import variables
from tests.support.gpus import gpus, nvidia_smi


@pytest.fixture
def probe(tmp_path):
    def run(script, **environ):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        return nvidia.probe({"PATH": f"{tmp_path}:/usr/bin:/bin", **environ})

    return run


def ids(devices):
    return [device.id for device in devices]


@pytest.mark.parametrize(
    ("model", "memory", "capability"), [("A100", 40, "8.0"), ("H100", 80, "9.0"), ("L4", 24, "8.9")]
)
def test_a_card_has_the_memory_that_it_is_sold_with(probe, model, memory, capability):
    inventory = probe(nvidia_smi(gpus(model)))
    assert not Need("cuda13", 1, memory, capability).shortfall(inventory)
    assert f"at least {memory + 8} GB" in Need("cuda13", 1, memory + 8).shortfall(inventory)
    assert f"compute capability {capability})" in Need("cuda13", 1, 0, "10.0").shortfall(inventory)


def test_a_test_gets_one_model(probe):
    cards = gpus("H100", "L4", "A100", "A100")
    inventory = probe(nvidia_smi(cards))
    assert ids(Need("cuda12", 1).candidates(inventory)) == [c["uuid"] for c in cards[2:]]
    assert ids(Need("cuda12", 1, 0, "8.9").candidates(inventory)) == [cards[1]["uuid"]]
    assert "devices of one model" in Need("cuda12", 3).shortfall(inventory)
    assert "needs 9 GPUs, but this machine has 1 x NVIDIA H100" in Need("cuda12", 9).shortfall(
        inventory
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
    assert ids(Need("cuda13", 1, 10).candidates(inventory)) == ["MIG-a", "MIG-c"]
    assert "GPU 2 is in MIG mode and has no instance" in Need("cuda13", 2).shortfall(inventory)


@pytest.mark.parametrize(
    ("setting", "visible"), [("2,0", [2, 0]), ("", []), ("-1", []), ("1,7,0", [1]), ("{uuid}", [2])]
)
def test_an_inherited_choice_of_devices(probe, setting, visible):
    cards = gpus("H100", "H100", "H100")
    inventory = probe(
        nvidia_smi(cards), CUDA_VISIBLE_DEVICES=setting.format(uuid=cards[2]["uuid"][:12])
    )
    assert ids(inventory.devices) == [cards[index]["uuid"] for index in visible]
    assert "CUDA_VISIBLE_DEVICES hides" in Need("cuda13", 3).shortfall(inventory)


def test_what_nvidia_smi_does_not_know_meets_no_minimum(probe):
    cards = gpus("H100")
    cards[0]["memory.total"] = "[N/A]"
    script = nvidia_smi(cards, unknown=["compute_cap"])
    inventory = probe(
        f"{script}\necho 'WARNING: infoROM is corrupted at gpu 0000:00:04.0'; exit 14"
    )
    assert not Need("cuda13", 1).shortfall(inventory)
    assert "memory unknown" in Need("cuda13", 1, 1).shortfall(inventory)
    assert "compute capability unknown" in Need("cuda13", 1, 0, "7.0").shortfall(inventory)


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
        monkeypatch.setattr(nvidia, "TIMEOUT_SECONDS", 0.3)
    assert reason in Need("cuda13", 1).shortfall(probe(script))


def test_the_driver_must_be_as_new_as_the_cuda_major():
    assert not driver_problem("cuda12", "550.54.15") and not driver_problem("cuda13", "580.65.06")
    assert 'accelerator="cuda12"' in driver_problem("cuda13", "550.54.15")
    assert driver_problem("cuda12", "470.1").endswith("Upgrade the driver.")


def test_tpu_chips_are_told_from_googles_other_devices(tmp_path):
    for number, device in enumerate(["0x0042", "0x006f", "0x006f", "0x006f", "0x006f"]):
        (directory := tmp_path / f"0000:00:0{number}.0").mkdir()
        (directory / "vendor").write_text("0x1ae0\n")
        (directory / "device").write_text(f"{device}\n")
    inventory = tpu.probe(tmp_path)
    assert [device.hardware for device in inventory.devices] == ["TPU v6e"] * 4
    assert "needs 8 TPU chips" in Need("tpu", 8).shortfall(inventory)
    assert variables(Need("tpu", 2), ids(inventory.devices))["TPU_VISIBLE_CHIPS"] == "0,1"
    assert "TPU_VISIBLE_CHIPS" not in variables(Need("tpu", 4), ids(inventory.devices))


@pytest.mark.parametrize(("device", "model"), [("0x0076", "TPU7x"), ("0x0083", "TPU 8i")])
def test_a_chip_with_two_pci_functions_is_one_chip(tmp_path, device, model):
    for function in (0, 1):
        (directory := tmp_path / f"0000:00:04.{function}").mkdir()
        (directory / "vendor").write_text("0x1ae0\n")
        (directory / "device").write_text(f"{device}\n")
    assert [each.model for each in tpu.probe(tmp_path).devices] == [model]


def test_a_share_overrides_both_of_jaxs_names_for_it():
    environ = {"XLA_CLIENT_MEM_FRACTION": "0.95", **variables(Need("cuda13", 0.5), ["GPU-a"])}
    assert {text for name, text in environ.items() if "_MEM_FRACTION" in name} == {"", "0.45"}
