"""Images on disk: OCI layouts, and archives that `docker load` and `podman load` read."""

import json
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from gusset.files import SHA256, STAGED, link_or_copy, named_like, remove, write_atomically
from gusset.images import oci
from gusset.layers.layer import Entry, header
from gusset.store import integrity
from gusset.store.layout import Store

_BLOB = f"{SHA256}|{STAGED}"
_VERSION = b'{"imageLayoutVersion":"1.0.0"}'


@dataclass(frozen=True)
class Layout:
    """A layout that Gusset wrote."""

    directory: Path

    def blob(self, digest: str) -> Path:
        return self.directory / _blob_name(digest)

    @cached_property
    def root(self) -> oci.Document:
        return self._document(self._top)

    @cached_property
    def manifests(self) -> dict[str, oci.Document]:
        """The manifest of each platform."""
        listed = json.loads(self.root.content).get("manifests", [self._top])
        name = "{os}/{architecture}".format_map
        return {name(entry["platform"]): self._document(entry) for entry in listed}

    def archive(self, platform: str, name: str, *, without: int = 0) -> Iterator[bytes]:
        """A tar file that is both an OCI layout and Docker's older format, as `docker save` writes.

        `without` leaves out that many of the lowest layers, for an engine that has them.
        """
        manifest = self.manifests[platform]
        config, *layers = (blob["digest"] for blob in oci.blobs_of(manifest))
        for_docker = {
            "Config": _blob_name(config),
            "RepoTags": [name],
            "Layers": [_blob_name(layer) for layer in layers],
        }
        names = {
            "io.containerd.image.name": name,
            "org.opencontainers.image.ref.name": name.rpartition(":")[2],
        }
        entries = [
            Entry("oci-layout", _VERSION),
            Entry("index.json", _index(manifest, platform, names)),
            Entry("manifest.json", json.dumps([for_docker]).encode()),
        ]
        for digest in dict.fromkeys([manifest.digest, config, *layers[without:]]):
            entries.append(Entry.of_file(_blob_name(digest), self.blob(digest)))
        for entry in entries:
            yield header(entry)
            yield from entry.content()
            yield bytes(-entry.size % tarfile.BLOCKSIZE)
        yield bytes(2 * tarfile.BLOCKSIZE)

    @cached_property
    def _top(self) -> dict[str, Any]:
        return dict(json.loads((self.directory / "index.json").read_bytes())["manifests"][0])

    def _document(self, descriptor: dict[str, Any]) -> oci.Document:
        return oci.Document(descriptor["mediaType"], self.blob(descriptor["digest"]).read_bytes())


def write_layout(
    store: Store, images: Sequence[oci.Image], tag: str, directory: Path, *, partial: bool = False
) -> Layout:
    """Bring a layout up to date. `index.json` moves last, so it always names a whole image.

    A `partial` one has only the layers that the store has, and is good only for pushing.
    """
    layout, root = Layout(directory), oci.root_document(images)
    blobs = layout.blob(root.digest).parent
    blobs.mkdir(parents=True, exist_ok=True)
    documents = [root, *(part for image in images for part in (image.manifest, image.config))]
    small = {layout.blob(document.digest): document.content for document in documents}
    layers = {layout.blob(layer.digest) for image in images for layer in image.layers}
    for path in (layer for layer in layers if not partial or store.blob(layer.name).exists()):
        if not integrity.is_intact(path):
            remove(path)
            link_or_copy(store.blob(path.name).resolve(), path)
    platform = images[0].platform.name if len(images) == 1 else None
    index = _index(root, platform, {"org.opencontainers.image.ref.name": tag})
    write_atomically({**small, directory / "oci-layout": _VERSION, directory / "index.json": index})
    for path in set(named_like(blobs, _BLOB)) - {*small, *layers}:
        remove(path)
    return layout


def remove_layout(directory: Path) -> None:
    """Delete a layout's own files, and its directories unless they hold others."""
    blobs = directory / "blobs/sha256"
    for path in (directory / "index.json", directory / "oci-layout", *named_like(blobs, _BLOB)):
        remove(path)
    with suppress(OSError):
        for path in (blobs, blobs.parent, directory):
            path.rmdir()


def write_archive(layout: Layout, platform: str, name: str, path: Path) -> None:
    staging = path.with_name(f".{path.name}.tmp")
    try:
        with staging.open("wb") as file:
            file.writelines(layout.archive(platform, name))
        staging.replace(path)
    finally:
        staging.unlink(missing_ok=True)


def _index(root: oci.Document, platform: str | None, annotations: dict[str, str]) -> bytes:
    descriptor = {**root.descriptor, "annotations": annotations}
    if platform:
        descriptor["platform"] = oci.platform_fields(platform)
    return oci.Document.versioned(oci.INDEX, manifests=[descriptor]).content


def _blob_name(digest: str) -> str:
    return f"blobs/sha256/{oci.hex_of(digest)}"
