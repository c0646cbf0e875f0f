"""How far locking may move the pins that exist."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Policy:
    upgrade: tuple[str, ...] = ()
    keep_pins: bool = False

    @property
    def keeps_pins(self) -> bool:
        return self.keep_pins or bool(self.upgrade)

    def keeps(self, name: str) -> bool:
        return self.keeps_pins and name not in self.upgrade
