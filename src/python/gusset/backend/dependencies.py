"""What Gusset's targets depend on through their fields. `inference.py` adds what code imports."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from pants.backend.python.dependency_inference.rules import (
    ConftestDependenciesInferenceFieldSet,
    InferConftestDependencies,
)
from pants.backend.python.target_types import PythonResolveField
from pants.build_graph.address import Address
from pants.engine.rules import rule
from pants.engine.target import (
    FieldSet,
    InferDependenciesRequest,
    InferredDependencies,
    Target,
    TargetGenerator,
)
from pants.engine.unions import UnionRule

from gusset.backend import engine
from gusset.backend.images.runnable import own_image
from gusset.backend.inputs.inference import FirstParty, code_of
from gusset.backend.inputs.projects import all_projects
from gusset.backend.inputs.pytest_config import pytest_config_for
from gusset.backend.inputs.shadows import namesakes_for_a_test, namesakes_of
from gusset.backend.references import address_in
from gusset.backend.targets import images, stacks, workloads
from gusset.backend.targets.downstream import DownstreamTest
from gusset.backend.targets.fields import StackField, TestImageField, is_gussets
from gusset.backend.targets.pexes import PexEntryPointField
from gusset.backend.targets.projects import PythonProject
from gusset.backend.targets.tests import TestSourceField
from gusset.backend.versions import Get
from gusset.inference.paths import ancestors

_WITH_ONE_ADDRESS = (
    StackField,
    workloads.WorkloadStackField,
    images.BaseField,
    stacks.ExtendsField,
)


@dataclass(frozen=True)
class GussetFieldSet(FieldSet):
    required_fields = ()

    @classmethod
    def opt_out(cls, tgt: Target) -> bool:
        return not is_gussets(tgt)


class InferFromFields(InferDependenciesRequest):  # type: ignore[type-arg]
    infer_from = GussetFieldSet


def _named(target: Target) -> Iterator[tuple[str, str]]:
    """The addresses that a target's fields hold, each with its field's name."""
    for field in target.field_values.values():
        if isinstance(field, _WITH_ONE_ADDRESS) and field.value:
            yield field.value, field.alias
        elif isinstance(field, (stacks.GitSourcesField, stacks.LocalSourcesField)):
            yield from ((spec, field.alias) for spec in field.value or ())
        elif isinstance(field, images.ExtraFilesField):
            yield from ((spec, field.alias) for spec in (field.value or {}).values())


async def _loaded_by_pytest(test: Target) -> list[Address]:
    source = test[TestSourceField]
    config = await pytest_config_for(os.path.dirname(source.file_path))
    ours, names = await Get(FirstParty), config.collection.modules
    named = {path for name in names for path in ours.modules.named(name, source.file_path)}
    plugins = (ours.owners[path] for path in sorted(named - ours.modules.tests))
    if test.has_field(PythonResolveField):
        resolve = test[PythonResolveField]
        fields = ConftestDependenciesInferenceFieldSet(test.address, source, resolve)  # type: ignore[arg-type]
        return [*(await engine.conftests(InferConftestDependencies(fields))).include, *plugins]
    # Nothing reads the imports of other kinds of file, so they get all of their project.
    conftests = (os.path.join(each, "conftest.py") for each in ancestors(source.file_path))
    found = [*(ours.owners[path] for path in conftests if path in ours.owners), *plugins]
    if project := (await all_projects()).holding(source.file_path):
        found.append(await engine.root_address(project.spec.address))
    return found


async def _entry_point(target: Target) -> list[Address]:
    text = target.get(PexEntryPointField).value or target.get(workloads.EntryPointField).value
    if not text:
        return []
    module, _, function = text.partition(":")
    owners = await engine.module_owners([module] if function else [module, f"{module}.__main__"])
    return [address for each in owners for address in each.unambiguous]


@rule
async def infer_from_fields(request: InferFromFields) -> InferredDependencies:
    address = request.field_set.address
    target = await engine.target(address, str(address))
    if isinstance(target, TargetGenerator):
        # Pants makes a generator depend on its targets, so that `--changed-since` would select all
        # of them, on every stack, whenever it selects one.
        return InferredDependencies([], exclude=[t.address for t in await engine.expanded(address)])
    if isinstance(target, PythonProject):
        return InferredDependencies(await code_of(target))
    found, is_pytest = [], target.has_field(TestSourceField)
    for spec, alias in _named(target):  # To depend on a stack or a base is to depend on its lock.
        found.append(named := await address_in(spec, address, alias))
        if alias == StackField.alias and not isinstance(target, DownstreamTest):
            if is_pytest:
                found += await namesakes_for_a_test(named)
            else:
                found += await namesakes_of(named, with_test_runner=False)
            found += await _entry_point(target)
    if is_pytest:
        found += await _loaded_by_pytest(target)
    if image := await own_image(target.get(TestImageField).value, address):
        found.append(image.address)
    return InferredDependencies(found)


EXTRA_RULES = [UnionRule(InferDependenciesRequest, InferFromFields)]
