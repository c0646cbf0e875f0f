"""A workload and the cluster that it runs on. All of this is in the cache key."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from gusset.devices.inventory import Need
from gusset.errors import GussetError, choices
from gusset.images.runnable import RunnableImage
from gusset.stacks.spec import Pairs
from gusset.store.pins import Environment
from gusset.workloads.judging.spec import Checks
from gusset.workloads.tpus import Slice

SOURCES = "sources"  # Among the process's inputs.
RESULT = "result.json"


@dataclass(frozen=True)
class Shape:
    accelerator: str
    nodes: int
    devices: int  # On each node. With 0 it runs on the CPU whatever the accelerator.
    process_per_device: bool = False
    tpu: tuple[Slice, ...] = ()  # Its type of slice, if it names one.

    @property
    def need(self) -> Need:
        """To run all of it on one machine."""
        return Need(self.accelerator, self.nodes * self.devices)

    @property
    def kind(self) -> str:
        return self.need.kind

    @property
    def ranks_per_node(self) -> int:
        return max(self.devices, 1) if self.process_per_device else 1

    @property
    def islands(self) -> int:
        """The groups of devices that share fast links: TPU slices, or else nodes."""
        return self.nodes // self.tpu[0].hosts if self.tpu else self.nodes

    @property
    def total_devices(self) -> int:
        return self.nodes * max(self.devices, 1) * (self.tpu[0].devices_per_chip if self.tpu else 1)

    def on(self, model: str) -> str:
        """What a baseline is kept for."""
        if self.tpu:
            return f"{self.islands} x {self.tpu[0].name}"
        return f"{self.nodes} x {max(self.devices, 1)} {model}"


@dataclass(frozen=True)
class Kubernetes:
    context: str = ""
    namespace: str = ""
    api: str = "auto"  # "jobset", "job", or whichever the cluster has.
    queue: str = ""
    service_account: str = ""
    pull_secrets: tuple[str, ...] = ()
    node_selector: Pairs = ()
    host_network: bool = False
    overlay: str = "{}"  # JSON, for the pods' template.


@dataclass(frozen=True)
class Slurm:
    container: str = "none"  # Or "pyxis" or "podman".
    sbatch_args: tuple[str, ...] = ()
    srun_args: tuple[str, ...] = ()
    container_args: tuple[str, ...] = ()


@dataclass(frozen=True)
class Cluster:
    """Exactly one of `kubernetes` and `slurm` has an element."""

    address: str
    kind: str  # Of its devices: "gpu", "tpu" or "cpu".
    hardware: str
    queue_timeout: int
    registry: str = ""
    kubernetes: tuple[Kubernetes, ...] = ()
    slurm: tuple[Slurm, ...] = ()

    @property
    def needs_image(self) -> bool:
        return not self.slurm or self.slurm[0].container != "none"


@dataclass(frozen=True)
class Workload:
    """Exactly one of `environment` and `image` has an element."""

    name: str
    shape: Shape
    command: tuple[str, ...]
    checks: Checks
    environment: tuple[Environment, ...] = ()
    source_roots: tuple[str, ...] = ()
    image: tuple[RunnableImage, ...] = ()
    variables: Pairs = ()
    secrets: tuple[str, ...] = ()
    shm_gb: int = 16
    host_memory_gb: int = 0
    timeout: int = 0
    cluster: tuple[Cluster, ...] = ()
    hardware: str = ""  # What a baseline is kept for.
    local_hardware: str = ""  # The model and driver of this machine's devices, if it runs on them.
    report: str = "report.xml"
    directory: str = "dist/workloads"  # For logs and outputs, from the build root.
    dry_run: bool = False


def filled_in(text: str, values: Mapping[str, int]) -> str:
    """Replace `{NAME}` if it is known, but not `${NAME}`. `{{NAME}}` stands for `{NAME}` itself."""
    if "\0" in text:
        raise GussetError(f"{text!r} holds a NUL, which no program can be given.")

    def value(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:-1] if match[1] in values else match[0]
        if match[2] not in values and match[2].startswith(("ici_", "dcn_")):
            raise GussetError(f"{match[0]} stands for nothing. {choices(match[2], values)}")
        return str(values.get(match[2], match[0]))

    return re.sub(r"\{\{(\w+)\}\}|(?<!\$)\{(\w+)\}", value, text)
