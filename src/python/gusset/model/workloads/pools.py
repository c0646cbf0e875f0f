"""The pod or allocation that the tests on a cluster share."""

from dataclasses import dataclass
from typing import Optional, Union

from gusset.model.references import Reference
from gusset.model.requests import Request
from gusset.model.workloads.workload import KubernetesCluster, SlurmCluster


@dataclass(frozen=True)
class PoolRequest(Request[None]):
    """Keep one node of a cluster for as long as tests use it. Tests start this, not Pants."""

    handler = "workloads.pools.keeper:keep"

    cluster: Union[KubernetesCluster, SlurmCluster]
    accelerator: str
    devices: int
    image: Optional[Reference]
    virtualenv: str  # In place of an image.
    directory: str
