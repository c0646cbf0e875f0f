"""One run of pytest. All of it is in the cache key, so it holds no path of the machine."""

from __future__ import annotations

from dataclasses import dataclass

from gusset.devices.inventory import Need
from gusset.store.pins import Environment


@dataclass(frozen=True)
class PytestRun:
    name: str
    environment: Environment
    source_roots: tuple[str, ...]
    arguments: tuple[str, ...]
    variables: tuple[tuple[str, str], ...]
    need: Need
    hardware: tuple[
        str, ...
    ]  # Only for the key: a pass on one kind of device is no pass on another.
    timeout: int  # In seconds, or 0 for none.
    report: str  # The JUnit file to write.
    interactive: bool = False
