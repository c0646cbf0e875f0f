"""`./pants package`."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass

from pants.base.build_root import BuildRoot
from pants.core.goals.package import BuiltPackage, BuiltPackageArtifact, PackageFieldSet
from pants.core.util_rules.distdir import DistDir
from pants.engine.rules import Rule, collect_rules, rule
from pants.engine.unions import UnionRule
from pants.util.logging import LogLevel

from gusset.backend import engine, programs
from gusset.backend.imports import imported_packages
from gusset.backend.locks import read_lock, require_platform
from gusset.backend.references import follow
from gusset.backend.stacks import stack_of
from gusset.backend.targets.fields import StackField
from gusset.backend.targets.images import (
    BaseField,
    DebianBaseTarget,
    ImagePlatformsField,
    MaxLayerSizeField,
)
from gusset.images.debian.spec import DebianPins, pins_file
from gusset.images.spec import CODE_DIRECTORY, ImageRequest, Variant
from gusset.platforms import PLATFORMS, host_platform


@dataclass(frozen=True)
class ImageFieldSet(PackageFieldSet):
    required_fields = (StackField, BaseField)

    stack: StackField
    base: BaseField
    platforms: ImagePlatformsField
    max_layer_size: MaxLayerSizeField


@rule(desc="Build an image", level=LogLevel.DEBUG)
async def package_image(image: ImageFieldSet, root: BuildRoot, dist: DistDir) -> BuiltPackage:
    stack = await stack_of(image.stack)
    base = (await follow(image.base, DebianBaseTarget)).spec()
    stack_lock, _ = await read_lock(stack)
    base_lock, _ = await read_lock(base)
    closure = await engine.closure([image.address])

    variants, wheels = [], []
    for platform in (PLATFORMS[name] for name in image.platforms.value or ()):
        locked = await engine.locked(stack, platform)
        packages = locked.slicer.shipped()
        await imported_packages(image.address, closure, stack, frozenset(p.name for p in packages))
        require_platform(base, base.platforms, platform)
        pins = base_lock.json(pins_file(platform), DebianPins)
        installable = await engine.installable(stack, platform, locked.interpreter, packages)
        variants.append(Variant(platform.name, pins, installable.environment))
        wheels.append(installable.wheels)

    code = await engine.without_source_roots(await engine.python_sources(closure))
    name = image.address.target_name + image.address.parameters_repr
    stem = os.path.join(image.address.spec_path, name)
    builder = await engine.program("build_image")
    request = ImageRequest(
        address=image.address.spec,
        tag=image.address.target_name,
        accelerator=stack.accelerator,
        variants=tuple(variants),
        compiler=stack_lock.interpreter(host_platform()),
        code_digest=code.digest.fingerprint,
        builder_digest=builder.digest.fingerprint,
        max_layer_size=image.max_layer_size.value,
        layout=os.path.join(root.path, dist.relpath, f"{stem}.oci"),
        summary=f"{stem}.json",
    )
    # Never cached, because the layout in dist/ is a side effect: Pants can write only what passes
    # through its own store, and gigabytes should not. Gusset's store remembers the layers.
    result = await programs.succeed(
        await programs.process(
            "build_image",
            request,
            f"Build the image {image.address}",
            inputs=await engine.prefixed(code.digest, CODE_DIRECTORY)
            if code.files
            else code.digest,
            wheels=await engine.merged(*wheels),
            output_files=[request.summary],
        )
    )
    lines = (f"Wrote {dist.relpath / stem}.oci", *result.stdout.decode().splitlines())
    return BuiltPackage(result.output_digest, (BuiltPackageArtifact(request.summary, lines),))


def rules() -> Iterable[Rule | UnionRule]:
    return [*collect_rules(), UnionRule(PackageFieldSet, ImageFieldSet)]
