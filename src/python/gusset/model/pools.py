"""Tests on a cluster, and the pod or allocation that they share."""

from dataclasses import dataclass
from typing import Optional, Union

from gusset.model.findings import Findings
from gusset.model.images.image import RunnableImage
from gusset.model.references import Reference
from gusset.model.requests import Request
from gusset.model.tests.run import PytestRun
from gusset.model.workloads.workload import KubernetesCluster, SlurmCluster


@dataclass(frozen=True)
class ClusterTestRequest(Request[Findings]):
    handler = "processes.run_cluster_tests:run"

    run: PytestRun
    cluster: Union[KubernetesCluster, SlurmCluster]
    directory: str  # For the cluster's logs, from the build root.
    image: Optional[RunnableImage] = None  # Without one, the nodes see the store.
    # The image is not the test's own, but was made of the run's environment and downloads.
    is_made_for_it: bool = False

    def is_cacheable(self, result: Findings) -> bool:
        return self.run.is_cacheable(result)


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
