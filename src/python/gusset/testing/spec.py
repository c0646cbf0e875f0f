"""One run of pytest. All of it is in the cache key, so it holds no path of the machine."""

from __future__ import annotations

from dataclasses import dataclass

from gusset.devices.inventory import Need
from gusset.store.pins import Environment

EXTRA_OUTPUT = "extra-output"
COVERAGE_DATA = ".gusset/coverage"
# The runner's exit code for "start me again". pytest's own codes are never passed on as this.
DEVICES_BUSY = 75


@dataclass(frozen=True)
class Coverage:
    enabled: bool = False
    config: str = ""
    sources: tuple[str, ...] = ()


NO_COVERAGE = Coverage()


@dataclass(frozen=True)
class PytestRun:
    name: str
    environment: Environment
    source_roots: tuple[str, ...]
    arguments: tuple[str, ...]
    variables: tuple[tuple[str, str], ...]
    need: Need
    hardware: str  # A pass on one kind of device is no pass on another.
    timeout: int  # In seconds for each attempt, or 0 for none.
    report: str  # The JUnit file to write.
    secrets: tuple[str, ...] = ()  # Their names.
    retries: int = 0
    coverage: Coverage = NO_COVERAGE
    interactive: bool = False
