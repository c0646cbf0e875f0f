"""Generating a test target for each file and stack."""

import glob
import os
import re
from typing import Any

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
from gusset.backend.references import referenced
from gusset.backend.stacks.declarations import stack_at, stack_of
from gusset.backend.targets.fields import StackField, invalid
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.backend.targets.tests import (
    AcceleratorTest,
    AcceleratorTests,
    DevicesField,
    DownstreamTest,
    DownstreamTests,
    PathsField,
    StacksField,
)
from gusset.backend.versions import UnmatchedBuildFileGlobs
from gusset.model.hardware import Need
from gusset.vendors.registry import vendor_of


async def _on_each_stack(
    generator: Target, owner: Address, fields: dict[str, Any]
) -> list[tuple[str, dict[str, Any]]]:
    """Each stack's name, and the fields of the test that runs on it."""
    specs = StacksField(fields.pop("stacks", generator[StacksField].value), owner).value
    if not specs and (image := await own_image(fields.get("image"), owner)):
        specs = ((await stack_of(image[StackField])).address,)
    if not specs:
        raise invalid("stacks", owner, "is empty, so nothing would run. Name a stack.")
    devices = DevicesField(fields.get("devices"), owner).value
    variants = []
    for spec in specs:
        target = await referenced(spec, owner, "stacks", AcceleratorStack)
        stack = await stack_at(target.address)
        tags = (
            *(Tags(fields.get("tags"), owner).value or ()),
            vendor_of(Need(stack.accelerator, devices)).kind,
        )
        variants.append(
            (stack.name, {**fields, "stack": stack.address, "tags": list(dict.fromkeys(tags))})
        )
    return variants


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
    paths = await engine.source_paths(generator[MultipleSourcesField])
    for path in sorted(set(overrides) - set(paths)):
        raise invalid("overrides", owner, f"names {path}, which is not in `sources`.")

    targets = []
    for path in paths:
        relative = os.path.relpath(path, owner.spec_path or ".")
        declared_fields = {**request.template, **overrides.get(path, {})}
        for stack, fields in await _on_each_stack(generator, owner, declared_fields):
            targets.append(
                AcceleratorTest(
                    {**fields, "source": glob.escape(relative)},
                    owner.create_file(relative).parametrize({"stack": stack}),
                    union_membership=unions,
                    residence_dir=os.path.dirname(path),
                )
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
        for stack, fields in await _on_each_stack(generator, owner, declared_fields):
            address = owner.create_generated(path).parametrize({"stack": stack})
            targets.append(
                DownstreamTest({**fields, "file": path}, address, union_membership=unions)
            )
    return GeneratedTargets(generator, targets)


EXTRA_RULES = [
    UnionRule(GenerateTargetsRequest, GenerateTests),
    UnionRule(GenerateTargetsRequest, GenerateDownstreamTests),
]
