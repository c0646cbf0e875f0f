"""What the backend's goals tell the commands of `./gusset` about a repository."""

from dataclasses import dataclass
from typing import Optional

from gusset.model.codec import Pairs
from gusset.model.hardware import Need
from gusset.model.machine import MachineSettings
from gusset.model.requests import Request
from gusset.model.sandboxes import Obstacle
from gusset.model.stacks.chains import Chain
from gusset.model.stacks.pins import Package
from gusset.model.stacks.stack import Stack


@dataclass(frozen=True)
class DoctorInputs:
    accelerators: Pairs  # By the address of each stack.
    container_runtime: str
    remote_cache_address: str
    reads_remote_cache: bool
    writes_remote_cache: bool
    sandbox: str  # The option's value.
    sandbox_obstacle: Optional[Obstacle]


@dataclass(frozen=True)
class CiTest:
    """What the choice of a CI runner depends on, for one test."""

    target: str
    stack: str
    need: Need
    nodes: int = 0  # 0 for what is not a workload.
    batch: str = ""  # The same for all the tests that share a process.
    nightly: bool = False
    has_image: bool = False


@dataclass(frozen=True)
class MatrixInputs:
    tests: tuple[CiTest, ...]
    runners_are_declared: bool
    runners: str  # `[gusset-ci].runners` as JSON, which `./gusset matrix` has yet to check.
    shard_size: int
    max_shards: int


@dataclass(frozen=True)
class Batch:
    """The tests that share a process, and so a result. Most often it is one file on one stack."""

    addresses: tuple[str, ...]
    stacks: tuple[str, ...]  # By name.
    sliced: bool = False
    imports: tuple[str, ...] = ()  # If it is sliced, the packages that it is seen to import.
    host_only: bool = False  # It reads the pins of no other platform.

    @property
    def name(self) -> str:
        others = len(self.addresses) - 1
        return self.addresses[0] + (f" and {others} more" if others else "")


@dataclass(frozen=True, repr=False)
class UpgradeInputs:
    stacks: tuple[Stack, ...]
    batches: tuple[Batch, ...]
    dist: str  # From the build root.
    machine: MachineSettings  # It holds credentials.


@dataclass(frozen=True)
class Size:
    bytes: Optional[int] = None  # Of the pinned file.
    problem: str = ""  # Why it is not known.


@dataclass(frozen=True)
class SizesRequest(Request[tuple[Size, ...]]):
    """Measure the files of some packages, without downloading them."""

    handler = "stacks.sizes:measure"

    packages: tuple[Package, ...]


@dataclass(frozen=True)
class Reasons:
    """Why one stack has a package."""

    stack: str
    platform: str
    package: Package
    size: Size
    chains: tuple[Chain, ...]


@dataclass(frozen=True)
class WhyInputs:
    reasons: tuple[Reasons, ...]
    lacking: Pairs  # The stacks without it, each with what keeps it out, if anything does.
    unreadable: tuple[str, ...]  # The errors of the stacks whose locks are missing or stale.
    names: tuple[str, ...]  # Of all the stacks' packages.
