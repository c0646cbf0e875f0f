"""`./pants publish`."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass

from pants.base.build_root import BuildRoot
from pants.build_graph.address import Address
from pants.core.goals.publish import (
    PublishFieldSet,
    PublishOutputData,
    PublishPackages,
    PublishProcesses,
    PublishRequest,
)
from pants.core.util_rules.distdir import DistDir
from pants.engine.internals.session import RunId
from pants.engine.process import InteractiveProcess
from pants.engine.rules import Rule, collect_rules, rule
from pants.engine.target import AllTargets, Target
from pants.engine.unions import UnionRule

from gusset import codec
from gusset.backend import engine, programs
from gusset.backend.bases import chain_of
from gusset.backend.dist import Place
from gusset.backend.options import GussetOptions
from gusset.backend.targets import images as fields
from gusset.backend.targets.bases import BaseImageTarget
from gusset.errors import GussetError
from gusset.images import tags
from gusset.images.references import Reference, has_host, local_name
from gusset.images.registry.spec import PushRequest
from gusset.images.spec import SUMMARY_SUFFIX


class PublishImageRequest(PublishRequest):  # type: ignore[type-arg]
    pass


@dataclass(frozen=True)
class PublishImageFieldSet(PublishFieldSet):  # type: ignore[type-arg]
    publish_request_type = PublishImageRequest
    required_fields = (fields.RepositoryField,)

    @classmethod
    def opt_out(cls, tgt: Target) -> bool:
        """Pants builds every image that it is to publish, even one whose push is then skipped."""
        return tgt[fields.SkipPushField].value


def _destination(image: Target, options: GussetOptions) -> Reference | None:
    name = image[fields.RepositoryField].value or local_name(image.address.target_name)
    origin = f"{image.address}: `repository`"
    if not has_host(name):
        if not options.registry:
            return None
        name, origin = f"{options.registry.rstrip('/')}/{name}", f"{origin} or [gusset].registry"
    reference = Reference.parse(name, origin)
    if not has_host(name):  # A slip must not publish to a public registry.
        raise GussetError(
            f"[gusset].registry is {options.registry!r}. Start it with a host, as in "
            "registry.example.com/team."
        )
    if reference.tag or reference.digest:
        raise GussetError(f"{origin} holds a tag or a digest. Put tags in `image_tags`.")
    return reference


def _refuse_shared_tags(image: Target, targets: Iterable[Target], options: GussetOptions) -> None:
    def names(each: Target) -> set[str]:
        templates = each[fields.ImageTagsField].value or ()
        own = (tag.replace("{name}", local_name(each.address.target_name)) for tag in templates)
        return {f"{_destination(each, options)}:{tag}" for tag in own if "{digest}" not in tag}

    for other in filter(PublishImageFieldSet.is_applicable, targets):
        for name in sorted(names(image) & names(other)) if other != image else ():
            raise GussetError(
                f"{image.address} and {other.address} would both be published as {name}. Give one "
                "another `repository`, or other `image_tags`."
            )


@dataclass(frozen=True, eq=False)
class Claims:
    """The image and the digest that each name is to get in this run.

    The rule for one image is not told which others were selected, but all such rules finish before
    the first push starts.
    """

    by_name: dict[str, tuple[Address, str]]

    def take(self, name: str, address: Address, digest: str) -> None:
        other, its_digest = self.by_name.setdefault(name, (address, digest))
        if other != address and its_digest != digest:
            raise GussetError(
                f"{' and '.join(sorted(map(str, (address, other))))} would both be published as "
                f"{name}. Put {{name}} in the tags, or publish one of them."
            )


@rule
def claims_of_run(_: RunId) -> Claims:
    return Claims({})


@rule
async def publish_image(
    request: PublishImageRequest,
    options: GussetOptions,
    root: BuildRoot,
    dist: DistDir,
    targets: AllTargets,
    claims: Claims,
) -> PublishProcesses:
    address = request.field_set.address
    image = await engine.target(address, str(address))
    destination = _destination(image, options)
    if not destination:
        raise GussetError(
            f"{address} has no registry to go to.\n"
            'Set registry = "registry.example.com/team" under [gusset] in pants.toml, pass '
            "--gusset-registry, or start the image's `repository` with a host."
        )
    if not options.image_tags:
        _refuse_shared_tags(image, targets, options)
    chain = await chain_of(image)
    relatives = [_destination(parent, options) for parent in chain.images[-2::-1]]
    relatives += [chain.base.spec().reference] if isinstance(chain.base, BaseImageTarget) else []

    place = Place.of(address, root, dist)
    outputs = await engine.contents(request.packages[0].digest)
    summary = json.loads(outputs[place.stem + SUMMARY_SUFFIX])
    # One process for the whole run, so that all images have one date, also around midnight.
    checkout = await programs.succeed(
        await programs.process("describe_checkout", (), "Find the date and the commit")
    )
    push = PushRequest(
        address.spec,
        place.absolute(".oci"),
        summary["digest"],
        destination,
        tags.expand(
            options.image_tags or image[fields.ImageTagsField].value or (),
            "--gusset-image-tags" if options.image_tags else f"{address}: `image_tags`",
            local_name(address.target_name),
            summary["digest"],
            codec.loads(tags.Checkout, checkout.stdout),
        ),
        docker_format=image[fields.ManifestFormatField].value == "docker",
        platform_tags=image[fields.PlatformTagsField].value,
        relatives=tuple(filter(None, relatives)),
    )
    platforms = summary["platforms"] if push.platform_tags else ()
    names = [*push.tags, *(tags.for_platform(tag, each) for tag in push.tags for each in platforms)]
    for tag in names:
        claims.take(f"{destination}:{tag}", address, push.digest)
    process = await programs.process("push_image", push, f"Push {address}")
    package = PublishPackages(
        tuple(f"{destination}:{tag}" for tag in names),
        InteractiveProcess.from_process(process),
        data=PublishOutputData({} if push.docker_format else {"digest": push.digest}),
    )
    return PublishProcesses([package])


def rules() -> Iterable[Rule | UnionRule]:
    return [*collect_rules(), *PublishImageFieldSet.rules()]
