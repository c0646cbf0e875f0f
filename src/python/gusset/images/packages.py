"""The layers that hold the packages of an image's stack."""

from __future__ import annotations

import functools
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import chain

from gusset.images import grouping
from gusset.images.bases.foundation import Foundation
from gusset.images.bases.sites import Site
from gusset.images.cache import LayerCache
from gusset.images.layers import Entry, Layer
from gusset.images.spec import Variant
from gusset.platforms import Platform
from gusset.store import hashes, overlaps, parallel, wheels
from gusset.store.fetch import large_ones_first
from gusset.store.installs import installed_files
from gusset.store.pins import Environment, Interpreter, Package
from gusset.store.wheels import File


@contextmanager
def wheels_under_way(cache: LayerCache, variant: Variant, compiler: Interpreter) -> Iterator[None]:
    """Layers have to wait for the base, but downloading and compiling need not."""
    fetcher, environment = cache.fetcher, variant.environments[-1]
    # Which packages a vendor's Python lacks is not known until its base has been read.
    needless = variant.base.python or cache.remembers(_whole(environment))
    packages = () if needless else environment.packages
    with (
        fetcher.downloading(packages),
        parallel.head_start(lambda pin: installed_files(fetcher, pin, compiler), packages),
    ):
        yield


def _whole(environment: Environment) -> object:
    return ("every wheel", environment.key)


def wheel_layers(
    cache: LayerCache,
    base: Foundation,
    environments: Sequence[Environment],
    platform: Platform,
    compiler: Interpreter,
) -> list[tuple[Layer, ...]]:
    """The layers of the last environment, listed by the image of the chain that first had each."""
    stack = _Wheels(cache, base, platform, compiler)
    make = functools.cache(lambda: stack.by_stage(environments))

    def stage(number: int) -> tuple[Layer, ...]:
        # With these records, a build after a source edit opens no wheel.
        below = [layer.digest for layer in base.layers] if base.vendor else len(base.layers)
        kept = sorted(base.vendor.kept) if base.vendor else ()
        inputs = ("stack", [each.key for each in environments], number, stack.place, below, kept)
        return cache.remembered(inputs, lambda: make()[number])

    stages = [stage(number) for number in range(len(environments))]
    cache.remembered(_whole(environments[-1]), lambda: chain(*stages))
    return stages


class _Wheels:
    def __init__(
        self, cache: LayerCache, base: Foundation, platform: Platform, compiler: Interpreter
    ) -> None:
        self._cache, self._base, self._platform, self._compiler = cache, base, platform, compiler
        site, parents = base.site, base.files.parents
        self._parents = [*parents(f"{site.packages}/"), *parents(f"{site.prefix}/bin/")]
        directories = [(entry.path, entry.mode, entry.owner) for entry in self._parents]
        self.place = (site.python, site.packages, directories, compiler.key)
        self._files = functools.cache(lambda pin: installed_files(cache.fetcher, pin, compiler))

    def by_stage(self, environments: Sequence[Environment]) -> list[tuple[Layer, ...]]:
        with parallel.head_start(self._own_layer, large_ones_first(environments[-1].packages)):
            self._check(environments[-1])
            sizes = (
                dict(zip(each.packages, parallel.each(self._size, each.packages)))
                for each in environments
            )
            stages = grouping.group_chain(sizes, len(self._base.layers))
            groups = sorted(chain(*stages), key=lambda group: self._is_large(group[0]))
            layers = dict(zip(groups, parallel.each(self._layers, groups)))
        return [tuple(layer for group in stage for layer in layers[group]) for stage in stages]

    def _check(self, environment: Environment) -> None:
        plans = dict(zip(environment.packages, parallel.each(self._files, environment.packages)))
        overlaps.check(environment.stack, plans)
        if vendor := self._base.vendor:
            site, version = self._base.site, environment.interpreter.version
            for package, files in plans.items():
                vendor.check_files(package, (_placed(f, site, self._compiler) for f in files))
                vendor.check_requirements(package, files, version, self._platform)

    def _own_layer(self, package: Package) -> None:
        """A large wheel has a layer to itself, which need not wait for the other downloads."""
        if self._is_large(package):
            self._layers((package,))

    def _layers(self, group: grouping.Group) -> tuple[Layer, ...]:
        def write() -> tuple[Layer, ...]:
            blobs = [self._cache.fetcher.package(package) for package in group]
            files = [file for package in group for file in self._files(package)]
            entries = (installed_entry(file, self._base.site, self._compiler) for file in files)
            # Small files keep the GIL busy. Queued, they would be left to the end, on one core.
            with parallel.core if self._is_large(group[0]) else nullcontext():
                for blob in blobs:
                    hashes.checked(blob)
                return self._cache.write(", ".join(map(str, group)), chain(self._parents, entries))

        return self._cache.remembered(("wheels", [pin.key for pin in group], self.place), write)

    def _size(self, package: Package) -> int:
        return self._cache.fetcher.package(package).stat().st_size

    def _is_large(self, package: Package) -> bool:
        return self._size(package) >= grouping.LARGE


def _placed(file: File, site: Site, compiler: Interpreter) -> str:
    if file.path.startswith(f"{compiler.site_packages}/"):
        return site.packages + file.path.removeprefix(compiler.site_packages)
    return posixpath.join(site.prefix, file.path)


def installed_entry(file: File, site: Site, compiler: Interpreter) -> Entry:
    source = file.source
    if file.needs_shebang:
        source = b"".join([wheels.shebang(site.python), *file.content()])
    return Entry(_placed(file, site, compiler), source, 0o755 if file.executable else 0o644)
