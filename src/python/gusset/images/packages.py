"""The layers that hold the packages of an image's stack."""

import functools
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import chain

from gusset.errors import GussetError
from gusset.images import grouping, shared_libraries
from gusset.images.bases.prepared_base import PreparedBase
from gusset.images.bases.sites import Site
from gusset.images.cache import LayerCache
from gusset.layers import elf
from gusset.layers.layer import Entry, Layer
from gusset.model.images.image import Variant
from gusset.model.platforms import Platform
from gusset.model.stacks.contents import ContentsRequest
from gusset.model.stacks.pins import Environment, Interpreter, Package
from gusset.stacks.listings import list_contents
from gusset.store import hashes, parallel
from gusset.store.context import large_ones_first
from gusset.store.install import overlaps, wheels
from gusset.store.install.installs import installed_files
from gusset.store.install.wheels import File


@contextmanager
def preparing_wheels(cache: LayerCache, variant: Variant, compiler: Interpreter) -> Iterator[None]:
    """Download and compile wheels during the block, since only their layers need the base."""
    context, environment = cache.context, variant.environments[-1]
    # Which packages a base's own Python lacks is not known until the base has been read.
    needless = variant.base.python or cache.remembers(_all_wheels_key(environment))
    packages = () if needless or (cache.earlier and cache.earlier.exist()) else environment.packages
    with (
        context.downloading(packages),
        parallel.head_start(lambda pin: installed_files(context, pin, compiler), packages),
    ):
        yield


def _all_wheels_key(environment: Environment) -> object:
    return ("every wheel", environment.key)


def wheel_layers(
    cache: LayerCache,
    base: PreparedBase,
    environments: Sequence[Environment],
    platform: Platform,
    compiler: Interpreter,
) -> list[tuple[Layer, ...]]:
    """Make the last environment's layers, listed by the image of the chain that first had each."""
    stack = _Wheels(cache, base, platform, compiler)
    make = functools.cache(lambda: stack.by_stage(environments))

    below: object = len(base.layers)
    if base.preinstalled:
        below = [layer.digest for layer in base.layers]
    kept = sorted(base.preinstalled.kept) if base.preinstalled else ()

    def stage(number: int) -> tuple[Layer, ...]:
        # With these records, a build after a source edit opens no wheel.
        inputs = ("stack", [env.key for env in environments], number, stack.site_key, below, kept)
        layers = cache.remembered(inputs, lambda: make()[number])
        cache.note(inputs, layers)
        return layers

    stages = [stage(number) for number in range(len(environments))]
    cache.remembered(_all_wheels_key(environments[-1]), lambda: chain(*stages), shared=False)
    for package in {pin for env in environments for pin in env.packages}:
        stack.size(package)  # For the record, since a later build groups wheels by it.
    return stages


class _Wheels:
    def __init__(
        self, cache: LayerCache, base: PreparedBase, platform: Platform, compiler: Interpreter
    ) -> None:
        self._cache, self._base, self._platform, self._compiler = cache, base, platform, compiler
        site, parents = base.site, base.files.parents
        self._parents = [*parents(f"{site.packages}/"), *parents(f"{site.prefix}/bin/")]
        directories = [(entry.path, entry.mode, entry.owner) for entry in self._parents]
        self.site_key = (site.python, site.packages, directories, compiler.compiler_key)
        self._files = functools.cache(lambda pin: installed_files(cache.context, pin, compiler))

    def by_stage(self, environments: Sequence[Environment]) -> list[tuple[Layer, ...]]:
        with parallel.head_start(self._write_if_large, large_ones_first(environments[-1].packages)):
            self._check(environments[-1])
            sizes = (
                dict(zip(env.packages, parallel.each(self.size, env.packages)))
                for env in environments
            )
            stages = grouping.group_chain(sizes, len(self._base.layers))
            groups = sorted(chain(*stages), key=lambda group: self._is_large(group[0]))
            layers = dict(zip(groups, parallel.each(self._layers, groups)))
        return [tuple(layer for group in stage for layer in layers[group]) for stage in stages]

    def _check(self, environment: Environment) -> None:
        earlier = self._cache.earlier
        if earlier and earlier.exist() and not self._base.preinstalled:  # Without the wheels.
            if clashes := list_contents(self._cache.context, ContentsRequest(environment)).clashes:
                raise GussetError(clashes[0].message)
            return
        installs = dict(zip(environment.packages, parallel.each(self._files, environment.packages)))
        overlaps.check(environment.stack, installs)
        if preinstalled := self._base.preinstalled:
            site, version = self._base.site, environment.interpreter.version
            for package, files in installs.items():
                paths = (_path_in_image(file, site, self._compiler) for file in files)
                preinstalled.check_files(package, paths)
                preinstalled.check_requirements(package, files, version, self._platform)

    def _write_if_large(self, package: Package) -> None:
        """Write a large wheel's own layer now, without waiting for the other downloads."""
        if self._is_large(package):
            self._layers((package,))

    def _layers(self, group: grouping.Group) -> tuple[Layer, ...]:
        def write() -> tuple[Layer, ...]:
            blobs = [self._cache.context.package(package) for package in group]
            readers: dict[Package, dict[str, elf.Reader]] = {package: {} for package in group}
            entries = (
                self._entry(file, readers[pin]) for pin in group for file in self._files(pin)
            )
            # Small files keep the GIL busy. Queued, they would be left to the end, on one core.
            with parallel.core if self._is_large(group[0]) else nullcontext():
                for blob in blobs:
                    hashes.checked(blob)
                layers = self._cache.write(
                    ", ".join(map(str, group)), chain(self._parents, entries)
                )
            for package in group:
                shared_libraries.Wheels(self._cache, self._files).objects(package, readers[package])
            return layers

        return self._cache.remembered(("wheels", [pin.key for pin in group], self.site_key), write)

    def _entry(self, file: File, readers: dict[str, elf.Reader]) -> Entry:
        entry = installed_entry(file, self._base.site, self._compiler)
        if not shared_libraries.NAME.search(file.path):
            return entry
        readers[file.path] = elf.Reader()
        return replace(entry, watcher=readers[file.path].feed)

    def size(self, package: Package) -> int:
        def measure() -> str:
            return str(self._cache.context.package(package).stat().st_size)

        return int(self._cache.survey(("size", package.sha256), measure))

    def _is_large(self, package: Package) -> bool:
        return self.size(package) >= grouping.LARGE


def _path_in_image(file: File, site: Site, compiler: Interpreter) -> str:
    if file.path.startswith(f"{compiler.site_packages}/"):
        return site.packages + file.path.removeprefix(compiler.site_packages)
    return posixpath.join(site.prefix, file.path)


def installed_entry(file: File, site: Site, compiler: Interpreter) -> Entry:
    source = file.source
    if file.needs_shebang:
        source = b"".join([wheels.shebang(site.python), *file.content()])
    return Entry(_path_in_image(file, site, compiler), source, 0o755 if file.executable else 0o644)
