"""OCI configs, manifests and indexes, and their Docker schema 2 equivalents."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from gusset.errors import GussetError
from gusset.layers.layer import GZIP_LAYER, MODIFIED, ZSTD_LAYER, Layer
from gusset.model.platforms import Platform

INDEX = "application/vnd.oci.image.index.v1+json"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
CONFIG = "application/vnd.oci.image.config.v1+json"
PLAIN_LAYER = "application/vnd.oci.image.layer.v1.tar"

_DOCKER = {
    INDEX: "application/vnd.docker.distribution.manifest.list.v2+json",
    MANIFEST: "application/vnd.docker.distribution.manifest.v2+json",
    CONFIG: "application/vnd.docker.container.image.v1+json",
    GZIP_LAYER: "application/vnd.docker.image.rootfs.diff.tar.gzip",
    PLAIN_LAYER: "application/vnd.docker.image.rootfs.diff.tar",
}
INDEXES = (INDEX, _DOCKER[INDEX])
MANIFESTS = (MANIFEST, _DOCKER[MANIFEST])
# The layers that a base may have, and what OCI calls them.
LAYER_TYPES = {
    name: kind
    for kind in (GZIP_LAYER, PLAIN_LAYER, ZSTD_LAYER)
    for name in (kind, _DOCKER.get(kind, kind))
} | {f"{_DOCKER[PLAIN_LAYER]}.zstd": ZSTD_LAYER}  # Not in Docker's schema, but builders write it.

CREATED = datetime.fromtimestamp(MODIFIED, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass(frozen=True)
class Document:
    media_type: str
    content: bytes

    @classmethod
    def of(cls, media_type: str, value: object) -> Self:
        return cls(media_type, json.dumps(value, sort_keys=True, separators=(",", ":")).encode())

    @classmethod
    def versioned(cls, media_type: str, **fields: object) -> Self:
        return cls.of(media_type, {"schemaVersion": 2, "mediaType": media_type, **fields})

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
        history = [{"created": CREATED, "created_by": layer.contents} for layer in self.layers]
        rootfs = {"type": "layers", "diff_ids": [layer.diff_id for layer in self.layers]}
        fields = {"created": CREATED, "config": self.settings, "rootfs": rootfs, "history": history}
        return Document.of(CONFIG, {**platform_fields(self.platform.name), **fields})

    @property
    def manifest(self) -> Document:
        layers = [
            {"mediaType": layer.media_type, "digest": layer.digest, "size": layer.size}
            for layer in self.layers
        ]
        return Document.versioned(MANIFEST, config=self.config.descriptor, layers=layers)


def root_document(images: Sequence[Image]) -> Document:
    return root_of({image.platform.name: image.manifest for image in images})


def root_of(manifests: Mapping[str, Document]) -> Document:
    """Make the document that a tag points at: a lone manifest, or an index of several."""
    first, *others = manifests.values()
    if not others:
        return first
    listed = [
        {**manifest.descriptor, "platform": platform_fields(platform)}
        for platform, manifest in manifests.items()
    ]
    return Document.versioned(INDEXES[MANIFESTS.index(first.media_type)], manifests=listed)


def as_docker(manifest: Document, address: str) -> Document:
    """Describe the same blobs with a Docker v2 schema 2 manifest."""
    descriptors = blobs_of(manifest)
    if any(blob["mediaType"] not in _DOCKER for blob in descriptors):
        raise GussetError(
            f"{address}: it has zstd layers, which Docker's manifest format cannot hold. Use gzip, "
            "in its base too, or remove `manifest_format` and `platform_tags`."
        )
    config, *layers = ({**blob, "mediaType": _DOCKER[blob["mediaType"]]} for blob in descriptors)
    return Document.versioned(_DOCKER[MANIFEST], config=config, layers=layers)


def blobs_of(manifest: Document) -> list[dict[str, Any]]:
    """List the descriptors of the configuration and then of each layer."""
    value = json.loads(manifest.content)
    return [value["config"], *value["layers"]]


def platform_fields(platform: str) -> dict[str, str]:
    return dict(zip(("os", "architecture"), platform.split("/")))


def hex_of(digest: str) -> str:
    return digest.removeprefix("sha256:")
