"""OCI configs, manifests and indexes, and the directory layout that holds them."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from gusset.images.layers import MODIFIED, Layer
from gusset.platforms import Platform
from gusset.store.files import link_or_copy, remove, write_atomically
from gusset.store.layout import Store

INDEX = "application/vnd.oci.image.index.v1+json"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
CONFIG = "application/vnd.oci.image.config.v1+json"
LAYER = "application/vnd.oci.image.layer.v1.tar+gzip"


@dataclass(frozen=True)
class Document:
    media_type: str
    content: bytes

    @classmethod
    def of(cls, media_type: str, value: object) -> Document:
        return cls(media_type, json.dumps(value, sort_keys=True, separators=(",", ":")).encode())

    @property
    def digest(self) -> str:
        return f"sha256:{hashlib.sha256(self.content).hexdigest()}"

    @property
    def descriptor(self) -> dict[str, Any]:
        return {"mediaType": self.media_type, "digest": self.digest, "size": len(self.content)}


@dataclass(frozen=True)
class Image:
    platform: Platform
    layers: tuple[Layer, ...]
    settings: Mapping[str, Any]  # The `config` object of the image's configuration.

    @property
    def config(self) -> Document:
        created = datetime.fromtimestamp(MODIFIED, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        history = [{"created": created, "created_by": layer.contents} for layer in self.layers]
        return Document.of(
            CONFIG,
            {
                **self._platform,
                "created": created,
                "config": self.settings,
                "rootfs": {"type": "layers", "diff_ids": [layer.diff_id for layer in self.layers]},
                "history": history,
            },
        )

    @property
    def manifest(self) -> Document:
        layers = [
            {"mediaType": LAYER, "digest": layer.digest, "size": layer.size}
            for layer in self.layers
        ]
        return _versioned(MANIFEST, config=self.config.descriptor, layers=layers)

    @property
    def descriptor(self) -> dict[str, Any]:
        return {**self.manifest.descriptor, "platform": self._platform}

    @property
    def _platform(self) -> dict[str, str]:
        return {"os": "linux", "architecture": self.platform.architecture}


def root_document(images: Sequence[Image]) -> Document:
    """What a tag points at: the manifest of a lone image, or an index of several."""
    if len(images) == 1:
        return images[0].manifest
    return _versioned(INDEX, manifests=[image.descriptor for image in images])


def write_layout(store: Store, images: Sequence[Image], tag: str, directory: Path) -> None:
    """Bring a layout up to date. `index.json` moves last, so it always names a whole image."""
    blobs = directory / "blobs/sha256"
    blobs.mkdir(parents=True, exist_ok=True)
    root = root_document(images)
    documents = [root, *(part for image in images for part in (image.manifest, image.config))]
    small = {blobs / _hex(document.digest): document.content for document in documents}
    layers = {blobs / _hex(layer.digest): layer for image in images for layer in image.layers}
    for path, layer in layers.items():
        if not path.exists() or path.stat().st_size != layer.size:
            remove(path)
            link_or_copy(store.blob(path.name), path)
    descriptor = images[0].descriptor if len(images) == 1 else root.descriptor
    named = {**descriptor, "annotations": {"org.opencontainers.image.ref.name": tag}}
    write_atomically(
        {
            **small,
            directory / "oci-layout": b'{"imageLayoutVersion":"1.0.0"}',
            directory / "index.json": _versioned(INDEX, manifests=[named]).content,
        }
    )
    for path in set(blobs.iterdir()) - {*small, *layers}:
        remove(path)


def _versioned(media_type: str, **fields: object) -> Document:
    return Document.of(media_type, {"schemaVersion": 2, "mediaType": media_type, **fields})


def _hex(digest: str) -> str:
    return digest.removeprefix("sha256:")
