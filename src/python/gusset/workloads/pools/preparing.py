"""All that a pool needs before it asks for a node: a cluster that answers, and a pushed image."""

from dataclasses import replace
from pathlib import Path

from gusset.images import runtimes
from gusset.images.bases.sites import VENV
from gusset.model import codec
from gusset.model.images.image import FILES, ImageRequest
from gusset.model.pools import ClusterTestRequest, PoolRequest
from gusset.model.references import Reference
from gusset.model.workloads.workload import KubernetesCluster
from gusset.store.context import Context
from gusset.testing import lookups
from gusset.workloads.launchers.interface import Client
from gusset.workloads.launchers.kubernetes import serves_jobsets


def pool_for(
    context: Context, request: ClusterTestRequest, devices: int, virtualenv: Path
) -> PoolRequest:
    cluster, image = request.cluster, None
    if isinstance(cluster, KubernetesCluster):
        client = Client(cluster.address, context.machine.user_environ)
        jobset = serves_jobsets(cluster, client, request.run.name)
        cluster = replace(cluster, api="jobset" if jobset else "job")
    if request.is_made_for_it:
        assert isinstance(request.image, ImageRequest)
        image = _with_the_hook(context, request, request.image)
    elif request.image:
        image = runtimes.to_registry(context, request.image, cluster.registry, send=True)
    accelerator = request.run.need.accelerator
    return PoolRequest(cluster, accelerator, devices, image, str(virtualenv), request.directory)


def _with_the_hook(context: Context, request: ClusterTestRequest, image: ImageRequest) -> Reference:
    """Push an image that has what every test's environment has beside its packages."""
    additions = lookups.additions(request.run.environment)
    with context.store.scratch() as inputs:
        for name, text in additions.items():
            (path := inputs / "0" / FILES / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        files = tuple((f"/{VENV}/{name}", name) for name in sorted(additions))
        stage = replace(image.stages[0], files=files, files_digest=codec.digest(additions))
        image, registry = replace(image, stages=(stage,)), request.cluster.registry
        return runtimes.to_registry(context, image, registry, send=True, inputs=inputs)
