"""From a `workload_test` to its rows, and what a row's fields and the options name."""

from __future__ import annotations

from typing import Any

from pants.engine.rules import rule
from pants.engine.target import (
    GeneratedTargets,
    GenerateTargetsRequest,
    Tags,
    Target,
)
from pants.engine.unions import UnionMembership, UnionRule

from gusset.backend import engine
from gusset.backend.images.runnable import own_image
from gusset.backend.options import GussetOptions
from gusset.backend.references import referenced
from gusset.backend.stacks.declarations import stack_at, stack_of
from gusset.backend.targets import workloads as fields
from gusset.backend.targets.clusters import ClusterTarget
from gusset.backend.targets.fields import DataField, StackField, TestImageField, invalid
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.errors import GussetError, choices
from gusset.model.stacks.stack import Stack
from gusset.model.workloads.rows import Row
from gusset.model.workloads.workload import KubernetesCluster, Shape, SlurmCluster
from gusset.vendors.registry import ACCELERATORS, vendor_of


def declared(row: Target) -> Row:
    values: dict[str, Any] = {
        field.alias: field.data if isinstance(field, DataField) else field.value
        for field in row.field_values.values()
        if field.alias in Row.__annotations__
    }
    return Row(row.address.spec, **values)


async def cluster_target(options: GussetOptions, *, for_tests: bool) -> ClusterTarget | None:
    flag, given = (
        ("test-cluster", options.test_cluster) if for_tests else ("cluster", options.cluster)
    )
    if not (wanted := given.removeprefix("//")):
        return None
    clusters = [each for each in await engine.all_targets() if isinstance(each, ClusterTarget)]
    names = {each: f"{each.address.spec_path}:{each.address.target_name}" for each in clusters}
    found = [each for each, name in names.items() if wanted in (name, each.address.target_name)]
    if len(found) != 1:
        known = [names[each] for each in found] or [each.address.target_name for each in clusters]
        raise GussetError(
            f"--gusset-{flag} names {wanted!r}, which is not one kubernetes_cluster or "
            f"slurm_cluster. {choices(wanted, known)}"
        )
    return found[0]


async def chosen_cluster(
    options: GussetOptions, *, for_tests: bool = False
) -> KubernetesCluster | SlurmCluster | None:
    target = await cluster_target(options, for_tests=for_tests)
    return target.spec(options.registry) if target else None


async def stack_of_row(row: Target) -> Stack | None:
    if not (spec := row[fields.WorkloadStackField].value):
        return None
    target = await referenced(spec, row.address, "stack", AcceleratorStack)
    return await stack_at(target.address)


async def shape_of(row: Target) -> Shape:
    accelerator = row[fields.AcceleratorField].value
    if stack := await stack_of_row(row):
        accelerator = stack.accelerator
    elif image := await own_image(row[TestImageField].value, row.address):
        accelerator = (await stack_of(image[StackField])).accelerator
    elif not row[TestImageField].value:
        raise GussetError(f"{row.address} has nothing to run in. Give it a `stack` or an `image`.")
    if not accelerator:
        raise invalid(
            "accelerator", row.address, 'is needed with an outside image, as in "cuda13".'
        )

    return declared(row).shape(accelerator, has_slices=ACCELERATORS[accelerator].has_slices)


class GenerateRows(GenerateTargetsRequest):  # type: ignore[type-arg]
    generate_from = fields.WorkloadTest


@rule
async def generate_rows(request: GenerateRows, unions: UnionMembership) -> GeneratedTargets:
    owner, template, rows = request.template_address, dict(request.template), []
    for name, own in (request.generator[fields.MatrixField].data or {"default": {}}).items():
        if not fields.ROW_NAME.fullmatch(name) or not isinstance(own, dict):
            problem = (
                f"has the row {name!r}. Name it with letters, digits and . - _ and give it a "
                "dictionary of fields."
            )
            raise invalid("matrix", owner, problem)
        address = owner.create_generated(name)
        shared, row = (fields.WorkloadRow(each, address, unions) for each in (template, own))
        values = {
            **template,
            **own,
            "env": {**(shared[fields.EnvField].value or {}), **(row[fields.EnvField].value or {})},
            "metrics": declared(row).metrics_added_to(declared(shared)),
        }
        shape = await shape_of(fields.WorkloadRow(values, address, unions))
        tags = [*(shared[Tags].value or ()), *(row[Tags].value or ()), "workload"]
        tags.append(vendor_of(shape.need).kind)
        if shape.nodes > 1:
            tags.append("multinode")
        values["tags"] = list(dict.fromkeys(tags))
        rows.append(fields.WorkloadRow(values, address, unions))
    return GeneratedTargets(request.generator, rows)


EXTRA_RULES = [UnionRule(GenerateTargetsRequest, GenerateRows)]
