"""The devices of a machine, and whether they can run a test."""

from __future__ import annotations

import math
from dataclasses import dataclass

from gusset.platforms import ACCELERATORS


@dataclass(frozen=True)
class Device:
    kind: str  # "gpu" or "tpu"
    id: str
    model: str
    driver: str = ""


@dataclass(frozen=True)
class Inventory:
    devices: tuple[Device, ...] = ()
    # Why none of a kind were found, as (kind, reason).
    absences: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Need:
    accelerator: str
    devices: float

    @property
    def kind(self) -> str:
        """Also the test's tag."""
        return ACCELERATORS[self.accelerator] if self.devices else "cpu"

    @property
    def count(self) -> int:
        return math.ceil(self.devices)

    def candidates(self, inventory: Inventory) -> list[Device]:
        return [device for device in inventory.devices if device.kind == self.kind]

    def shortfall(self, inventory: Inventory) -> str:
        """Why this machine cannot run the test, or "" if it can."""
        found = len(self.candidates(inventory))
        if self.kind == "cpu" or found >= self.count:
            return ""
        noun = {"gpu": "GPU", "tpu": "TPU chip"}[self.kind] + "s" * (self.count > 1)
        reason = dict(inventory.absences).get(self.kind) or f"this machine has {found}"
        return f"needs {self.count} {noun}, but {reason}"
