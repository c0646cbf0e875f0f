"""A workload and the cluster that it runs on. All of this is in the cache key."""

from dataclasses import dataclass
from typing import Optional, Union

from gusset.model.codec import Pairs
from gusset.model.execution.findings import Findings
from gusset.model.hardware import Hardware, Need
from gusset.model.images.image import RunnableImage
from gusset.model.requests import Request
from gusset.model.sandboxes import Sandbox
from gusset.model.stacks.downloads import Download
from gusset.model.stacks.pins import Environment
from gusset.model.workloads.checks import Checks
from gusset.model.workloads.tpu_slices import TpuSlice

SOURCES = "sources"  # Among the process's inputs.
RESULT = "result.json"
_CPU = Hardware("CPU")


@dataclass(frozen=True)
class Shape:
    accelerator: str
    nodes: int
    devices: int  # On each node. With 0 it runs on the CPU whatever the accelerator.
    process_per_device: bool = False
    tpu: Optional[TpuSlice] = None  # Its type of slice, if it names one.

    @property
    def need(self) -> Need:
        """The devices that it takes to run all the nodes on one machine."""
        return Need(self.accelerator, self.nodes * self.devices)

    @property
    def ranks_per_node(self) -> int:
        return max(self.devices, 1) if self.process_per_device else 1

    @property
    def islands(self) -> int:
        """The groups of devices that share fast links: TPU slices, or else nodes."""
        return self.nodes // self.tpu.hosts if self.tpu else self.nodes

    @property
    def total_devices(self) -> int:
        return self.nodes * max(self.devices, 1) * (self.tpu.devices_per_chip if self.tpu else 1)


@dataclass(frozen=True)
class Cluster:
    address: str
    kind: str  # Of its devices.
    hardware: str
    queue_timeout: int
    registry: str = ""
    fast_network: bool = False
    test_devices: int = 0  # If it was declared.

    def node_size(self, cores: int) -> int:
        """Count a test node's devices, or without any its tests. `cores` are this machine's."""
        return self.test_devices or (cores if self.kind == "cpu" else 1)

    @property
    def needs_image(self) -> bool:
        return True

    @property
    def needs_registry(self) -> bool:
        return True


@dataclass(frozen=True)
class KubernetesCluster(Cluster):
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
class SlurmCluster(Cluster):
    container: str = "none"  # Or "pyxis", "podman" or "apptainer".
    sbatch_args: tuple[str, ...] = ()
    srun_args: tuple[str, ...] = ()
    container_args: tuple[str, ...] = ()

    @property
    def needs_image(self) -> bool:
        return self.container != "none"

    @property
    def needs_registry(self) -> bool:
        return self.container in ("pyxis", "podman")


@dataclass(frozen=True)
class ApptainerImage:
    """A SIF file in the store. This is in no cache key."""

    path: str
    # A conversion would drop the first, and have a shell expand the second.
    workdir: str
    variables: Pairs


@dataclass(frozen=True)
class Workload(Request[Findings]):
    handler = "processes.run_workload:run"

    name: str
    shape: Shape
    command: tuple[str, ...]
    checks: Checks
    runs_in: Union[Environment, RunnableImage, None] = None  # None until it is known to run.
    source_roots: tuple[str, ...] = ()
    variables: Pairs = ()
    secrets: tuple[str, ...] = ()
    shm_gb: int = 16
    host_memory_gb: int = 0
    timeout: int = 0
    cluster: Union[KubernetesCluster, SlurmCluster, None] = None
    hardware: Hardware = _CPU  # A cluster's has no driver.
    directory: str = "dist/workloads"  # For logs and outputs, from the build root.
    sandbox: Optional[Sandbox] = None
    downloads: tuple[Download, ...] = ()  # An image has its own.
    stops_at_a_miss: bool = False
    caches_compilation: bool = False

    @property
    def baseline_key(self) -> str:
        """The hardware and its amount, as baseline files name them."""
        if self.shape.tpu:
            return f"{self.shape.islands} x {self.shape.tpu.name}"
        return f"{self.shape.nodes} x {max(self.shape.devices, 1)} {self.hardware.model}"

    def is_cacheable(self, result: Findings) -> bool:
        return (result.cut_short or not result.attempts[-1].status) and not result.changed


@dataclass(frozen=True)
class DryRunRequest(Request[str]):
    """The result is exactly what a run of the workload would submit."""

    handler = "processes.run_workload:describe"

    workload: Workload
