"""Getting an image to where a test will run."""

from __future__ import annotations

from gusset.images import oci, runtimes
from gusset.images.build import build
from gusset.images.containers import Loaded
from gusset.images.layouts import write_layout
from gusset.images.references import Reference, local_name
from gusset.images.registry.push import push
from gusset.images.registry.spec import PushRequest
from gusset.images.runnable import RunnableImage
from gusset.store.fetch import Fetcher


def to_runtime(fetcher: Fetcher, image: RunnableImage) -> Loaded:
    runtime = runtimes.find(fetcher.machine)
    if image.outside:
        return Loaded(runtime, runtimes.pull(fetcher, runtime, image.outside[0]))
    (request,) = image.ours
    return Loaded(runtime, runtimes.load(fetcher, runtime, build(fetcher, request), request.name))


def to_registry(fetcher: Fetcher, image: RunnableImage, registry: str, *, send: bool) -> Reference:
    """Return the reference, by digest, that it has there, or would have."""
    if image.outside:
        return image.outside[0].at(image.outside[0].digest)
    (request,) = image.ours
    name = f"{registry.rstrip('/')}/{local_name(request.name)}"
    destination = Reference.parse(name, "The cluster's `registry`")
    images = build(fetcher, request).images
    digest = oci.root_document(images).digest
    if send:
        with fetcher.store.scratch() as scratch:
            write_layout(fetcher.store, images, request.name, scratch)
            # Registries delete what has no tag.
            tag = f"test-{oci.hex_of(digest)[:12]}"
            push(fetcher, PushRequest(request.address, str(scratch), digest, destination, (tag,)))
    return destination.at(digest)
