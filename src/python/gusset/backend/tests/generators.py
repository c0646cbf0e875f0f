"""Generating a test target for each file and stack."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pants.backend.python.target_types import PythonSourceTarget
from pants.build_graph.address import Address
from pants.engine.rules import rule
from pants.engine.target import (
    GeneratedTargets,
    GenerateTargetsRequest,
    MultipleSourcesField,
    OverridesField,
    Tags,
    Target,
)
from pants.engine.unions import UnionMembership, UnionRule

from gusset.backend import engine
from gusset.backend.images.runnable import own_image
from gusset.backend.inputs.ownership import declared_in
from gusset.backend.references import referenced
from gusset.backend.stacks.declarations import stack_at, stack_of
from gusset.backend.targets.downstream import DownstreamTest, DownstreamTests, PathsField
from gusset.backend.targets.fields import StackField, invalid
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.backend.targets.tests import (
    AcceleratorFileTest,
    AcceleratorTest,
    AcceleratorTests,
    DeviceMarkerField,
    DevicesField,
    InputsField,
    SearchedFromField,
    ShardField,
    ShardsField,
    StacksField,
    TakesMarkedField,
)
from gusset.backend.tests.discovery import Cover, CoverRequest
from gusset.backend.versions import Get, UnmatchedBuildFileGlobs
from gusset.model.hardware import Need
from gusset.vendors.cpu import CPU
from gusset.vendors.registry import vendor_of


def _halves(
    fields: dict[str, Any], need: Need, on_cpus: list[bool]
) -> Iterator[tuple[Need, dict[str, Any]]]:
    """Split a test on one stack by its `device_marker`. `on_cpus` is about each of its stacks."""
    if not fields.get(DeviceMarkerField.alias) or (need.devices == 1 and all(on_cpus)):
        yield need, fields
        return
    if vendor_of(need) is CPU or not any(on_cpus):
        yield replace(need, devices=0), {**fields, TakesMarkedField.alias: False}
    if vendor_of(need) is not CPU or all(on_cpus):
        yield need, {**fields, TakesMarkedField.alias: True}


async def _variants(
    generator: Target, owner: Address, fields: dict[str, Any]
) -> list[tuple[dict[str, str], dict[str, Any]]]:
    """List the parameters and the fields of each target for one file."""
    specs = StacksField(fields.pop("stacks", generator[StacksField].value), owner).value
    if not specs and (image := await own_image(fields.get("image"), owner)):
        specs = ((await stack_of(image[StackField])).address,)
    if not specs:
        raise invalid("stacks", owner, "is empty, so nothing would run. Name a stack.")
    stacks = []
    for spec in specs:
        target = await referenced(spec, owner, "stacks", AcceleratorStack)
        stacks.append(await stack_at(target.address))
    has_marker = DeviceMarkerField(fields.get(DeviceMarkerField.alias), owner).value
    devices = DevicesField(fields.get("devices"), owner).value or int(bool(has_marker))
    needs = [Need(stack.accelerator, devices) for stack in stacks]
    on_cpus = [vendor_of(need) is CPU for need in needs]
    variants = []
    for stack, whole in zip(stacks, needs):
        for need, own in _halves(fields, whole, on_cpus):
            kind, parameters = vendor_of(need).kind, {"stack": stack.name}
            if own.get(TakesMarkedField.alias):
                parameters["using"] = "devices" if kind == CPU.kind else kind
            elif TakesMarkedField.alias in own:
                parameters["using"] = kind
            tags = dict.fromkeys((*(Tags(own.get("tags"), owner).value or ()), kind))
            chosen = {"stack": stack.address, "devices": need.devices, "tags": list(tags)}
            variants.append((parameters, {**own, **chosen}))
    return variants


def _shards(
    owner: Address, parameters: dict[str, str], fields: dict[str, Any]
) -> Iterator[tuple[dict[str, str], dict[str, Any]]]:
    count = ShardsField(fields.get(ShardsField.alias), owner).value
    if count == 1:
        yield parameters, fields
        return
    for number in range(1, count + 1):
        yield {"shard": str(number), **parameters}, {**fields, ShardField.alias: number}


def _files_of(cover: Cover) -> dict[str, dict[str, Any]]:
    """List a cover's tests, each with the fields that say how it was found."""
    return {
        **{path: {} for path in cover.named},
        **{path: {SearchedFromField.alias: start or "."} for path, start in cover.found},
        **{
            path: {InputsField.alias: [f"{each}/**".lstrip("/") for each in globs]}
            for path, globs in cover.hooks
        },
    }


class GenerateTests(GenerateTargetsRequest):  # type: ignore[type-arg]
    generate_from = AcceleratorTests


@rule
async def generate_tests(
    request: GenerateTests, unions: UnionMembership, unmatched: UnmatchedBuildFileGlobs
) -> GeneratedTargets:
    generator, owner = request.generator, request.template_address
    declared = request.require_unparametrized_overrides()
    globs = OverridesField.to_path_globs(owner, declared, unmatched)
    matches = await engine.matching_paths(globs)
    overrides = OverridesField.flatten_paths(owner, zip(matches, globs, declared.values()))
    (own,) = (await declared_in([owner.spec_path])).values()
    default_name = os.path.basename(owner.spec_path)
    adaptor = next(each for each in own if (each.name or default_name) == owner.target_name)
    if "sources" in adaptor.kwargs:
        cover = Cover(await engine.source_paths(generator[MultipleSourcesField]))
    else:
        cover = await Get(Cover, CoverRequest(owner.spec_path, owner.target_name))
    files = _files_of(cover)
    for pattern, matched in zip(declared, matches):
        if matched.files and files.keys().isdisjoint(matched.files):
            raise invalid("overrides", owner, f"names {pattern}, which is none of its tests.")

    def generated(
        kind: type[Target], path: str, fields: dict[str, Any], **parameters: str
    ) -> Target:
        relative = os.path.relpath(path, owner.spec_path or ".")
        return kind(
            {**fields, "source": glob.escape(relative)},
            owner.create_file(relative).parametrize(parameters),
            union_membership=unions,
            residence_dir=os.path.dirname(path),
        )

    targets = [generated(PythonSourceTarget, path, {}) for path in cover.modules]
    usual = (
        await _variants(generator, owner, dict(request.template))
        if files.keys() - overrides.keys()
        else []
    )
    for path, how in files.items():
        variants = usual
        if path in overrides:
            variants = await _variants(generator, owner, {**request.template, **overrides[path]})
        is_python = path.endswith(".py") and InputsField.alias not in how
        kind = AcceleratorTest if is_python else AcceleratorFileTest
        targets += (
            generated(kind, path, {**fields, **how}, **parameters)
            for variant in variants
            for parameters, fields in _shards(owner, *variant)
        )
    return GeneratedTargets(generator, targets)


class GenerateDownstreamTests(GenerateTargetsRequest):  # type: ignore[type-arg]
    generate_from = DownstreamTests


@rule
async def generate_downstream_tests(
    request: GenerateDownstreamTests, unions: UnionMembership
) -> GeneratedTargets:
    generator, owner = request.generator, request.template_address
    overrides = request.require_unparametrized_overrides()
    paths = generator[PathsField].value
    if not paths:
        raise invalid("files", owner, "is empty, so nothing would run. Name a file.")
    for path in sorted(set(overrides) - set(paths)):
        raise invalid("overrides", owner, f"names {path}, which is not in `files`.")
    targets = []
    for path in dict.fromkeys(paths):
        if not re.fullmatch(r"\w[\w./+-]*", path) or ".." in path.split("/"):
            problem = f"has {path!r}. Give a path within the source, with no wildcard."
            raise invalid("files", owner, problem)
        declared_fields = {**request.template, **overrides.get(path, {})}
        for parameters, fields in await _variants(generator, owner, declared_fields):
            address = owner.create_generated(path).parametrize(parameters)
            targets.append(
                DownstreamTest({**fields, "file": path}, address, union_membership=unions)
            )
    return GeneratedTargets(generator, targets)


EXTRA_RULES = [
    UnionRule(GenerateTargetsRequest, GenerateTests),
    UnionRule(GenerateTargetsRequest, GenerateDownstreamTests),
]
