"""Fields that hold the address of another target."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from pants.build_graph.address import Address
from pants.engine.rules import Rule, collect_rules, rule
from pants.engine.target import FieldSet, InferDependenciesRequest, InferredDependencies, Target
from pants.engine.unions import UnionRule

from gusset.backend import engine
from gusset.backend.targets.fields import ReferenceField, StackField
from gusset.errors import GussetError

T = TypeVar("T", bound=Target)


async def referenced(spec: str, owner: Address, alias: str, expected: type[T]) -> T:
    origin = f"the `{alias}` field of {owner}"
    target = await engine.target(await engine.address(spec, owner, origin), origin)
    if not isinstance(target, expected):
        raise GussetError(
            f"{owner}: `{alias}` names {target.address}, which is a `{target.alias}`. "
            f"Give the address of a target of type `{expected.alias}`."
        )
    return target


async def follow(field: ReferenceField, expected: type[T]) -> T:
    return await referenced(field.value, field.address, field.alias, expected)


@dataclass(frozen=True)
class ReferencesFieldSet(FieldSet):
    required_fields = (StackField,)

    stack: StackField


class InferReferences(InferDependenciesRequest):  # type: ignore[type-arg]
    infer_from = ReferencesFieldSet


@rule
async def infer_references(request: InferReferences) -> InferredDependencies:
    """Depending on a stack or base is depending on its lock."""
    owner = request.field_set.address
    target = await engine.target(owner, str(owner))
    addresses = []
    for field in target.field_values.values():
        if isinstance(field, ReferenceField):
            origin = f"the `{field.alias}` field of {owner}"
            addresses.append(await engine.address(field.value, owner, origin))
    return InferredDependencies(addresses)


def rules() -> Iterable[Rule | UnionRule]:
    return [*collect_rules(), UnionRule(InferDependenciesRequest, InferReferences)]
