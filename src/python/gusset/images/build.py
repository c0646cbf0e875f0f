"""Assembling an image, with what changes least lowest and the user's code last."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gusset import codec
from gusset.errors import GussetError
from gusset.images import oci, packages, python, record, settings
from gusset.images.bases import sites
from gusset.images.bases.foundation import Foundation, prepare
from gusset.images.cache import LayerCache
from gusset.images.debian.rootfs import added_layers
from gusset.images.layers import Entry, Layer
from gusset.images.spec import CODE, FILES, INPUTS, ImageRequest, Stage, Variant
from gusset.platforms import PLATFORMS
from gusset.store import parallel
from gusset.store.environments import check_glibc
from gusset.store.fetch import Fetcher
from gusset.store.pins import Environment
from gusset.store.syntax import warn_of_syntax_errors

MAX_LAYERS = 120

_ByStage = list[tuple[Layer, ...]]


@dataclass(frozen=True)
class Built:
    """Its layers are blobs in the store."""

    images: tuple[oci.Image, ...]
    records: tuple[record.Record, ...]  # One for each image.
    written: frozenset[str]  # The layers that were not there before.
    notes: tuple[str, ...]


def build(fetcher: Fetcher, request: ImageRequest, inputs: Path = Path(INPUTS)) -> Built:
    cache, inputs = (
        LayerCache(fetcher, request.builder_digest, request.max_layer_size),
        inputs.absolute(),
    )
    images, records = [], []
    notes: list[str] = []
    for variant in request.variants:
        with packages.wheels_under_way(cache, variant, request.compiler):
            base = prepare(cache, request, variant)
            environments = [
                base.vendor.additions(e) if base.vendor else e for e in variant.environments
            ]
            check_glibc(environments[-1], base.files.glibc, f"the base of {request.address}")
            configuration = settings.configure(request, variant, base)
            records.append(record.describe(request, variant, base, environments[-1]))
            assembly = _Assembly(cache, request, variant, base, inputs)
            layers = assembly.layers(environments, records[-1])
        if len(layers) > MAX_LAYERS:
            raise GussetError(
                f"{request.address} would have {len(layers)} layers, {len(base.layers)} of them "
                f"its base's, and container runtimes take little more than {MAX_LAYERS}.\n"
                "Raise its `max_layer_size`, or shorten the chain of images below it."
            )
        images.append(oci.Image(PLATFORMS[variant.platform], layers, configuration))
        notes += _notes(variant, base)
    for number in range(len(request.stages)):
        code = inputs / str(number) / CODE
        warn_of_syntax_errors(fetcher, request.compiler, code, request.address)
    return Built(
        tuple(images), tuple(records), frozenset(cache.written), tuple(dict.fromkeys(notes))
    )


@dataclass(frozen=True)
class _Assembly:
    cache: LayerCache
    request: ImageRequest
    variant: Variant
    base: Foundation
    inputs: Path

    def layers(
        self, environments: Sequence[Environment], contents: record.Record
    ) -> tuple[Layer, ...]:
        """Runtimes share layers only up to the first that differs. So each image of a chain has
        its packages straight after its parent's, and the files and code of all come after that.
        """
        cache, base, compiler = self.cache, self.base, self.request.compiler
        platform, interpreter = PLATFORMS[self.variant.platform], environments[-1].interpreter
        steps: list[Callable[[], _ByStage]] = [
            lambda: [python.interpreter_layers(cache, base, interpreter, compiler)],
            lambda: self._each_stage(self._system),
            lambda: packages.wheel_layers(cache, base, environments, platform, compiler),
            lambda: self._each_stage(self._files),
            lambda: self._each_stage(self._code),
        ]
        (runtime,), system, wheels, files, code = parallel.each(lambda step: step(), steps)
        installed = [part for pair in zip(system, wheels) for part in pair]
        parts = [base.layers, runtime, *installed, *files, self._record(contents), *code]
        return tuple(layer for part in parts for layer in part)

    def _each_stage(self, make: Callable[[int, Stage], tuple[Layer, ...]]) -> _ByStage:
        return [make(number, stage) for number, stage in enumerate(self.request.stages)]

    def _system(self, number: int, stage: Stage) -> tuple[Layer, ...]:
        if not stage.system_packages:
            return ()
        earlier = [name for each in self.request.stages[:number] for name in each.system_packages]
        return added_layers(self.cache, self.variant.base.debian[0], earlier, stage.system_packages)

    def _files(self, number: int, stage: Stage) -> tuple[Layer, ...]:
        root = self.inputs / str(number) / FILES
        placed = [(self._real(path), root / name) for path, name in stage.files]
        for (declared, _), (path, _) in zip(stage.files, placed):
            if path.strip("/") in (*self.base.files.directories, "app", sites.PYTHON, sites.VENV):
                raise GussetError(
                    f"{stage.address}: `extra_files` would replace the directory {declared} with a "
                    f"file. To put the file in it, write {declared}/"
                )
        entries = [Entry.of_file(path, file) for path, file in placed]
        return self._small("extra files", entries, (stage.files, stage.files_digest))

    def _code(self, number: int, stage: Stage) -> tuple[Layer, ...]:
        tree, compiler = self.inputs / str(number) / CODE, self.request.compiler
        return python.code_layers(self.cache, self.base, tree, stage.code_digest, compiler)

    def _record(self, contents: record.Record) -> tuple[Layer, ...]:
        documents = {
            record.RECORD_PATH: contents,
            record.SBOM_PATH: record.bill_of_materials([contents]),
        }
        entries = [
            Entry(self._real(path), f"{codec.dumps(document, indent=1)}\n".encode())
            for path, document in documents.items()
        ]
        return self._small("record and SBOM", entries, contents)

    def _small(self, contents: str, entries: Sequence[Entry], key: object) -> tuple[Layer, ...]:
        if not entries:
            return ()
        parents = [parent for entry in entries for parent in self.base.files.parents(entry.path)]
        everything = [*parents, *entries]
        place = [(entry.path, entry.mode, entry.owner) for entry in everything]
        return self.cache.remembered(
            (contents, key, place), lambda: self.cache.write(contents, everything)
        )

    def _real(self, path: str) -> str:
        """A directory in a layer would replace a link of the base, such as /bin."""
        directory, name = posixpath.split(path)
        return posixpath.join(self.base.files.real(directory), name)


def _notes(variant: Variant, base: Foundation) -> Iterator[str]:
    *parents, environment = variant.environments
    own = {package.name: package for package in environment.packages}
    if parents and (lost := [pin.name for pin in parents[-1].packages if pin.name not in own]):
        yield f"Not inherited, because {environment.stack} lacks them: {', '.join(lost)}"
    kept = base.vendor.kept if base.vendor else {}
    differing = [
        f"{name} {kept[name].version} (locked: {own[name].version})"
        for name in sorted(own.keys() & kept.keys())
        if kept[name].version != own[name].version
    ]
    if differing:
        yield f"Kept as the base has them: {', '.join(differing)}"
