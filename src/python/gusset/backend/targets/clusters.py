"""`kubernetes_cluster` and `slurm_cluster`."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any, ClassVar, Optional

from pants.build_graph.address import Address
from pants.engine.target import (
    COMMON_TARGET_FIELDS,
    BoolField,
    DictStringToStringField,
    IntField,
    StringField,
    StringSequenceField,
    Target,
    ValidNumbers,
)
from pants.util.strutil import help_text

from gusset.backend.targets.fields import DataField, invalid
from gusset.platforms import ACCELERATORS
from gusset.workloads.spec import Cluster, Kubernetes, Slurm


class KindField(StringField):
    alias = "accelerator"
    required = True
    value: str
    valid_choices = tuple(dict.fromkeys(ACCELERATORS.values()))
    help = "What its nodes have. Workloads for another are not run; those for the CPU always are."


class HardwareField(StringField):
    alias = "hardware"
    required = True
    value: str
    help = help_text(
        """
        A name for its devices and network, such as `"H100 EFA"`. Results are cached, and baselines
        are kept, for this name, so change it when the hardware changes.
        """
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


class PullSecretsField(StringSequenceField):
    alias = "pull_secrets"
    help = "The names of Secrets, already in the namespace, with which to pull images."


class NodeSelectorField(DictStringToStringField):
    alias = "node_selector"
    help = "Labels that nodes must have. Those for a `tpu_type` are added."


class HostNetworkField(BoolField):
    alias = "host_network"
    default = False
    help = "Whether pods use their node's network."


class OverlayField(DataField):
    alias = "overlay"
    help = help_text(
        """
        Merged into the pods' template, for such things as EFA or a sidecar. Maps merge, `None`
        deletes, and lists of maps merge by `name`. The ranks' container is named `workload`.
        """
    )

    @classmethod
    def compute_value(cls, raw_value: Optional[dict[str, Any]], address: Address) -> str:
        value = super().compute_value(raw_value, address)
        if not json.loads(value).keys() <= {"metadata", "spec"}:
            raise invalid(
                cls.alias, address, 'must be a pod template: {"metadata": ..., "spec": ...}.'
            )
        return value


class ContainerField(StringField):
    alias = "container"
    default = "none"
    value: str
    valid_choices = ("none", "pyxis", "podman")
    help = "How to run the workload's image. With `none`, ranks run in its stack's environment."


class SbatchArgsField(StringSequenceField):
    alias = "sbatch_args"
    help = 'More options for sbatch, such as `["--partition=h100", "--account=ml", "--exclusive"]`.'


class SrunArgsField(StringSequenceField):
    alias = "srun_args"
    help = 'More options for srun, such as `["--mpi=pmix"]`.'


class ContainerArgsField(StringSequenceField):
    alias = "container_args"
    help = 'More options for pyxis or `podman run`, such as `["--device=/dev/infiniband"]`.'


class ClusterTarget(Target):
    core_fields: ClassVar[Any] = (
        *COMMON_TARGET_FIELDS,
        KindField,
        HardwareField,
        QueueTimeoutField,
        RegistryField,
    )

    def spec(self, registry: str) -> Cluster:
        return Cluster(
            self.address.spec,
            self[KindField].value,
            self[HardwareField].value,
            self[QueueTimeoutField].value,
            self[RegistryField].value or registry,
        )


class KubernetesCluster(ClusterTarget):
    alias = "kubernetes_cluster"
    core_fields = (
        *ClusterTarget.core_fields,
        *(ContextField, NamespaceField, ApiField, QueueField, ServiceAccountField),
        *(PullSecretsField, NodeSelectorField, HostNetworkField, OverlayField),
    )
    help = "A Kubernetes cluster for `--gusset-cluster=NAME`, reached through your kubectl."

    def spec(self, registry: str) -> Cluster:
        settings = Kubernetes(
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
        return replace(super().spec(registry), kubernetes=(settings,))


class SlurmCluster(ClusterTarget):
    alias = "slurm_cluster"
    core_fields = (
        *ClusterTarget.core_fields,
        ContainerField,
        SbatchArgsField,
        SrunArgsField,
        ContainerArgsField,
    )
    help = help_text(
        """
        A Slurm cluster for `--gusset-cluster=NAME`. Run Pants on a login node, in a checkout that
        the compute nodes see at the same path.
        """
    )

    def spec(self, registry: str) -> Cluster:
        lists = (
            self[each].value or () for each in (SbatchArgsField, SrunArgsField, ContainerArgsField)
        )
        return replace(super().spec(registry), slurm=(Slurm(self[ContainerField].value, *lists),))
