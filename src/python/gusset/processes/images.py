"""The processes that build, run and publish images. None is cached: the store remembers layers."""

import sys
from dataclasses import replace
from pathlib import Path

from gusset.files import write_atomically
from gusset.images import layouts, oci, record, runtimes
from gusset.images.build import build, compare
from gusset.images.containers import Container, command_line
from gusset.images.earlier import EarlierImages
from gusset.images.registry import pull
from gusset.images.registry.push import push as push_layout
from gusset.images.registry.push import pushing_early
from gusset.model import codec
from gusset.model.bases import PushRequest, ResolveRequest
from gusset.model.codec import Pairs
from gusset.model.images.image import (
    LAYER_RECORDS,
    PARTIAL_SUFFIX,
    SBOM_SUFFIX,
    SUMMARY_SUFFIX,
    LoadRequest,
    PackageRequest,
)
from gusset.model.references import local_name
from gusset.store import parallel
from gusset.store.context import Context
from gusset.store.progress import Progress
from gusset.vendors.cpu import CPU
from gusset.vendors.registry import ACCELERATORS


def package(context: Context, request: PackageRequest) -> str:
    parallel.share_one_heap()
    image, directory, destination = request.image, Path(request.layout), request.destination
    cached = sorted(Path(".gusset", LAYER_RECORDS).absolute().glob("*/*"))
    earlier = EarlierImages(context, destination, request.tags, cached) if destination else None
    if destination and earlier and not request.rebuild:
        with pushing_early(
            context, destination, earlier.answering, request.relatives
        ) as start_pushing:
            built = build(context, image, earlier=earlier, finished=start_pushing)
    else:
        built = build(context, image)
    if request.rebuild and earlier:
        count = compare(built, earlier, image.address)
        context.progress.warn(
            f"{image.address}: {count} layers agree with earlier images' records."
        )
    origins = codec.dumps(built.origins).encode()
    for_the_cache = Path(context.machine.handoff, LAYER_RECORDS)
    write_atomically({for_the_cache / key: origins for key in request.record_keys})
    blobs = (oci.hex_of(layer.digest) for each in built.images for layer in each.layers)
    partial = not all(context.store.blob(name).exists() for name in blobs)
    whole, part = directory, directory.with_suffix(PARTIAL_SUFFIX)
    layouts.remove_layout(whole if partial else part)  # It would be out of date.
    place = part if partial else whole
    layout = layouts.write_layout(context.store, built.images, image.name, place, partial=partial)
    documents = {
        SUMMARY_SUFFIX: {
            **built.summary(image.address),
            **vars(request.provenance),
            "partial": partial,
        },
        SBOM_SUFFIX: record.bill_of_materials(built.records, layout.root.digest),
    }
    # Beside the layout too: `publish` rewrites that, and has Pants write none of the outputs.
    write_atomically(
        {
            Path(stem + suffix): f"{codec.dumps(document, indent=2)}\n".encode()
            for suffix, document in documents.items()
            for stem in (request.stem, str(directory.with_suffix("")))
        }
    )
    lines = [built.table()]
    if request.archive:
        for platform in (each.platform for each in built.images):
            suffix = f"-{platform.slug}.tar" if len(built.images) > 1 else ".tar"
            path = directory.with_name(directory.stem + suffix)
            layouts.write_archive(layout, platform.name, f"{local_name(image.name)}:latest", path)
            lines.append(f"Wrote {path.name} beside it, for `docker load`")
    return "\n".join(lines)


def load(context: Context, request: LoadRequest) -> tuple[str, ...]:
    *below, last = request.image.stages
    # So that Ctrl-C and SIGTERM end the program.
    if all(stage.settings.init is None for stage in request.image.stages):
        last = replace(last, settings=replace(last.settings, init=True))
    loaded = runtimes.to_runtime(context, replace(request.image, stages=(*below, last)))
    container = Container(
        loaded.image,
        variables=request.variables,
        vendor=ACCELERATORS[request.image.accelerator] if request.devices else CPU,
        devices=request.devices,
        shm_size=request.shm_size,
        interactive=True,
        arguments=request.arguments,
    )
    return tuple(command_line(loaded.runtime, container))


def resolve(context: Context, request: ResolveRequest) -> Pairs:
    pins = pull.resolve(context, request.reference, request.platforms, request.origin)
    return tuple((platform, pin.digest) for platform, pin in pins.items())


def push(context: Context, request: PushRequest) -> None:
    """Push an image from a process in the foreground, which reports as it goes."""
    try:
        digest = push_layout(replace(context, progress=Progress(sys.stderr.write)), request)
    except KeyboardInterrupt:
        print("Interrupted. Publishing again sends only what is missing.", file=sys.stderr)
        raise
    print(request.destination.at(digest))
