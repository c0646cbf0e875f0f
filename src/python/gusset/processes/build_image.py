"""Builds an image, links it into dist/ and prints its layers."""

from __future__ import annotations

from pathlib import Path

from gusset import codec
from gusset.images import oci, summary
from gusset.images.build import build
from gusset.images.cache import LayerCache
from gusset.images.spec import CODE_DIRECTORY, ImageRequest
from gusset.store.fetch import Fetcher
from gusset.store.files import write_atomically


def main(fetcher: Fetcher, request: str) -> int:
    image = codec.loads(ImageRequest, request)
    cache = LayerCache(fetcher, image.builder_digest, image.max_layer_size)
    images = build(cache, image, Path(CODE_DIRECTORY).absolute())
    oci.write_layout(fetcher.store, images, image.tag, Path(image.layout))
    document = codec.dumps(summary.document(image.address, images), indent=2)
    write_atomically({Path(image.summary): f"{document}\n".encode()})
    print(summary.table(images, cache.written))
    return 0
