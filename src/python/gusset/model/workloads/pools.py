"""The pods or allocations that the tests on a cluster share."""

from dataclasses import dataclass
from typing import Union

from gusset.model.hardware import Device, Need
from gusset.model.references import Reference
from gusset.model.requests import Request
from gusset.model.workloads.workload import ApptainerImage, KubernetesCluster, SlurmCluster


@dataclass(frozen=True)
class PoolRequest(Request[None]):
    """Keep a cluster's nodes for as long as tests use them. Tests start this, not Pants."""

    handler = "workloads.pools.keeper:keep"

    max_nodes: int  # With 0, one of each kind.


@dataclass(frozen=True)
class NodeKind:
    """All that tests must have in common to share a node."""

    cluster: Union[KubernetesCluster, SlurmCluster]
    need: Need  # Of the whole node.
    size: int  # Its devices, or without any the tests that it runs at once.
    image: Union[Reference, ApptainerImage, None]
    virtualenv: str  # In place of an image.
    directory: str  # For the cluster's logs, from the build root.


@dataclass(frozen=True)
class Grant:
    """A test's place on a node."""

    root: str  # The node's directory for tests.
    number: str  # The test's own, within that.
    devices: tuple[Device, ...]
