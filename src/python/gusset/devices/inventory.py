"""The devices of a machine, and whether they can run a test."""

from __future__ import annotations

import math
from dataclasses import dataclass

from gusset.platforms import ACCELERATORS, version_tuple

# The first driver of each CUDA major. Later minor releases of CUDA run on it too.
LEAST_DRIVER = {"cuda12": 525, "cuda13": 580}


@dataclass(frozen=True)
class Device:
    kind: str  # "gpu" or "tpu"
    id: str
    model: str
    driver: str = ""
    memory_gb: float = 0  # In 10^9 bytes, by which an "80GB" card has at least 80. 0 if unknown.
    compute_capability: str = ""
    partition: bool = False  # A MIG instance.

    @property
    def hardware(self) -> str:
        """All of a device that is in a test's cache key."""
        return f"{self.model}, driver {self.driver}" if self.driver else self.model


@dataclass(frozen=True)
class Inventory:
    devices: tuple[Device, ...] = ()
    # Why some or all devices of a kind cannot be used, as (kind, reason).
    absences: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Need:
    accelerator: str
    devices: float
    min_memory_gb: float = 0
    min_compute_capability: str = ""

    @property
    def kind(self) -> str:
        """Also the test's tag."""
        return ACCELERATORS[self.accelerator] if self.devices else "cpu"

    @property
    def count(self) -> int:
        return math.ceil(self.devices)

    @property
    def share(self) -> float:
        """Of each device."""
        return min(self.devices, 1) if self.kind == "gpu" else 1

    def candidates(self, inventory: Inventory) -> list[Device]:
        """The devices to lease from, or none if there are too few.

        They are all alike, since the cache is asked before one is leased. Of several models that
        would do, the most numerous is taken, and then the smallest.
        """
        models: dict[str, list[Device]] = {}
        for device in inventory.devices:
            if device.kind == self.kind and self._suits(device):
                models.setdefault(device.hardware, []).append(device)
        best = min(
            models.values(),
            key=lambda alike: (-len(alike), alike[0].memory_gb, alike[0].hardware),
            default=[],
        )
        return best if len(best) >= self.count else []

    def shortfall(self, inventory: Inventory) -> str:
        """Why this machine cannot run the test, or "" if it can."""
        if self.kind == "cpu" or self.candidates(inventory):
            return ""
        wanted = f"{self.count} {'GPU' if self.kind == 'gpu' else 'TPU chip'}"
        wanted += "s" * (self.count > 1)
        limits = [f"{self.min_memory_gb:g} GB"] * bool(self.min_memory_gb)
        if self.min_compute_capability and self.kind == "gpu":
            limits.append(f"compute capability {self.min_compute_capability}")
        wanted += f" with at least {' and '.join(limits)}" * bool(limits)
        found = [describe(each) for each in inventory.devices if each.kind == self.kind]
        has = ", ".join(f"{found.count(each)} x {each}" for each in dict.fromkeys(found))
        reasons = [f"this machine has {has}"] * bool(found)
        reasons += [reason for kind, reason in inventory.absences if kind == self.kind]
        if self.count > 1 and len(found) >= self.count:
            reasons.append("a test gets devices of one model, or one MIG instance")
        return f"needs {wanted}, but {'; '.join(reasons) or 'this machine has none'}"

    def _suits(self, device: Device) -> bool:
        least = self.min_compute_capability if self.kind == "gpu" else ""
        return (
            device.memory_gb >= self.min_memory_gb
            and version_tuple(device.compute_capability or "0") >= version_tuple(least or "0")
            and not (device.partition and self.count > 1)  # CUDA shows a process only one.
        )


def describe(device: Device) -> str:
    details = [f"{device.memory_gb:.0f} GB" if device.memory_gb else "memory unknown"]
    if device.kind == "gpu":
        details.append(f"compute capability {device.compute_capability or 'unknown'}")
    return f"{device.model} ({', '.join(details)})"


def driver_problem(accelerator: str, driver: str) -> str:
    """Why this NVIDIA driver cannot run the accelerator's wheels, with the fix, or ""."""
    if accelerator not in LEAST_DRIVER or version_tuple(driver)[0] >= LEAST_DRIVER[accelerator]:
        return ""
    usable = [name for name, least in LEAST_DRIVER.items() if version_tuple(driver)[0] >= least]
    return (
        f"CUDA {accelerator.removeprefix('cuda')} needs NVIDIA driver {LEAST_DRIVER[accelerator]} "
        f"or later, and this machine has {driver}. Upgrade the driver"
        + (f', or use a stack with accelerator="{usable[-1]}".' if usable else ".")
    )
