"""`kubernetes_cluster` and `slurm_cluster`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, ClassVar, Optional

from pants.build_graph.address import Address
from pants.engine.target import (
    COMMON_TARGET_FIELDS,
    BoolField,
    DictStringToStringField,
    IntField,
    StringField,
    Target,
    ValidNumbers,
)

from gusset.backend.targets.fields import Checked, DataField, ListField
from gusset.model.workloads.workload import KubernetesCluster, SlurmCluster
from gusset.vendors.registry import KINDS


class KindField(StringField):
    alias = "accelerator"
    required = True
    value: str
    valid_choices = tuple(KINDS)
    help = "What its nodes have. Workloads for another are not run; those for the CPU always are."


class HardwareField(StringField):
    alias = "hardware"
    required = True
    value: str
    help = (
        'Its model of device, and whatever else sets it apart, as in `"H100 EFA"` or `"A100 80GB '
        'driver 580"`. Results are cached, and baselines are kept, for this name. Tests run on no '
        "node whose model, memory or driver contradicts it."
    )


class QueueTimeoutField(IntField):
    alias = "queue_timeout"
    default = 3600
    value: int
    valid_numbers = ValidNumbers.positive_only
    help = "The seconds to wait for all nodes to start. They do not count against a `timeout`."


class RegistryField(StringField):
    alias = "registry"
    help = "Where to push images for its nodes to pull, if not to `[gusset].registry`."


class FastNetworkField(BoolField):
    alias = "fast_network"
    default = False
    help = (
        "Whether its GPUs are joined by InfiniBand, RoCE, EFA or the like. If so, a run on several "
        "nodes fails when NCCL falls back to sockets."
    )


class TestDevicesField(IntField):
    alias = "test_devices"
    default = 1
    value: int
    valid_numbers = ValidNumbers.positive_only
    help = (
        "For `--gusset-test-cluster`: the devices of the pod or allocation that tests share. Tests "
        "that need more share a larger one. On a CPU cluster, the tests that a node runs at once: "
        "if this is left out, as many as this machine would."
    )

    @classmethod
    def compute_value(cls, raw_value: Optional[int], address: Address) -> int:
        super().compute_value(raw_value, address)  # It refuses a wrong value.
        return raw_value or 0  # What the default is depends on the cluster's `accelerator`.


class MaxNodesField(IntField):
    alias = "max_nodes"
    valid_numbers = ValidNumbers.positive_only
    help = (
        "For `--gusset-test-cluster`: the most pods or allocations that a run holds at once. It "
        "asks for more while tests wait. If this is left out, one for each image and size."
    )


class ContextField(StringField):
    alias = "context"
    help = "The context in your kubeconfig. By default, the current one."


class NamespaceField(StringField):
    alias = "namespace"
    help = "By default, the context's."


class ApiField(StringField):
    alias = "api"
    default = "auto"
    value: str
    valid_choices = ("auto", "jobset", "job")
    help = "A JobSet or an Indexed Job. With `auto`, a JobSet if the cluster has that installed."


class QueueField(StringField):
    alias = "queue"
    help = "The Kueue LocalQueue to wait in."


class ServiceAccountField(StringField):
    alias = "service_account"
    help = "The pods' service account."


class PullSecretsField(ListField):
    alias = "pull_secrets"
    help = "The names of Secrets, already in the namespace, with which to pull images."


class NodeSelectorField(DictStringToStringField):
    alias = "node_selector"
    help = "Labels that nodes must have. Those for a `tpu_type` are added."


class HostNetworkField(BoolField):
    alias = "host_network"
    default = False
    help = "Whether pods use their node's network."


class OverlayField(Checked, DataField):
    alias = "overlay"
    help = (
        "Merged into the pods' template, for such things as EFA or a sidecar. Maps merge, `None` "
        "deletes, and lists of maps merge by `name`. The ranks' container is named `workload`."
    )

    @classmethod
    def problems(cls, value: str) -> Iterator[str]:
        if not json.loads(value).keys() <= {"metadata", "spec"}:
            yield 'must be a pod template: {"metadata": ..., "spec": ...}.'


class ContainerField(StringField):
    alias = "container"
    default = "none"
    value: str
    valid_choices = ("none", "pyxis", "podman", "apptainer")
    help = "How to run the workload's image. With `none`, ranks run in its stack's environment."


class SbatchArgsField(ListField):
    alias = "sbatch_args"
    help = 'More options for sbatch, such as `["--partition=h100", "--account=ml", "--exclusive"]`.'


class SrunArgsField(ListField):
    alias = "srun_args"
    help = 'More options for srun, such as `["--mpi=pmix"]`.'


class ContainerArgsField(ListField):
    alias = "container_args"
    help = "More options for pyxis, `podman run` or `apptainer exec`, such as mounts and devices."


class ClusterTarget(Target):
    core_fields: ClassVar[Any] = (
        *COMMON_TARGET_FIELDS,
        KindField,
        HardwareField,
        QueueTimeoutField,
        RegistryField,
        FastNetworkField,
        TestDevicesField,
        MaxNodesField,
    )

    def spec(self, registry: str) -> KubernetesCluster | SlurmCluster:
        raise NotImplementedError

    def _common(self, registry: str) -> tuple[str, str, str, int, str, bool, int]:
        return (
            self.address.spec,
            self[KindField].value,
            self[HardwareField].value,
            self[QueueTimeoutField].value,
            self[RegistryField].value or registry,
            self[FastNetworkField].value,
            self[TestDevicesField].value,
        )


class KubernetesClusterTarget(ClusterTarget):
    alias = "kubernetes_cluster"
    core_fields = (
        *ClusterTarget.core_fields,
        *(ContextField, NamespaceField, ApiField, QueueField, ServiceAccountField),
        *(PullSecretsField, NodeSelectorField, HostNetworkField, OverlayField),
    )
    help = "A Kubernetes cluster for `--gusset-cluster=NAME`, reached through your kubectl."

    def spec(self, registry: str) -> KubernetesCluster:
        return KubernetesCluster(
            *self._common(registry),
            self[ContextField].value or "",
            self[NamespaceField].value or "",
            self[ApiField].value,
            self[QueueField].value or "",
            self[ServiceAccountField].value or "",
            self[PullSecretsField].value or (),
            tuple((self[NodeSelectorField].value or {}).items()),
            self[HostNetworkField].value,
            self[OverlayField].value,
        )


class SlurmClusterTarget(ClusterTarget):
    alias = "slurm_cluster"
    core_fields = (
        *ClusterTarget.core_fields,
        ContainerField,
        SbatchArgsField,
        SrunArgsField,
        ContainerArgsField,
    )
    help = (
        "A Slurm cluster for `--gusset-cluster=NAME`. Run Pants on a login node, in a checkout "
        "that the compute nodes see at the same path."
    )

    def spec(self, registry: str) -> SlurmCluster:
        fields = (SbatchArgsField, SrunArgsField, ContainerArgsField)
        lists = (self[field].value or () for field in fields)
        return SlurmCluster(*self._common(registry), self[ContainerField].value, *lists)
