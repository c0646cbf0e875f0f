"""`./pants publish`."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace

from pants.base.build_root import BuildRoot
from pants.core.goals.publish import (
    PublishFieldSet,
    PublishOutputData,
    PublishPackages,
    PublishProcesses,
    PublishRequest,
)
from pants.core.util_rules.distdir import DistDir
from pants.engine.env_vars import CompleteEnvironmentVars
from pants.engine.internals.session import RunId
from pants.engine.process import InteractiveProcess
from pants.engine.rules import rule
from pants.engine.target import AllTargets, Target

from gusset.backend import engine, processes
from gusset.backend.dist import DistPaths
from gusset.backend.images.bases import chain_of
from gusset.backend.options import GussetOptions
from gusset.backend.targets import images as fields
from gusset.backend.targets.bases import BaseImageTarget
from gusset.errors import GussetError
from gusset.git import git, head
from gusset.model.bases import PushRequest
from gusset.model.images import tags
from gusset.model.images.image import PARTIAL_SUFFIX, SUMMARY_SUFFIX
from gusset.model.images.tags import Claims
from gusset.model.references import Reference, local_name


class PublishImageRequest(PublishRequest):  # type: ignore[type-arg]
    pass


@dataclass(frozen=True)
class PublishImageFieldSet(PublishFieldSet):  # type: ignore[type-arg]
    publish_request_type = PublishImageRequest
    required_fields = (fields.RepositoryField,)

    @classmethod
    def opt_out(cls, tgt: Target) -> bool:
        """Leave out `skip_push` images here, since Pants builds all that it is to publish."""
        return tgt[fields.SkipPushField].value


def destination_of(image: Target, options: GussetOptions) -> Reference | None:
    name = image[fields.RepositoryField].value or local_name(image.address.target_name)
    return tags.destination(image.address.spec, name, options.registry)


async def relatives_of(image: Target, options: GussetOptions) -> tuple[Reference, ...]:
    """List the repositories of an image's base and of the images below it, to mount blobs from."""
    chain = await chain_of(image)
    relatives = [destination_of(parent, options) for parent in chain.images[-2::-1]]
    relatives += [chain.base.spec().reference] if isinstance(chain.base, BaseImageTarget) else []
    return tuple(filter(None, relatives))


def _refuse_shared_tags(image: Target, targets: Iterable[Target], options: GussetOptions) -> None:
    def names(target: Target) -> set[str]:
        templates = target[fields.ImageTagsField].value or ()
        own = tags.independent_of_content(templates, local_name(target.address.target_name))
        return {f"{destination_of(target, options)}:{tag}" for tag in own}

    for other in filter(PublishImageFieldSet.is_applicable, targets):
        if other != image and (shared := names(image) & names(other)):
            raise GussetError(
                f"{image.address} and {other.address} would both be published as {min(shared)}. "
                "Give one another `repository`, or other `image_tags`."
            )


@rule
def claims_of_run(_: RunId) -> Claims:
    """The rule for one image is not told which others were selected, but all such rules finish
    before the first push starts."""
    return Claims({})


@rule
def checkout_of_run(_: RunId, root: BuildRoot, environ: CompleteEnvironmentVars) -> tags.Checkout:
    """Read the date and commit once in a run, so that all its images get the same tags."""
    commit = head(root.path, environ)
    dirty = commit and git(root.path, environ, "status", "--porcelain", "--untracked-files=no")
    return tags.Checkout(time.strftime("%Y-%m-%d", time.gmtime()), commit, bool(dirty))


@rule
async def publish_image(
    request: PublishImageRequest,
    options: GussetOptions,
    root: BuildRoot,
    dist: DistDir,
    targets: AllTargets,
    claims: Claims,
    checkout: tags.Checkout,
) -> PublishProcesses:
    address = request.field_set.address
    image = await engine.target(address, str(address))
    destination = destination_of(image, options)
    if not destination:
        raise GussetError(
            f"{address} has no registry to go to.\n"
            'Set registry = "registry.example.com/team" under [gusset] in pants.toml, pass '
            "--gusset-registry, or start the image's `repository` with a host."
        )
    if not options.image_tags:
        _refuse_shared_tags(image, targets, options)
    place = DistPaths.of(address, root, dist)
    outputs = await engine.contents(request.packages[0].digest)
    summary = json.loads(outputs[place.stem + SUMMARY_SUFFIX])
    push = PushRequest(
        address.spec,
        place.absolute(PARTIAL_SUFFIX if summary["partial"] else ".oci"),
        summary["digest"],
        destination,
        tags.expand(
            options.image_tags or image[fields.ImageTagsField].value or (),
            "--gusset-image-tags" if options.image_tags else f"{address}: `image_tags`",
            local_name(address.target_name),
            summary["digest"],
            replace(checkout, dirty=checkout.dirty or bool(summary["untracked"])),
        ),
        docker_format=image[fields.ManifestFormatField].value == "docker",
        platform_tags=image[fields.PlatformTagsField].value,
        relatives=await relatives_of(image, options),
    )
    platforms = summary["platforms"] if push.platform_tags else ()
    names = list(push.tags)
    names += (tags.for_platform(tag, platform) for tag in push.tags for platform in platforms)
    for tag in names:
        claims.take(f"{destination}:{tag}", address.spec, push.digest)
    call = await processes.prepare(push, f"Push {address}")
    package = PublishPackages(
        tuple(f"{destination}:{tag}" for tag in names),
        InteractiveProcess.from_process(call.process),
        data=PublishOutputData({} if push.docker_format else {"digest": push.digest}),
    )
    return PublishProcesses([package])


EXTRA_RULES = [*PublishImageFieldSet.rules()]
