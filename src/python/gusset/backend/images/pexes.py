"""From an `accelerator_pex` to a PEX in dist/."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from pants.engine.fs import Digest
from pants.engine.target import FieldSet

from gusset.backend import engine, processes
from gusset.backend.dist import DistPaths
from gusset.backend.images.shipped_imports import check_shipped_imports
from gusset.backend.images.shipping import shipment_of
from gusset.backend.images.shipping_checks import check_local_sources
from gusset.backend.inputs.environments import contents_of
from gusset.backend.inputs.project_builds import with_metadata
from gusset.backend.inputs.shadows import Shadow, announce, shadows_of
from gusset.backend.stacks.builds import installable_of
from gusset.backend.stacks.declarations import stack_of
from gusset.backend.stacks.locks import host_interpreter, locked_stack
from gusset.backend.targets import pexes as fields
from gusset.backend.targets.fields import ExcludeDataField, StackField
from gusset.model.images.pexes import CODE_DIRECTORY, PexLayout, PexRequest
from gusset.model.platforms import PLATFORMS
from gusset.model.stacks.pins import Environment


@dataclass(frozen=True)
class PexFields(FieldSet):
    required_fields = (fields.PexEntryPointField,)

    stack: StackField
    entry_point: fields.PexEntryPointField
    platform: fields.PexPlatformField
    layout: fields.PexLayoutField
    args: fields.PexArgsField
    env: fields.PexEnvField
    exclude_data: ExcludeDataField


def _without(shadows: Iterable[Shadow], environment: Environment) -> Environment:
    """Omit the shadowed modules from packages, since a PEX has them and your code in one place."""
    pins = {pin.name: pin for pin in environment.packages}
    for shadow in shadows:
        pin, stem = pins[shadow.package], shadow.module.replace(".", "/")
        globs = (f"{stem}/*", f"{stem}.py", f"{stem}.so", f"{stem}.*.so")
        pins[pin.name] = replace(pin, omitted=(*pin.omitted, *globs))
    return replace(environment, packages=tuple(pins.values()))


async def build_pex(pex: PexFields, place: DistPaths) -> tuple[PexRequest, Digest]:
    """Build a PEX in dist/. Returns its request, and the digest of its summary."""
    stack, platform = await stack_of(pex.stack), PLATFORMS[pex.platform.value]
    locked = await locked_stack(stack, platform)
    packages = locked.slicer.shipped()
    roots = await engine.dependencies(await engine.target(pex.address, str(pex.address)))
    code = await shipment_of(pex.address, roots, stack, pex.exclude_data.value)
    await check_local_sources(pex.address, stack)
    installable = await installable_of(locked, packages)
    contents, available = await contents_of(installable), {pin.name for pin in packages}
    await check_shipped_imports(pex.address, [code], (), locked, available, contents)
    shadows = await announce(await shadows_of(contents), stack.address, set(code.origins.values()))
    installable = replace(installable, environment=_without(shadows, installable.environment))
    installable = await with_metadata(installable, code.projects, platform)
    request = PexRequest(
        address=pex.address.spec,
        environment=installable.environment,
        platform=platform.name,
        entry_point=pex.entry_point.value or "",
        host_python=await host_interpreter(stack),
        destination=place.absolute(".pex"),
        summary=f"{place.stem}.json",
        layout=PexLayout(pex.layout.value),
        args=pex.args.value or (),
        env=tuple((pex.env.value or {}).items()),
        data=tuple(sorted(code.undeclared)),
    )
    # Never cached: as with an image, gigabytes are linked into dist/ without passing through Pants.
    call = await processes.prepare(
        request,
        f"Build the PEX {pex.address}",
        inputs=await engine.prefixed(await engine.written(code.code.values()), CODE_DIRECTORY),
        wheels=installable.wheels,
        output_files=[request.summary],
    )
    return request, (await processes.run_for_files(call))[1]
