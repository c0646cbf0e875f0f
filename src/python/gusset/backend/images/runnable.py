"""The `image` of a test or a workload."""

from __future__ import annotations

from dataclasses import dataclass

from pants.build_graph.address import Address
from pants.engine.fs import EMPTY_DIGEST, Digest
from pants.engine.target import Target

from gusset.backend.images.bases import chain_of, resolve_digests
from gusset.backend.images.requests import prepare_image
from gusset.backend.options import GussetOptions
from gusset.backend.references import referenced
from gusset.backend.targets.bases import BaseImageTarget
from gusset.backend.targets.fields import TestImageField
from gusset.backend.targets.images import AcceleratorImage
from gusset.model.images.image import RunnableImage
from gusset.model.platforms import host_platform
from gusset.model.references import Reference, has_host


@dataclass(frozen=True)
class ImageInputs:
    image: RunnableImage
    inputs: Digest = EMPTY_DIGEST
    wheels: Digest = EMPTY_DIGEST


async def own_image(spec: str | None, owner: Address) -> Target | None:
    if not spec or (has_host(spec) and not spec.startswith(".")):
        return None
    return await referenced(spec, owner, "image", AcceleratorImage)


async def is_a_vendors(test: Target, options: GussetOptions) -> bool:
    """Say whether a test's image, or the base of that, comes from a registry."""
    ours = await own_image(options.test_image or test[TestImageField].value, test.address)
    if not ours:
        return True
    return bool(options.base) or isinstance((await chain_of(ours)).base, BaseImageTarget)


async def image_of(test: Target, options: GussetOptions, *, local: bool) -> ImageInputs:
    """Pin a test's image. Unless it is `local`, it has every platform that nodes may have."""
    spec = options.test_image or test[TestImageField].value or ""
    if ours := await own_image(spec, test.address):
        prepared = await prepare_image(ours.address, host_platform() if local else None)
        return ImageInputs(prepared.request, prepared.inputs, prepared.wheels)
    origin = "--gusset-test-image" if options.test_image else f"{test.address}: `image`"
    reference = Reference.parse(spec, origin)
    if not reference.digest:
        (reference,) = await resolve_digests(reference, [host_platform()] if local else [], origin)
    return ImageInputs(reference.at(reference.digest))
