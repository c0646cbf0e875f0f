"""From an `accelerator_pex` to a PEX in dist/."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from pants.engine.fs import Digest
from pants.engine.rules import Rule, collect_rules, rule
from pants.engine.target import FieldSet, InferDependenciesRequest, InferredDependencies
from pants.engine.unions import UnionRule

from gusset.backend import engine, programs
from gusset.backend.dist import Place
from gusset.backend.imports import imported_packages
from gusset.backend.locks import read_lock
from gusset.backend.stacks import stack_of
from gusset.backend.targets import pexes as fields
from gusset.backend.targets.fields import StackField
from gusset.pexes.spec import CODE_DIRECTORY, PexRequest
from gusset.platforms import PLATFORMS, host_platform


@dataclass(frozen=True)
class PexFields(FieldSet):
    required_fields = (fields.PexEntryPointField,)

    stack: StackField
    entry_point: fields.PexEntryPointField
    platform: fields.PexPlatformField
    layout: fields.PexLayoutField
    args: fields.PexArgsField
    env: fields.PexEnvField


async def build_pex(pex: PexFields, place: Place) -> tuple[PexRequest, Digest]:
    """Returns what was asked for, and the summary."""
    stack, platform = await stack_of(pex.stack), PLATFORMS[pex.platform.value]
    locked = await engine.locked(stack, platform)
    packages = locked.slicer.shipped()
    closure = await engine.closure([pex.address])
    available = frozenset(package.name for package in packages)
    await imported_packages(pex.address, closure, stack, available, strict=True)
    installable = await engine.installable(stack, platform, locked.interpreter, packages)
    code = await engine.without_source_roots(await engine.python_sources(closure))
    request = PexRequest(
        address=pex.address.spec,
        environment=installable.environment,
        platform=platform.name,
        entry_point=pex.entry_point.value or "",
        host_python=(await read_lock(stack))[0].interpreter(host_platform()),
        destination=place.absolute(".pex"),
        summary=f"{place.stem}.json",
        layout=pex.layout.value,
        args=pex.args.value or (),
        env=tuple((pex.env.value or {}).items()),
    )
    # Never cached: as with an image, gigabytes are linked into dist/ without passing through Pants.
    result = await programs.succeed(
        await programs.process(
            "build_pex",
            request,
            f"Build the PEX {pex.address}",
            inputs=await engine.prefixed(code.digest, CODE_DIRECTORY),
            wheels=installable.wheels,
            output_files=[request.summary],
        )
    )
    return request, result.output_digest


class InferEntryPoint(InferDependenciesRequest):  # type: ignore[type-arg]
    infer_from = PexFields


@rule
async def infer_entry_point(request: InferEntryPoint) -> InferredDependencies:
    module, _, function = (request.field_set.entry_point.value or "").partition(":")
    modules = [module] if function else [module, f"{module}.__main__"]
    owners = await engine.module_owners(modules if module else [])
    return InferredDependencies(address for each in owners for address in each.unambiguous)


def rules() -> Iterable[Rule | UnionRule]:
    return [*collect_rules(), UnionRule(InferDependenciesRequest, InferEntryPoint)]
