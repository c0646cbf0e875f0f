"""The devices that a machine has, and those that a test needs."""

import math
from dataclasses import dataclass

from gusset.model.requests import Request


@dataclass(frozen=True)
class Hardware:
    """All that a test's cache key holds of a device. A pass on one is no pass on another."""

    model: str
    driver: str = ""

    def __str__(self) -> str:
        return f"{self.model}, driver {self.driver}" if self.driver else self.model


@dataclass(frozen=True)
class Device:
    kind: str  # Its vendor's.
    id: str
    model: str
    driver: str = ""
    memory_gb: float = 0  # In 10^9 bytes, by which an "80GB" card has at least 80. 0 if unknown.
    compute_capability: str = ""
    partition: bool = False  # A part of a device, such as a MIG instance. A process gets only one.

    @property
    def hardware(self) -> Hardware:
        return Hardware(self.model, self.driver)


@dataclass(frozen=True)
class Absence:
    """Why some or all devices of a kind cannot be used."""

    kind: str
    reason: str
    fix: str
    is_broken: bool = False  # The machine is meant to have them.


@dataclass(frozen=True)
class Inventory:
    devices: tuple[Device, ...] = ()
    absences: tuple[Absence, ...] = ()

    def of_kind(self, kind: str) -> list[Device]:
        return [device for device in self.devices if device.kind == kind]


@dataclass(frozen=True)
class Need:
    """The devices that a test asks for. With none, it runs on the CPU whatever the accelerator."""

    accelerator: str
    devices: float
    min_memory_gb: float = 0
    min_compute_capability: str = ""
    # A vendor's image states its own needs, and may bring libraries that suit an older driver.
    image_checks_driver: bool = False

    @property
    def count(self) -> int:
        return math.ceil(self.devices)


@dataclass(frozen=True)
class ProbeRequest(Request[Inventory]):
    handler = "processes.hosts:probe"
