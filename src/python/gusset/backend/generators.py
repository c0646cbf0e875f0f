"""Generating a test target for each file and stack, and inferring its conftest files."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable
from dataclasses import dataclass

from pants.backend.python.dependency_inference.rules import (
    ConftestDependenciesInferenceFieldSet,
    InferConftestDependencies,
)
from pants.backend.python.target_types import PythonResolveField
from pants.engine.rules import Rule, collect_rules, rule
from pants.engine.target import (
    FieldSet,
    GeneratedTargets,
    GenerateTargetsRequest,
    InferDependenciesRequest,
    InferredDependencies,
    MultipleSourcesField,
    OverridesField,
    Tags,
)
from pants.engine.unions import UnionMembership, UnionRule
from pants.option.global_options import UnmatchedBuildFileGlobs

from gusset.backend import engine
from gusset.backend.references import referenced
from gusset.backend.targets.fields import invalid
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.backend.targets.tests import (
    AcceleratorTest,
    AcceleratorTests,
    DevicesField,
    StacksField,
    TestSourceField,
)
from gusset.devices.inventory import Need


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
        fields = {**request.template, **overrides.get(path, {})}
        specs = StacksField(fields.pop("stacks", generator[StacksField].value), owner).value
        if not specs:
            raise invalid("stacks", owner, "is empty, so nothing would run. Name a stack.")
        devices = DevicesField(fields.get("devices"), owner).value
        tags = Tags(fields.get("tags"), owner).value or ()
        for spec in specs:
            target = await referenced(spec, owner, "stacks", AcceleratorStack)
            stack = await engine.stack(target.address)
            kind = Need(stack.accelerator, devices).kind
            targets.append(
                AcceleratorTest(
                    {
                        **fields,
                        "source": glob.escape(relative),
                        "stack": stack.address,
                        "tags": list(dict.fromkeys([*tags, kind])),
                    },
                    owner.create_file(relative).parametrize({"stack": stack.name}),
                    union_membership=unions,
                    residence_dir=os.path.dirname(path),
                )
            )
    return GeneratedTargets(generator, targets)


@dataclass(frozen=True)
class ConftestFieldSet(FieldSet):
    required_fields = (TestSourceField,)

    source: TestSourceField
    resolve: PythonResolveField


class InferConftests(InferDependenciesRequest):  # type: ignore[type-arg]
    infer_from = ConftestFieldSet


@rule
async def infer_conftests(request: InferConftests) -> InferredDependencies:
    test = request.field_set
    field_set = ConftestDependenciesInferenceFieldSet(test.address, test.source, test.resolve)
    return await engine.conftests(InferConftestDependencies(field_set))


@dataclass(frozen=True)
class GeneratorFieldSet(FieldSet):
    required_fields = (StacksField,)


class DetachGenerator(InferDependenciesRequest):  # type: ignore[type-arg]
    infer_from = GeneratorFieldSet


@rule
async def detach_generator(request: DetachGenerator) -> InferredDependencies:
    """Pants makes a generator depend on its targets, so that `--changed-since` would select all of
    them, on every stack, whenever it selects one."""
    generated = await engine.expanded(request.field_set.address)
    return InferredDependencies([], exclude=[target.address for target in generated])


def rules() -> Iterable[Rule | UnionRule]:
    return [
        *collect_rules(),
        UnionRule(GenerateTargetsRequest, GenerateTests),
        UnionRule(InferDependenciesRequest, InferConftests),
        UnionRule(InferDependenciesRequest, DetachGenerator),
    ]
