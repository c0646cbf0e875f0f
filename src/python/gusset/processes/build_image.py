"""Builds an image, links it into dist/ and prints its layers."""

from __future__ import annotations

from pathlib import Path

from gusset import codec
from gusset.images import layouts, record, summary
from gusset.images.build import build
from gusset.images.references import local_name
from gusset.images.spec import SBOM_SUFFIX, SUMMARY_SUFFIX, PackageRequest
from gusset.store.fetch import Fetcher
from gusset.store.files import write_atomically


def main(fetcher: Fetcher, text: str) -> int:
    request = codec.loads(PackageRequest, text)
    image, directory = request.image, Path(request.layout)
    built = build(fetcher, image)
    layout = layouts.write_layout(fetcher.store, built.images, image.name, directory)
    documents = {
        SUMMARY_SUFFIX: summary.document(image.address, built),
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
    print(summary.table(built))
    for platform in (each.platform for each in built.images if request.archive):
        suffix = f"-{platform.slug}.tar" if built.images[1:] else ".tar"
        path = directory.with_name(directory.stem + suffix)
        layouts.write_archive(layout, platform.name, f"{local_name(image.name)}:latest", path)
        print(f"Wrote {path.name} beside it, for `docker load`")
    return 0
