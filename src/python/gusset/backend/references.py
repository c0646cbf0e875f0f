"""Fields that hold the address of another target."""

from typing import TypeVar

from pants.build_graph.address import Address
from pants.engine.target import Target

from gusset.backend import engine
from gusset.errors import GussetError

T = TypeVar("T", bound=Target)


async def address_in(spec: str, owner: Address, alias: str) -> Address:
    return await engine.address(spec, owner, f"the `{alias}` field of {owner}")


async def target_in(spec: str, owner: Address, alias: str) -> Target:
    return await engine.target(
        await address_in(spec, owner, alias), f"the `{alias}` field of {owner}"
    )


async def referenced(spec: str, owner: Address, alias: str, expected: type[T]) -> T:
    target = await target_in(spec, owner, alias)
    if not isinstance(target, expected):
        raise GussetError(
            f"{owner}: `{alias}` names {target.address}, which is a `{target.alias}`. "
            f"Give the address of a target of type `{expected.alias}`."
        )
    return target
