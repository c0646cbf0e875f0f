"""Finding TPU chips on the PCI bus. No metadata server is asked."""

from __future__ import annotations

from pathlib import Path

from gusset.devices.inventory import Device, Inventory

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


def probe(bus: Path = Path("/sys/bus/pci/devices")) -> Inventory:
    chips = []
    for device in sorted(bus.glob("*.0")):  # A chip may have further PCI functions.
        if _read(device / "vendor") == _GOOGLE and (model := _MODELS.get(_read(device / "device"))):
            driver = _read(device / "driver/module/version")
            chips.append(Device("tpu", device.name, model[0], driver, model[1]))
    return Inventory(tuple(chips))


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
