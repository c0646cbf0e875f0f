"""Bringing an image to where a cluster's nodes can get it: a registry, or a SIF file."""

import subprocess
from dataclasses import replace
from pathlib import Path

from gusset.errors import GussetError
from gusset.images import oci, runtimes
from gusset.images.build import build
from gusset.images.layouts import write_layout
from gusset.images.registry import pull
from gusset.model import codec
from gusset.model.images.image import INPUTS, ImageRequest, RunnableImage
from gusset.model.platforms import host_platform
from gusset.model.references import Reference
from gusset.model.workloads.workload import ApptainerImage, Cluster
from gusset.store.context import Context
from gusset.workloads.launchers.interface import Client


def deliver(
    context: Context,
    image: RunnableImage,
    cluster: Cluster,
    *,
    send: bool = True,
    inputs: Path = Path(INPUTS),
) -> Reference | ApptainerImage:
    """Without `send`, only work out what the image would be called there."""
    if cluster.needs_registry:
        return runtimes.to_registry(context, image, cluster.registry, send=send, inputs=inputs)
    environ = context.machine.user_environ
    program = Client(cluster.address, environ).find("apptainer") if send else ""
    if isinstance(image, ImageRequest):
        name, whole = (
            image.name,
            runtimes.for_this_machine(build(context, image, inputs), image.name),
        )
    else:
        name, whole = str(image), _pulled(context, image, cluster.address, with_layers=False)
    key = codec.digest([layer.digest for layer in whole.layers])

    def convert(path: Path) -> None:
        context.progress.say(f"Converting {name} for Apptainer")
        if isinstance(image, Reference):
            _pulled(context, image, cluster.address, with_layers=True)
        with context.store.scratch() as scratch:
            write_layout(context.store, [replace(whole, settings={})], "image", scratch / "layout")
            done = subprocess.run(
                [program, "--silent", "build", "--disable-cache", path, "oci:layout"],
                cwd=scratch,
                env={"APPTAINER_TMPDIR": str(scratch), **environ},  # A login node's /tmp is small.
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
            )
        if done.returncode:
            raise GussetError(
                f"Apptainer could not convert {name}: {done.stderr.strip()[-1000:]}\nCheck that "
                "`apptainer build` works here, and that the store's disk has room."
            )

    path = context.store.ensure("sifs", key, convert) if send else context.store.path("sifs", key)
    variables = tuple(text.partition("=")[::2] for text in whole.settings.get("Env") or ())
    return ApptainerImage(str(path), whole.settings.get("WorkingDir") or "/", variables)


def _pulled(context: Context, image: Reference, origin: str, *, with_layers: bool) -> oci.Image:
    platform = host_platform()
    pin = pull.resolve(context, image.at(image.digest), (platform.name,), origin)[platform.name]
    found = pull.pull(context, image.at(pin.digest), origin, lambda _: not with_layers)
    return oci.Image(platform, found.layers, found.config.get("config") or {})
