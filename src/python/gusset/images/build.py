"""Assembling an image, with what changes least lowest and the user's code last."""

import posixpath
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from gusset.errors import GussetError
from gusset.files import size_text
from gusset.images import downloads, notices, oci, packages, python, record, settings, users
from gusset.images.bases import sites
from gusset.images.bases.base_files import scan
from gusset.images.bases.prepared_base import PreparedBase, prepare
from gusset.images.cache import LayerCache
from gusset.images.debian_layers import added_layers
from gusset.images.earlier import RECORD_LAYER, RECORD_PATH, EarlierImages, LayerRecord
from gusset.images.missing_libraries import check_libraries
from gusset.images.shared_libraries import Missing
from gusset.layers.layer import Entry, Layer
from gusset.model import codec
from gusset.model.bases import DebianPins
from gusset.model.images.image import APP, CODE, DATA, FILES, INPUTS, ImageRequest, Stage, Variant
from gusset.model.platforms import PLATFORMS
from gusset.model.stacks.pins import Environment, check_glibc
from gusset.store import parallel
from gusset.store.context import Context
from gusset.store.install.own_code import warn_of_syntax_errors

MAX_LAYERS = 120
SUMMARY_FORMAT = 1
SCRIPTS = ("gusset.images.init_main",)

_ByStage = list[tuple[Layer, ...]]


@dataclass(frozen=True)
class Built:
    """A finished build, with one image for each platform. Its layers are blobs in the store."""

    images: tuple[oci.Image, ...]
    records: tuple[record.Record, ...]  # One for each image.
    written: frozenset[str]  # The layers that were not there before.
    notes: tuple[str, ...]
    missing_libraries: tuple[Missing, ...]  # Those that `optional_libraries` excuses.
    origins: tuple[LayerRecord, ...]  # One for each image.

    def summary(self, address: str) -> dict[str, object]:
        """Describe the build as JSON, for tools."""
        layers = [
            {**vars(layer), "platform": image.platform.name}
            for image in self.images
            for layer in image.layers
        ]
        return {
            "format": SUMMARY_FORMAT,
            "target": address,
            "digest": oci.root_document(self.images).digest,
            "platforms": {image.platform.name: image.manifest.digest for image in self.images},
            "size": sum(layer["size"] for layer in layers),
            "unpacked_size": sum(layer["unpacked_size"] for layer in layers),
            "layers": layers,
            "missing_libraries": [vars(missing) for missing in self.missing_libraries],
        }

    def table(self) -> str:
        """List the layers, for people."""
        lines = [f"Digest: {oci.root_document(self.images).digest}"]
        for image in self.images:
            total = size_text(sum(layer.size for layer in image.layers))
            lines.append(f"{image.platform.name}: {total} in {len(image.layers)} layers")
            for layer in image.layers:
                state = "built " if layer.digest in self.written else "reused"
                contents = textwrap.shorten(layer.contents, 64, placeholder=" ...")
                lines.append(f"  {size_text(layer.size):>9}  {state}  {contents}")
        return "\n".join([*lines, *self.notes])


def build(
    context: Context,
    request: ImageRequest,
    inputs: Path = Path(INPUTS),
    earlier: EarlierImages | None = None,
    finished: Callable[[Layer], None] | None = None,
) -> Built:
    """With `earlier`, the layers that those images have are not made, and have no blobs here.

    `finished` is told of each layer that is made and that holds nothing of the repository's own.
    """
    written: set[str] = set()
    inputs = inputs.absolute()
    images, records, origins = [], [], []
    notes: list[str] = []
    all_missing: list[Missing] = []
    for variant in request.variants:
        cache = LayerCache(
            context,
            request.builder_digest,
            request.max_layer_size,
            written,
            earlier,
            finished,
            request.compression,
        )
        with packages.preparing_wheels(cache, variant, request.compiler):
            base = prepare(cache, request, variant)
            system = _system_layers(cache, request, variant)
            if added := [layer for layers in system for layer in layers]:
                below = len(base.layers)
                files = scan(cache, [*base.layers, *added], request.address, known=below)
                base = replace(base, files=files)
            _check_writable(cache, request, base, [*base.layers, *added], inputs)
            environments = variant.environments
            if base.preinstalled:
                environments = tuple(map(base.preinstalled.additions, environments))
            check_glibc(environments[-1], base.files.glibc, f"the base of {request.address}")
            configuration = settings.configure(request, variant, base)
            records.append(record.describe(request, variant, base, environments[-1]))
            assembly = _Assembly(cache, request, variant, base, inputs)
            layers, missing, made_from = assembly.layers(system, environments, records[-1])
            origins.append(made_from)
        if len(layers) > MAX_LAYERS:
            raise GussetError(
                f"{request.address} would have {len(layers)} layers, {len(base.layers)} of them "
                f"its base's, and container runtimes take little more than {MAX_LAYERS}.\n"
                "Raise its `max_layer_size`, or shorten the chain of images below it."
            )
        images.append(oci.Image(PLATFORMS[variant.platform], layers, configuration))
        notes += [note for note in notices.notes(variant, base) if note not in notes]
        all_missing += [library for library in missing if library not in all_missing]
    for number in range(len(request.stages)):
        code = inputs / str(number) / CODE
        warn_of_syntax_errors(context, request.compiler, code, request.address)
    return Built(
        tuple(images),
        tuple(records),
        frozenset(written),
        tuple(notes),
        tuple(all_missing),
        tuple(origins),
    )


def compare(built: Built, earlier: EarlierImages, address: str) -> int:
    """Hold layers that were made here against earlier images' records. Returns how many agree."""
    layers = (layer for image in built.images for layer in image.layers)
    known = [
        (layer, theirs) for layer in layers if (theirs := earlier.recorded(layer.key)) and layer.key
    ]
    for layer, theirs in known:
        if layer.digest not in (other.digest for other in theirs):
            raise GussetError(
                f"{address}: an image in the registry has {theirs[0].digest} for {layer.contents}, "
                f"but the same inputs give {layer.digest} here. Nothing was pushed.\nFind out who "
                "pushed that image, and delete it and those that were published after it."
            )
    return len(known)


def _check_writable(
    cache: LayerCache, request: ImageRequest, base: PreparedBase, below: list[Layer], inputs: Path
) -> None:
    """Refuse a writable directory that would take the place of a file."""
    declared = [path for stage in request.stages for path in stage.settings.writable]
    if not declared:
        return
    real = [base.files.real_path(path) for path in declared]
    files = set(scan(cache, below, request.address, also=real).files)
    files.update(base.files.real_path(at) for stage in request.stages for at, _ in stage.files)
    trees = [inputs / str(n) / kind for n in range(len(request.stages)) for kind in (CODE, DATA)]
    for name, path in zip(declared, real):
        own = path.removeprefix(f"{APP}/")
        if path in files or (own != path and any((tree / own).is_file() for tree in trees)):
            raise GussetError(
                f"{request.address}: `writable_directories` has {name}, which is a file. Name a "
                "directory."
            )
        if path.startswith((f"{sites.PYTHON}/", f"{sites.VENV}/")) and path != base.site.packages:
            raise GussetError(
                f"{request.address}: `writable_directories` has {name}, which is among the stack's "
                f"files. There, only /{base.site.packages} can be writable."
            )


def _system_layers(cache: LayerCache, request: ImageRequest, variant: Variant) -> _ByStage:
    pins, names = variant.base.source, [stage.system_packages for stage in request.stages]
    if not isinstance(pins, DebianPins):
        return [() for _ in names]
    return [added_layers(cache, pins, names[: number + 1]) for number in range(len(names))]


@dataclass(frozen=True)
class _Assembly:
    """Makes the layers of one platform's image."""

    cache: LayerCache
    request: ImageRequest
    variant: Variant
    base: PreparedBase
    inputs: Path

    def layers(
        self, system: _ByStage, environments: Sequence[Environment], contents: record.Record
    ) -> tuple[tuple[Layer, ...], list[Missing], LayerRecord]:
        """Make all layers, in the order that lets a runtime share the most with parent images.

        Runtimes share layers only up to the first that differs. So each image of a chain has its
        packages straight after its parent's, and the files and code of all come after that.
        """
        cache, base, compiler = self.cache, self.base, self.request.compiler
        platform, interpreter = PLATFORMS[self.variant.platform], environments[-1].interpreter
        steps: list[Callable[[], _ByStage]] = [
            lambda: [python.interpreter_layers(cache, base, interpreter, compiler)],
            lambda: packages.wheel_layers(cache, base, environments, platform, compiler),
            lambda: self._each_stage(self._downloads),
            lambda: self._each_stage(self._files),
            lambda: self._each_stage(self._data),
            lambda: self._each_stage(self._code),
        ]
        (runtime,), wheels, large, files, data, code = parallel.each(lambda step: step(), steps)
        installed = [part for pair in zip(system, wheels) for part in pair]
        parts = [base.layers, runtime, *installed, *large]
        trees = [self.inputs / str(number) / CODE for number in range(len(self.request.stages))]
        missing = check_libraries(cache, self.request, self.variant, base, environments[-1], trees)
        origins = cache.record(layer for part in parts for layer in part)
        parts += [*files, self._record(contents, origins)]
        parts += (part for pair in zip(data, code) for part in pair)
        # Last, since a layer resets the owner of each directory that it has files in.
        accounts = sorted(users.entries(self.request, base.files), key=lambda entry: entry.path)
        texts = [b"".join(entry.content()).decode() for entry in accounts]
        parts.append(self._small_layer("users", accounts, texts))
        return tuple(layer for part in parts for layer in part), missing, origins

    def _each_stage(self, make: Callable[[int, Stage], tuple[Layer, ...]]) -> _ByStage:
        return [make(number, stage) for number, stage in enumerate(self.request.stages)]

    def _downloads(self, number: int, stage: Stage) -> tuple[Layer, ...]:
        made = parallel.each(partial(downloads.layers, self.cache, self.base), stage.downloads)
        return tuple(layer for layers in made for layer in layers)

    def _files(self, number: int, stage: Stage) -> tuple[Layer, ...]:
        root = self.inputs / str(number) / FILES
        placed = [(self._real_path(path), root / name) for path, name in stage.files]
        for (declared, _), (path, _) in zip(stage.files, placed):
            if path.strip("/") in (*self.base.files.directories, "app", sites.PYTHON, sites.VENV):
                raise GussetError(
                    f"{stage.address}: `extra_files` would replace the directory {declared} with a "
                    f"file. To put the file in it, write {declared}/"
                )
        entries = [Entry.of_file(path, file) for path, file in placed]
        return self._small_layer("extra files", entries, (stage.files, stage.files_digest))

    def _data(self, number: int, stage: Stage) -> tuple[Layer, ...]:
        tree = self.inputs / str(number) / DATA
        return python.data_layers(self.cache, self.base, tree, stage.data_digest, stage.links)

    def _code(self, number: int, stage: Stage) -> tuple[Layer, ...]:
        tree, compiler = self.inputs / str(number) / CODE, self.request.compiler
        return python.code_layers(self.cache, self.base, tree, stage.code_digest, compiler)

    def _record(self, contents: record.Record, origins: LayerRecord) -> tuple[Layer, ...]:
        sbom = record.bill_of_materials([contents])
        entries = [
            Entry(self._real_path(path), f"{codec.dumps(document, indent=1)}\n".encode())
            for path, document in ((record.RECORD_PATH, contents), (record.SBOM_PATH, sbom))
        ]
        text = codec.dumps(origins)
        entries.append(Entry(self._real_path(RECORD_PATH), text.encode()))
        if self.request.has_init:
            init = Path(__file__).with_name("init_main.py").read_bytes()
            entries.append(Entry(self._real_path(settings.INIT), init))
        return self._small_layer(RECORD_LAYER, entries, (contents, text))

    def _small_layer(
        self, contents: str, entries: Sequence[Entry], key: object
    ) -> tuple[Layer, ...]:
        if not entries:
            return ()
        parents = [parent for entry in entries for parent in self.base.files.parents(entry.path)]
        own = {entry.path for entry in entries}
        everything = [*(parent for parent in parents if parent.path not in own), *entries]
        inputs = (contents, key, [(entry.path, entry.mode, entry.owner) for entry in everything])
        cache = replace(self.cache, compression="gzip")  # `EarlierImages` reads one of them.
        return cache.remembered(inputs, lambda: cache.write(contents, everything), shared=False)

    def _real_path(self, path: str) -> str:
        """Follow the base's links, such as /bin, which a directory in a layer would replace."""
        directory, name = posixpath.split(path)
        return posixpath.join(self.base.files.real_path(directory), name)
