"""Google's TPUs. They are found on the PCI bus, so no metadata server is asked."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gusset.errors import Problem
from gusset.model.hardware import Device, Inventory, Need
from gusset.model.stacks.lock_rules import LockRule, ResolvedLock
from gusset.vendors.interface import Vendor, missing_runtimes

_GOOGLE = "0x1ae0"
# Google's network and disk controllers share the vendor id, so the device id decides. With each
# model is its memory in GB.
_MODELS = {
    "0x0027": ("TPU v2/v3", 16),
    "0x005e": ("TPU v4", 32),
    "0x0062": ("TPU v5p", 95),
    "0x0063": ("TPU v5e", 16),
    "0x006f": ("TPU v6e", 32),
    "0x0076": ("TPU7x", 192),
    "0x007c": ("TPU 8t", 216),
    "0x0083": ("TPU 8i", 288),
}
# libtpu can be held to these numbers of chips. Any other number gets the whole host.
_BOUNDS = {1: "1,1,1", 2: "2,1,1", 4: "2,2,1"}
_OWN_BOUNDS = {("TPU v5p", 2): "1,2,1", ("TPU 8t", 2): "1,2,1", ("TPU 8i", 4): "4,1,1"}
# GKE describes a pod's chips in these, since a pod cannot ask the metadata server.
_OF_A_POD = re.compile(
    r"TPU_(SKIP_MDS_QUERY|ACCELERATOR_TYPE|RUNTIME_METRICS_PORTS|TOPOLOGY\w*|WORKER_\w+)"
    r"|(TPU_)?(CHIPS_PER_)?HOST_BOUNDS|VBAR_CONTROL_SERVICE_URL"
)
_LOCKED_MEMORY = 64 << 30  # What Google's own runtime containers get.


class Tpu(Vendor):
    kind = "tpu"
    device_name = "TPU chip"
    accelerators = ("tpu",)
    platform_variables = {"JAX_PLATFORMS": "tpu,cpu", "PJRT_DEVICE": "TPU"}
    has_slices = True
    pod_resource = "google.com/tpu"
    needs_network = True  # libtpu asks the metadata server about its chips.

    def probe(self, environ: Mapping[str, str]) -> Inventory:
        return chips_on(Path("/sys/bus/pci/devices"))

    def inherited_variables(self, environ: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in environ.items() if _OF_A_POD.fullmatch(name)}

    def variables(self, need: Need, leased: Sequence[str], model: str = "") -> dict[str, str]:
        if need.count == len(leased) or need.count not in _BOUNDS:
            return {}
        return {
            "TPU_VISIBLE_CHIPS": ",".join(map(str, range(need.count))),
            "TPU_CHIPS_PER_PROCESS_BOUNDS": _OWN_BOUNDS.get(
                (model, need.count), _BOUNDS[need.count]
            ),
            "TPU_PROCESS_BOUNDS": "1,1,1",
        }

    def container_flags(self, devices: Sequence[str], *, podman: bool) -> list[str]:
        # Without root, podman cannot pass the host's limit.
        limit = "host" if podman else f"memlock={_LOCKED_MEMORY}"
        return ["--privileged", "--network=host", f"--ulimit={limit}"]

    def lock_rules(self) -> dict[str, LockRule]:
        return {"runtime": _runtime}

    def accelerator_for(self, requirements: str) -> str | None:
        return "tpu" if re.search(r"\[[^\]]*\btpu\b|\blibtpu\b", requirements) else None


VENDOR = Tpu()


def _runtime(lock: ResolvedLock) -> Iterator[Problem]:
    if lock.stack.accelerator in Tpu.accelerators:
        has_libtpu = bool(lock.matching("libtpu*"))
        yield from missing_runtimes(
            lock,
            jax_runs=has_libtpu,
            torch_runs=has_libtpu and "torch-xla" in lock.pins,
            torch_fix='Require "torch_xla[tpu]"',
        )


def chips_on(bus: Path) -> Inventory:
    chips = []
    for device in sorted(bus.glob("*.0")):  # A chip may have further PCI functions.
        if _read(device / "vendor") == _GOOGLE and (model := _MODELS.get(_read(device / "device"))):
            driver = _read(device / "driver/module/version")
            chips.append(Device(Tpu.kind, device.name, model[0], driver, model[1]))
    return Inventory(tuple(chips))


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
