"""What was built, as JSON for tools and as a table for people."""

from __future__ import annotations

import textwrap
from typing import Any

from gusset.images import oci
from gusset.images.build import Built
from gusset.store.progress import size_text

FORMAT = 1


def document(address: str, built: Built) -> dict[str, Any]:
    images = built.images
    layers = [
        {**vars(layer), "platform": image.platform.name}
        for image in images
        for layer in image.layers
    ]
    return {
        "format": FORMAT,
        "target": address,
        "digest": oci.root_document(images).digest,
        "platforms": {image.platform.name: image.manifest.digest for image in images},
        "size": sum(layer["size"] for layer in layers),
        "unpacked_size": sum(layer["unpacked_size"] for layer in layers),
        "layers": layers,
    }


def table(built: Built) -> str:
    images, written = built.images, built.written
    lines = [f"Digest: {oci.root_document(images).digest}"]
    for image in images:
        total = size_text(sum(layer.size for layer in image.layers))
        lines.append(f"{image.platform.name}: {total} in {len(image.layers)} layers")
        lines += [
            f"  {size_text(layer.size):>9}  {'built ' if layer.digest in written else 'reused'}  "
            + textwrap.shorten(layer.contents, 64, placeholder=" ...")
            for layer in image.layers
        ]
    return "\n".join([*lines, *built.notes])
