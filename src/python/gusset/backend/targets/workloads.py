"""`workload_test`, and the `workload_row` that it generates for each row of its matrix."""

import re
from collections.abc import Iterable
from typing import Optional

from pants.build_graph.address import Address
from pants.core.goals.test import TestTimeoutField
from pants.engine.target import (
    COMMON_TARGET_FIELDS,
    BoolField,
    Dependencies,
    DictStringToStringField,
    IntField,
    StringField,
    Target,
    TargetGenerator,
    ValidNumbers,
)
from pants.util.strutil import help_text

from gusset.backend.targets.fields import DataField, ListField, OptionalSourcesField, TestImageField
from gusset.backend.targets.tests import (
    SANDBOX_FIELDS,
    CacheField,
    CompilationCacheField,
    ExtraEnvVarsField,
    MinCapabilityField,
    MinMemoryField,
    SecretsField,
    SkipTestsField,
)
from gusset.vendors.registry import ACCELERATORS


class WorkloadStackField(StringField):
    alias = "stack"
    help = (
        "The `accelerator_stack` to run in. With an `image` too, the stack serves wherever no "
        'container is needed: on this machine, and on Slurm with `container="none"`.'
    )


class AcceleratorField(StringField):
    alias = "accelerator"
    valid_choices = tuple(ACCELERATORS)
    help = "What an outside `image` was built for. It is needed only if there is no `stack`."


class EntryPointField(StringField):
    alias = "entry_point"
    help = "A module to run with `python -m`. Its sources are inferred. Give this or `command`."


class CommandField(ListField):
    alias = "command"
    help = "A program and its first arguments. No shell reads them."


class ArgsField(ListField):
    alias = "args"
    help = (
        "Arguments. Here, in `command`, `wrapper` and `env`, these are replaced: `{output}` (the "
        "rank's output directory), `{rank}`, `{node_rank}`, `{nodes}`, `{devices}`, "
        "`{total_devices}`, and for each axis of the mesh `{fsdp}`, `{ici_fsdp}` and "
        "`{dcn_fsdp}`."
    )


class WrapperField(ListField):
    alias = "wrapper"
    help = 'Goes before the command, as in `["nsys", "profile", "-o", "{output}/profile"]`.'


class _CountField(IntField):
    value: int
    default = 0
    valid_numbers = ValidNumbers.positive_and_zero


class NodesField(_CountField):
    alias = "nodes"
    default = 1
    valid_numbers = ValidNumbers.positive_only
    help = "The number of nodes. On this machine they are processes or containers."


class DevicesPerNodeField(_CountField):
    alias = "devices"
    help = "GPUs or TPU chips on each node; virtual ones on a CPU stack. With 0 it runs on the CPU."


class TpuTypeField(StringField):
    alias = "tpu_type"
    help = "A type of slice, such as `v6e-16`. It takes the place of `nodes` and `devices`."


class SlicesField(_CountField):
    alias = "slices"
    default = 1
    valid_numbers = ValidNumbers.positive_only
    help = "The number of slices of `tpu_type`."


class TpuHostsField(_CountField):
    alias = "tpu_hosts"
    help = "Hosts in each slice, if not one for every four chips: 1 for a one-host `v6e-8`."


class ProcessPerDeviceField(BoolField):
    alias = "process_per_device"
    default = False
    help = "Start a rank for each device, as PyTorch expects, rather than one for each node."


class MeshField(DataField):
    alias = "mesh"
    help = (
        "The degrees of `data`, `fsdp`, `tensor` and `pipeline` parallelism, whose product must "
        "be the number of devices. One may be -1 to be inferred; otherwise the first of `data`, "
        "`fsdp` and `tensor` that is left out is. Any other that is left out is 1."
    )


class EnvField(DictStringToStringField):
    alias = "env"
    help = "Variables for every rank. A row's are added to these."


class ShmField(_CountField):
    alias = "shm_gb"
    default = 16
    valid_numbers = ValidNumbers.positive_only
    help = "The size of `/dev/shm` in containers and pods."


class HostMemoryField(_CountField):
    alias = "host_memory_gb"
    help = (
        "Memory for each node. A cluster is asked for it; a machine with too little does not run "
        "it."
    )


class WorkloadTimeoutField(TestTimeoutField):
    help = "The seconds that it may take once all nodes have started."


class RequireLogsField(ListField):
    alias = "require_logs"
    help = "Regular expressions, each of which must match a line of some rank's log."


class ForbidLogsField(ListField):
    alias = "forbid_logs"
    help = "Regular expressions that must match no line of any rank's log."


class ArtifactsField(DataField):
    alias = "artifacts"
    help = 'How many files in all ranks\' outputs must match each glob, as in `{"*.xplane.pb": 1}`.'


class StepsField(_CountField):
    alias = "steps"
    help = "The number of steps for which each of the `metrics` must be reported."


class MetricsField(DataField):
    alias = "metrics"
    help = help_text(
        """
        Metrics by name. Each must appear, and be finite on every rank. A row's keys are added.

        It is read from the JSON lines that have its name as a key, or from one of `json` (another
        key), `pattern` (a regular expression with `{number}`, and `{step}` if the line has one) and
        `tensorboard` (a tag in event files under `{output}`).

        `better` is `lower` or `higher`. `unit` is for people. `warmup` steps are left out of all
        checks. `of` is `mean` or `last`: the value that `min` and `max` bound. `falls` compares the
        last quarter of the steps with the first. `baseline` is `bounds`, to be no worse than this
        hardware's baseline allows, or `curve`, to be within `tolerance` (0.1) of it at each step.
        """
    )


class MatrixField(DataField):
    alias = "matrix"
    help = (
        "Named rows, each of which is a target `NAME#ROW` and may set any other field. A row's "
        "`env`, `metrics` and `tags` are added to the target's; its other fields replace them."
    )


class BaselineSourcesField(OptionalSourcesField):
    """A row owns its baseline, so that `--changed-since` follows an edit to it."""

    alias = "_baseline"

    @classmethod
    def compute_value(cls, raw_value: Optional[Iterable[str]], address: Address) -> tuple[str, ...]:
        return (f"baselines/{address.target_name}.{address.generated_name}.json",)


ROW_NAME = re.compile(r"\w[\w.-]*")
ROW_FIELDS = (
    *(WorkloadStackField, TestImageField, AcceleratorField, Dependencies),
    *(EntryPointField, CommandField, ArgsField, WrapperField),
    *(NodesField, DevicesPerNodeField, TpuTypeField, SlicesField, TpuHostsField),
    *(ProcessPerDeviceField, MeshField, MinMemoryField, MinCapabilityField),
    *(EnvField, ExtraEnvVarsField, SecretsField, ShmField, HostMemoryField, WorkloadTimeoutField),
    *(RequireLogsField, ForbidLogsField, ArtifactsField, StepsField, MetricsField, SkipTestsField),
    *(CacheField, CompilationCacheField, *SANDBOX_FIELDS),
)


class WorkloadRow(Target):
    alias = "workload_row"
    core_fields = (*COMMON_TARGET_FIELDS, *ROW_FIELDS, BaselineSourcesField)
    help = "One run of a workload. `workload_test` generates these."


class WorkloadTest(TargetGenerator):
    alias = "workload_test"
    core_fields = (*COMMON_TARGET_FIELDS, MatrixField)
    generated_target_cls = WorkloadRow
    copied_fields = COMMON_TARGET_FIELDS
    moved_fields = ROW_FIELDS
    help = help_text(
        """
        A program on one or more nodes, judged by its exit codes, logs, outputs and metrics.

        It runs on this machine, or on the cluster that `--gusset-cluster` names. It is tagged
        `workload`, `multinode` above one node, and `cpu`, `gpu` or `tpu`. Without a `matrix` it has
        one row, `NAME#default`.
        """
    )
