"""From a `workload_test` to its rows, and from a row's fields to its shape, command and checks."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pants.engine.rules import Rule, collect_rules, rule
from pants.engine.target import (
    FieldSet,
    GeneratedTargets,
    GenerateTargetsRequest,
    InferDependenciesRequest,
    InferredDependencies,
    Tags,
    Target,
)
from pants.engine.unions import UnionMembership, UnionRule

from gusset.backend import engine
from gusset.backend.references import referenced
from gusset.backend.runnable_images import own_image
from gusset.backend.stacks import stack_of
from gusset.backend.targets import workloads as fields
from gusset.backend.targets.fields import StackField, TestImageField, invalid
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.errors import GussetError
from gusset.stacks.spec import Stack
from gusset.workloads import mesh, tpus
from gusset.workloads.judging.spec import Checks, Metric, compiled
from gusset.workloads.spec import Shape, filled_in


@contextmanager
def _in_field(row: Target, alias: str) -> Iterator[None]:
    try:
        yield
    except GussetError as error:
        raise GussetError(f"{row.address}: `{alias}`: {error}") from None


async def stack_of_row(row: Target) -> Stack | None:
    if not (spec := row[fields.WorkloadStackField].value):
        return None
    target = await referenced(spec, row.address, "stack", AcceleratorStack)
    return await engine.stack(target.address)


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

    nodes, devices = row[fields.NodesField].value, row[fields.DevicesPerNodeField].value
    per_device, slices = row[fields.ProcessPerDeviceField].value, row[fields.SlicesField].value
    if not (name := row[fields.TpuTypeField].value):
        if (
            slices > 1
            or row[fields.TpuHostsField].value
            or (accelerator == "tpu" and devices and nodes > 1)
        ):
            raise invalid(
                "tpu_type", row.address, 'is needed for several TPU hosts, as in "v6e-16".'
            )
        return Shape(accelerator, nodes, devices, per_device)
    with _in_field(row, "tpu_type"):
        tpu = tpus.slice_of(name, row[fields.TpuHostsField].value)
        if accelerator != "tpu":
            raise GussetError(f"it needs a stack or image for TPUs, and this is for {accelerator}.")
        if nodes > 1 or devices or per_device:
            raise GussetError(
                "it decides `nodes`, `devices` and `process_per_device`. Leave them out."
            )
    return Shape(accelerator, slices * tpu.hosts, tpu.chips_per_host, False, (tpu,))


def command_of(row: Target, shape: Shape) -> tuple[tuple[str, ...], dict[str, str]]:
    """The command and the variables, with all filled in that is the same for every rank."""
    module, command = row[fields.EntryPointField].value, row[fields.CommandField].value
    if bool(module) == bool(command):
        raise GussetError(f"{row.address}: give either `entry_point` or `command`.")
    values = {
        "nodes": shape.nodes,
        "devices": max(shape.devices, 1),
        "total_devices": shape.total_devices,
    }
    with _in_field(row, "mesh"):
        values |= mesh.split(
            row[fields.MeshField].data, shape.islands, shape.total_devices // shape.islands
        )
    words = (
        *(row[fields.WrapperField].value or ()),
        *(command or ("python", "-m", module or "")),
        *(row[fields.ArgsField].value or ()),
    )
    env = dict(row[fields.EnvField].value or {})
    for name in env:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise invalid("env", row.address, f"has {name!r}, which is no name of a variable.")
    with _in_field(row, "args"):
        filled = tuple(filled_in(word, values) for word in words)
        return filled, {name: filled_in(text, values) for name, text in env.items()}


def checks_of(row: Target) -> Checks:
    required, forbidden = (
        row[f].value or () for f in (fields.RequireLogsField, fields.ForbidLogsField)
    )
    for alias, patterns in (("require_logs", required), ("forbid_logs", forbidden)):
        with _in_field(row, alias):
            list(map(compiled, patterns))
    artifacts = row[fields.ArtifactsField].data
    for pattern, count in artifacts.items():
        if (
            type(count) is not int
            or count < 0
            or not re.fullmatch(r"(?!/|.*\.\.|.*\*\*[^/]|.*[^/]\*\*).+", pattern)
        ):
            problem = f'has {pattern!r}: {count!r}. Give a glob and a number, as in "*.pb": 1.'
            raise invalid("artifacts", row.address, problem)
    with _in_field(row, "metrics"):
        metrics = tuple(
            Metric.declared(*each) for each in _metrics(row[fields.MetricsField].data).items()
        )
    if (steps := row[fields.StepsField].value) and not metrics:
        raise invalid("steps", row.address, "counts the steps of `metrics`. Declare one.")
    return Checks(required, forbidden, tuple(artifacts.items()), steps, metrics)


def _metrics(declared: Any) -> dict[str, dict[str, Any]]:
    if not isinstance(declared, dict) or not all(isinstance(v, dict) for v in declared.values()):
        raise GussetError('write them as in {"loss": {"better": "lower"}}.')
    return declared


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
        with _in_field(row, "metrics"):
            old, new = (_metrics(each[fields.MetricsField].data) for each in (shared, row))
        values = {
            **template,
            **own,
            "env": {**(shared[fields.EnvField].value or {}), **(row[fields.EnvField].value or {})},
            "metrics": {key: {**old.get(key, {}), **new.get(key, {})} for key in {**old, **new}},
        }
        shape = await shape_of(fields.WorkloadRow(values, address, unions))
        tags = [*(shared[Tags].value or ()), *(row[Tags].value or ()), "workload", shape.kind]
        values["tags"] = list(dict.fromkeys(tags + ["multinode"] * (shape.nodes > 1)))
        rows.append(fields.WorkloadRow(values, address, unions))
    return GeneratedTargets(request.generator, rows)


@dataclass(frozen=True)
class RowFieldSet(FieldSet):
    required_fields = (fields.EntryPointField, fields.MeshField)

    entry_point: fields.EntryPointField
    stack: fields.WorkloadStackField


class InferRow(InferDependenciesRequest):  # type: ignore[type-arg]
    infer_from = RowFieldSet


@rule
async def infer_row(request: InferRow) -> InferredDependencies:
    row, addresses = request.field_set, []
    if row.stack.value:
        addresses.append(await engine.address(row.stack.value, row.address, str(row.address)))
        module = row.entry_point.value
        for owners in await engine.module_owners([module, f"{module}.__main__"] if module else []):
            addresses += owners.unambiguous
    return InferredDependencies(addresses)


def rules() -> Iterable[Rule | UnionRule]:
    return [
        *collect_rules(),
        UnionRule(GenerateTargetsRequest, GenerateRows),
        UnionRule(InferDependenciesRequest, InferRow),
    ]
