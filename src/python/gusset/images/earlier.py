"""Taking layers from the images that a repository has already, without their bytes.

Each image holds a record of what its layers were made from. Nothing that such a record says is
kept in the store, so it cannot affect a build that does not ask for it.
"""

import json
import tarfile
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from gusset.errors import GussetError
from gusset.images import oci
from gusset.images.registry.repository import Repository
from gusset.layers.layer import Layer
from gusset.model import codec, limits
from gusset.model.codec import Pairs
from gusset.model.references import DIGEST, Reference
from gusset.store.context import Context

RECORD_PATH = "/usr/share/gusset/layers.json"
RECORD_LAYER = "record and SBOM"
FORMAT = 1

_MOST_TAGS = 10
_UNREADABLE = (
    GussetError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    EOFError,
    tarfile.TarError,
    zlib.error,
)


@dataclass(frozen=True)
class LayerRecord:
    layers: tuple[tuple[str, tuple[Layer, ...]], ...]  # By the key of their inputs.
    surveys: Pairs  # What packaging found out about the base and the wheels, by key.
    format: int = FORMAT


class EarlierImages:
    """The images of one repository. They are read one by one, and only as far as is needed."""

    def __init__(
        self,
        context: Context,
        destination: Reference,
        tags: tuple[str, ...],
        cached: Iterable[Path] = (),
    ) -> None:
        """`cached` are files of records from the remote cache. They are read first."""
        self._context, self._destination, self._tags = context, destination, tags
        self._layers: dict[str, tuple[Layer, ...]] = {}
        self._surveys: dict[str, str] = {}
        self._unread = filter(_is_usable, chain(_in_files(cached), self._records()))
        self._lock = threading.Lock()

    def recorded(self, key: str) -> tuple[Layer, ...] | None:
        self._read_until(key)
        return self._layers.get(key)

    def layers(self, key: str) -> tuple[Layer, ...] | None:
        """Return the layers that were made from these inputs, if the registry still has them."""
        found = self.recorded(key)
        is_whole = all(self.has(layer.digest) for layer in found or ())
        return found if is_whole else None

    def survey(self, key: str) -> str | None:
        self._read_until(key)
        return self._surveys.get(key)

    def exist(self) -> bool:
        self._read_until("")
        return bool(self._layers)

    def has(self, digest: str) -> bool:
        return self.exist() and self._repository.has_blob(digest)

    def download(self, layer: Layer) -> None:
        self._repository.blob(layer.digest, layer.size)

    @cached_property
    def _repository(self) -> Repository:
        return Repository(self._context, self._destination, push=True)

    @cached_property
    def _tag_pages(self) -> Iterator[list[str]] | None:
        """Ask for the first page now, and for the others only when they are needed."""
        try:
            pages = self._repository.tag_pages()
            return chain([next(pages)], pages)
        except _UNREADABLE:  # The push will say what is wrong, if anything is.
            return None

    def answering(self) -> Repository | None:
        """Return the repository, if it can be reached and takes the login."""
        with self._lock:
            return None if self._tag_pages is None else self._repository

    def _read_until(self, key: str) -> None:
        """With no key, read until any record is found."""
        with self._lock:
            while not (key in self._layers or key in self._surveys or (self._layers and not key)):
                if not (record := next(self._unread, None)):
                    return
                self._layers = dict(record.layers) | self._layers
                self._surveys = dict(record.surveys) | self._surveys

    def _tags_to_try(self) -> Iterator[str]:
        if self._tag_pages is None:
            return
        yield from (likely := dict.fromkeys([*self._tags, "latest"]))
        listed: list[str] = []
        with suppress(*_UNREADABLE):
            for page in self._tag_pages:
                # The others are signatures and attestations.
                listed += (t for t in page if t not in likely and not t.startswith("sha256-"))
        yield from islice(reversed(listed), _MOST_TAGS)

    def _records(self) -> Iterator[LayerRecord]:
        seen = set()
        for tag in self._tags_to_try():
            try:
                top = self._repository.manifest(tag)
                listing = json.loads(top.content).get("manifests", ())
                for manifest in [self._repository.manifest(m["digest"]) for m in listing] or [top]:
                    if manifest.digest not in seen:
                        seen.add(manifest.digest)
                        yield from self._record_in(manifest)
            except _UNREADABLE:  # Somebody else's image, or a damaged one.
                continue

    def _record_in(self, manifest: oci.Document) -> Iterator[LayerRecord]:
        def fetch(descriptor: dict[str, str | int]) -> str:
            digest, size = str(descriptor["digest"]), int(descriptor["size"])
            if not DIGEST.fullmatch(digest) or size > limits.IN_MEMORY.value:
                raise ValueError(digest)
            return str(self._repository.blob(digest, size))

        config, *layers = oci.blobs_of(manifest)
        with open(fetch(config), "rb") as file:
            history = [step.get("created_by") for step in json.load(file)["history"]]
        with tarfile.open(fetch(layers[history.index(RECORD_LAYER)])) as archive:
            member = archive.getmember(RECORD_PATH.lstrip("/"))
            limits.IN_MEMORY.check(member.size, RECORD_PATH, "")
            content = archive.extractfile(member)
            yield codec.loads(LayerRecord, content.read() if content else b"")


def _in_files(paths: Iterable[Path]) -> Iterator[LayerRecord]:
    for path in paths:
        with suppress(*_UNREADABLE):
            yield from codec.loads(tuple[LayerRecord, ...], path.read_bytes())


def _is_usable(record: LayerRecord) -> bool:
    digests = (layer.digest for _, layers in record.layers for layer in layers)
    return record.format == FORMAT and all(map(DIGEST.fullmatch, digests))
