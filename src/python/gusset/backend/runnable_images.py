"""The `image` of a test or a workload."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from pants.build_graph.address import Address
from pants.engine.fs import EMPTY_DIGEST, Digest
from pants.engine.rules import Rule, collect_rules, rule
from pants.engine.target import FieldSet, InferDependenciesRequest, InferredDependencies, Target
from pants.engine.unions import UnionRule

from gusset.backend.bases import resolved
from gusset.backend.images import prepare_image
from gusset.backend.options import GussetOptions
from gusset.backend.references import referenced
from gusset.backend.targets.fields import TestImageField
from gusset.backend.targets.images import AcceleratorImage
from gusset.images.references import Reference, has_host
from gusset.images.runnable import RunnableImage
from gusset.platforms import host_platform


@dataclass(frozen=True)
class ImageInputs:
    image: RunnableImage
    inputs: Digest = EMPTY_DIGEST
    wheels: Digest = EMPTY_DIGEST


async def own_image(spec: str | None, owner: Address) -> Target | None:
    if not spec or (has_host(spec) and not spec.startswith(".")):
        return None
    return await referenced(spec, owner, "image", AcceleratorImage)


async def image_of(test: Target, options: GussetOptions, *, local: bool) -> ImageInputs:
    """For a cluster it has all its platforms, since the nodes may have any."""
    spec = options.test_image or test[TestImageField].value or ""
    if ours := await own_image(spec, test.address):
        prepared = await prepare_image(ours.address, options, host_platform() if local else None)
        return ImageInputs(RunnableImage((prepared.request,)), prepared.inputs, prepared.wheels)
    origin = "--gusset-test-image" if options.test_image else f"{test.address}: `image`"
    reference = Reference.parse(spec, origin)
    if not reference.digest:
        (reference,) = await resolved(reference, [host_platform()] * local, origin)
    return ImageInputs(RunnableImage(outside=(reference.at(reference.digest),)))


@dataclass(frozen=True)
class ImageUserFieldSet(FieldSet):
    required_fields = (TestImageField,)

    image: TestImageField


class InferImage(InferDependenciesRequest):  # type: ignore[type-arg]
    infer_from = ImageUserFieldSet


@rule
async def infer_image(request: InferImage) -> InferredDependencies:
    ours = await own_image(request.field_set.image.value, request.field_set.address)
    return InferredDependencies([ours.address] if ours else [])


def rules() -> Iterable[Rule | UnionRule]:
    return [*collect_rules(), UnionRule(InferDependenciesRequest, InferImage)]
