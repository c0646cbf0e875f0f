"""Layers, remembered by what they were made from."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from gusset import codec
from gusset.images.layers import Entry, Layer, write_layers
from gusset.store.fetch import Fetcher


@dataclass(frozen=True)
class _Record:
    layers: tuple[Layer, ...]


@dataclass(frozen=True)
class LayerCache:
    fetcher: Fetcher
    builder: str  # A digest of the code that writes layers: a mended builder reuses nothing.
    max_size: int
    written: set[str] = field(default_factory=set)  # The digests of the layers made by this run.

    def remembered(self, inputs: object, make: Callable[[], Iterable[Layer]]) -> tuple[Layer, ...]:
        def record(path: Path) -> None:
            path.write_text(codec.dumps(_Record(tuple(make()))))

        store = self.fetcher.store
        path = store.ensure("layers", self._key(inputs), record, usable=self._has_its_blobs)
        return codec.loads(_Record, path.read_bytes()).layers

    def remembers(self, inputs: object) -> bool:
        return self._has_its_blobs(self.fetcher.store.path("layers", self._key(inputs)))

    def write(self, contents: str, entries: Iterable[Entry]) -> tuple[Layer, ...]:
        layers = write_layers(self.fetcher.store, contents, entries, self.max_size)
        self.written.update(layer.digest for layer in layers)
        return layers

    def _key(self, inputs: object) -> str:
        return codec.digest(self.builder, self.max_size, inputs)

    def _has_its_blobs(self, path: Path) -> bool:
        try:
            return all(
                self.fetcher.store.holds("blobs", layer.digest.removeprefix("sha256:"))
                for layer in codec.loads(_Record, path.read_bytes()).layers
            )
        except (FileNotFoundError, ValueError):
            return False
