"""Where a test runs: on this machine, in an image, or on a cluster's node."""

from __future__ import annotations

from dataclasses import dataclass

from pants.engine.fs import EMPTY_DIGEST, Digest
from pants.engine.target import Target

from gusset.backend.code import key
from gusset.backend.execution.options import TestOptions
from gusset.backend.images.runnable import image_of
from gusset.backend.stacks.sandboxes import pinned_system, sandbox_of
from gusset.backend.targets.fields import TestImageField
from gusset.model.hardware import Need
from gusset.model.images.image import Base, ImageRequest, Settings, Stage, Variant
from gusset.model.platforms import host_platform
from gusset.model.references import has_host
from gusset.model.sandboxes import Sandbox
from gusset.model.stacks.downloads import Download
from gusset.model.stacks.pins import Environment
from gusset.model.tests.run import InImage, OnCluster, OnThisMachine, Place
from gusset.model.workloads.workload import KubernetesCluster, SlurmCluster


@dataclass(frozen=True)
class PinnedPlace:
    place: Place
    system: Sandbox | None = None  # Its Debian packages, where Gusset chooses them.
    inputs: Digest = EMPTY_DIGEST  # What its image is built from.
    wheels: Digest = EMPTY_DIGEST


def cluster_problem(
    test: Target, cluster: KubernetesCluster | SlurmCluster, options: TestOptions
) -> str:
    image = test[TestImageField].value and (options.gusset.test_image or test[TestImageField].value)
    if options.test.debug:
        return f"--debug needs a terminal, and it would run on {cluster.address}. Leave one out."
    if options.gusset.keep_writes:
        return f"--gusset-keep-writes cannot fetch files from {cluster.address}. Leave one out."
    if image and not cluster.needs_image:
        return f"It has an `image`, but {cluster.address} runs no containers. Set its `container`."
    if cluster.needs_registry and not (has_host(image or "") or has_host(f"{cluster.registry}/")):
        return (
            f"{cluster.address} has no registry to push the test's image to. Set its `registry`, "
            'or [gusset].registry, as in "registry.example.com/team".'
        )
    return ""


async def place_of(
    test: Target,
    cluster: KubernetesCluster | SlurmCluster | None,
    system_packages: tuple[str, ...],
    options: TestOptions,
) -> PinnedPlace:
    logs = f"{options.dist}/workloads"
    if test.get(TestImageField).value:
        image = await image_of(test, options.gusset, local=not cluster)
        place: Place = InImage(image.image, options.gusset.shm_size)
        if cluster:
            place = OnCluster(cluster, logs, image.image)
        return PinnedPlace(place, None, image.inputs, image.wheels)
    if cluster and cluster.needs_image:
        system, _ = await pinned_system(system_packages)
        return PinnedPlace(OnCluster(cluster, logs, is_made_for_it=True), system)
    if cluster:
        return PinnedPlace(OnCluster(cluster, logs))
    sandbox = await sandbox_of(test, system_packages)
    return PinnedPlace(OnThisMachine(sandbox), sandbox)


async def image_made_for(
    environment: Environment,
    downloads: tuple[Download, ...],
    need: Need,
    system_packages: tuple[str, ...],
) -> ImageRequest:
    """Describe an image of a test's environment, on the system that its sandbox would have.

    It holds no code and no test's address, so that all tests of a stack share it through any edit.
    """
    _, pins = await pinned_system(system_packages)
    stage = Stage(
        environment.stack,
        system_packages,
        settings=Settings(optional_libraries=("*",)),  # As in a sandbox, the test finds that out.
        downloads=downloads,
    )
    return ImageRequest(
        name=f"{environment.stack.rpartition(':')[2]}-tests",
        accelerator=need.accelerator,
        stages=(stage,),
        variants=(Variant(host_platform().name, Base("the sandbox", pins), (environment,)),),
        compiler=environment.interpreter,
        builder_digest=key("gusset.images.build"),
    )
