"""A cache of layers in the store, keyed by what they were made from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from gusset.images.earlier import EarlierImages, LayerRecord
from gusset.images.oci import hex_of
from gusset.layers.layer import Entry, Layer, write_layers
from gusset.model import codec
from gusset.store.context import Context


@dataclass(frozen=True)
class LayerCache:
    context: Context
    builder: str  # A digest of the code that writes layers: a changed builder reuses nothing.
    max_size: int
    written: set[str] = field(default_factory=set)  # The digests of the layers made by this run.
    earlier: EarlierImages | None = None  # With this, a layer's blob may be only in the registry.
    finished: Callable[[Layer], None] | None = None  # Told of each shared layer that is made.
    compression: str = "gzip"
    _trusted: set[Layer] = field(default_factory=set)  # Taken from `earlier`, and not made here.
    # For the image's record. They must not depend on what was cached.
    _noted: dict[str, tuple[Layer, ...]] = field(default_factory=dict)
    _surveys: dict[str, str] = field(default_factory=dict)

    def remembered(
        self, inputs: object, make: Callable[[], Iterable[Layer]], *, shared: bool = True
    ) -> tuple[Layer, ...]:
        """Return the layers that were made from these inputs, calling `make` if there are none.

        Only those that are `shared` are sought in earlier images.
        """
        key, made = self._key(inputs), list[Layer]()

        def record(path: Path) -> None:
            made.extend(replace(layer, key=layer.key or key) for layer in make())
            path.write_text(codec.dumps(made))
            if shared and self.finished:
                for layer in made:
                    if layer.digest in self.written:
                        self.finished(layer)

        earlier = self.earlier if shared else None
        if earlier and not self.remembers(inputs) and (found := earlier.layers(key)) is not None:
            self._trusted.update(found)
            return found
        path = self.context.store.ensure("layers", key, record, usable=self._has_its_blobs)
        layers = tuple(made) or codec.loads(tuple[Layer, ...], path.read_bytes())
        if self._trusted.intersection(layers):  # A later build must not inherit this one's trust.
            self.context.store.discard(path)
        return layers

    def note(self, inputs: object, layers: tuple[Layer, ...]) -> None:
        """Put layers in the record under one more key than their own."""
        self._noted[self._key(inputs)] = layers

    def survey(self, inputs: object, make: Callable[[], str]) -> str:
        """Return what was found out about a base or a wheel, calling `make` if nothing was."""
        store, key = self.context.store, codec.digest(self.builder, inputs)

        def write(path: Path) -> None:
            path.write_text(make())

        text = (
            self.earlier.survey(key) if self.earlier and not store.holds("surveys", key) else None
        )
        self._surveys[key] = text or store.ensure("surveys", key, write).read_text()
        return self._surveys[key]

    def record(self, layers: Iterable[Layer]) -> LayerRecord:
        by_key = dict(self._noted)
        keyed = (layer for layer in layers if layer.key)
        for key, alike in groupby(keyed, lambda layer: layer.key):
            by_key[key] = tuple(alike)
        return LayerRecord(tuple(sorted(by_key.items())), tuple(sorted(self._surveys.items())))

    def is_in_the_registry(self, digest: str) -> bool:
        return bool(self.earlier and self.earlier.has(digest))

    def blob(self, layer: Layer) -> Path:
        if self.earlier and not self.context.store.holds("blobs", hex_of(layer.digest)):
            self.earlier.download(layer)
        return self.context.store.blob(hex_of(layer.digest))

    def remembers(self, inputs: object) -> bool:
        return self._has_its_blobs(self.context.store.path("layers", self._key(inputs)))

    def write(
        self, contents: str, entries: Iterable[Entry], *, fits_any_file: bool = False
    ) -> tuple[Layer, ...]:
        layers = write_layers(
            self.context.store,
            contents,
            entries,
            self.max_size,
            self.compression,
            fits_any_file=fits_any_file,
        )
        self.written.update(layer.digest for layer in layers)
        return layers

    def _key(self, inputs: object) -> str:
        return codec.digest(self.builder, self.max_size, self.compression, inputs)

    def _has_its_blobs(self, path: Path) -> bool:
        try:
            layers = codec.loads(tuple[Layer, ...], path.read_bytes())
            return all(self.context.store.holds("blobs", hex_of(layer.digest)) for layer in layers)
        except (FileNotFoundError, ValueError):
            return False
