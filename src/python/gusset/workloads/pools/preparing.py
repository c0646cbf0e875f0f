"""All that a pool needs before it asks for a node: a cluster that answers, and an image."""

from dataclasses import replace
from pathlib import Path

from gusset.images.bases.sites import VENV
from gusset.model import codec
from gusset.model.hardware import Need
from gusset.model.images.image import FILES, ImageRequest
from gusset.model.references import Reference
from gusset.model.tests.run import OnCluster, PytestRun
from gusset.model.workloads.pools import NodeKind
from gusset.model.workloads.workload import ApptainerImage, Cluster, KubernetesCluster
from gusset.store.context import Context
from gusset.testing import lookups
from gusset.workloads.cluster_images import deliver
from gusset.workloads.launchers.interface import Client
from gusset.workloads.launchers.kubernetes import serves_jobsets


def node_kind(
    context: Context, run: PytestRun, place: OnCluster, need: Need, size: int, virtualenv: Path
) -> NodeKind:
    cluster, image = place.cluster, None
    if isinstance(cluster, KubernetesCluster):
        client = Client(cluster.address, context.machine.user_environ)
        jobset = serves_jobsets(cluster, client, run.name)
        cluster = replace(cluster, api="jobset" if jobset else "job")
    if place.is_made_for_it:
        assert isinstance(place.image, ImageRequest)
        image = _with_the_hook(context, run, place.image, cluster)
    elif place.image:
        image = deliver(context, place.image, cluster)
    return NodeKind(cluster, need, size, image, str(virtualenv), place.directory)


def _with_the_hook(
    context: Context, run: PytestRun, image: ImageRequest, cluster: Cluster
) -> Reference | ApptainerImage:
    """Deliver an image that has what every test's environment has beside its packages."""
    additions = lookups.additions(run.environment)
    with context.store.scratch() as inputs:
        for name, text in additions.items():
            (path := inputs / "0" / FILES / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        files = tuple((f"/{VENV}/{name}", name) for name in sorted(additions))
        stage = replace(image.stages[0], files=files, files_digest=codec.digest(additions))
        image = replace(image, stages=(stage,))
        return deliver(context, image, cluster, inputs=inputs)
