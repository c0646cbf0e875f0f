"""`./pants package`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from pants.base.build_root import BuildRoot
from pants.core.goals.package import BuiltPackage, BuiltPackageArtifact, PackageFieldSet
from pants.core.util_rules.distdir import DistDir
from pants.engine.rules import Rule, collect_rules, rule
from pants.engine.unions import UnionRule
from pants.util.logging import LogLevel

from gusset.backend import programs
from gusset.backend.dist import Place
from gusset.backend.images import prepare_image
from gusset.backend.options import GussetOptions
from gusset.backend.pexes import PexFields, build_pex
from gusset.backend.targets.images import BaseField
from gusset.images.spec import SBOM_SUFFIX, SUMMARY_SUFFIX, PackageRequest


@dataclass(frozen=True)
class ImageFieldSet(PackageFieldSet):
    required_fields = (BaseField,)


@dataclass(frozen=True)
class PexFieldSet(PexFields, PackageFieldSet):
    pass


@rule(desc="Build an image", level=LogLevel.DEBUG)
async def package_image(
    target: ImageFieldSet, options: GussetOptions, root: BuildRoot, dist: DistDir
) -> BuiltPackage:
    image, place = (
        await prepare_image(target.address, options),
        Place.of(target.address, root, dist),
    )
    summary, sbom = place.stem + SUMMARY_SUFFIX, place.stem + SBOM_SUFFIX
    # Never cached, because the layout in dist/ is a side effect: Pants can write only what passes
    # through its own store, and gigabytes should not. Gusset's store remembers the layers.
    result = await programs.succeed(
        await programs.process(
            "build_image",
            PackageRequest(
                image.request, place.absolute(".oci"), place.stem, options.image_archive
            ),
            f"Build the image {target.address}",
            inputs=image.inputs,
            wheels=image.wheels,
            output_files=[summary, sbom],
        )
    )
    lines = (f"Wrote {place.relative('.oci')}", *result.stdout.decode().splitlines())
    artifacts = (BuiltPackageArtifact(sbom), BuiltPackageArtifact(summary, lines))
    return BuiltPackage(result.output_digest, artifacts)


@rule(desc="Build a PEX", level=LogLevel.DEBUG)
async def package_pex(target: PexFieldSet, root: BuildRoot, dist: DistDir) -> BuiltPackage:
    place = Place.of(target.address, root, dist)
    request, summary = await build_pex(target, place)
    lines = (f"Wrote {place.relative('.pex')}",)
    return BuiltPackage(summary, (BuiltPackageArtifact(request.summary, lines),))


def rules() -> Iterable[Rule | UnionRule]:
    field_sets = (ImageFieldSet, PexFieldSet)
    return [*collect_rules(), *(UnionRule(PackageFieldSet, each) for each in field_sets)]
