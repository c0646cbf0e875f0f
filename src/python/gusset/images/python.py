"""The layers that hold an image's interpreter, its wheels and the user's own code."""

from __future__ import annotations

import functools
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from gusset.images import grouping
from gusset.images.bases.foundation import Foundation
from gusset.images.bases.sites import PYTHON, VENV, Site
from gusset.images.cache import LayerCache
from gusset.images.layers import Entry, Layer
from gusset.images.spec import Variant
from gusset.platforms import Platform
from gusset.store import bytecode, hashes, overlaps, parallel, wheels
from gusset.store.environments import venv_config
from gusset.store.files import walk
from gusset.store.installs import installed_files
from gusset.store.interpreters import ensure_interpreter, link_packages, stdlib_bytecode
from gusset.store.pins import Environment, Interpreter, Package
from gusset.store.wheels import File

APP = "app"


def interpreter_layers(
    cache: LayerCache, base: Foundation, interpreter: Interpreter, compiler: Interpreter
) -> tuple[Layer, ...]:
    """For a vendor's Python, just what it takes to fit that for the stack and the user's code."""
    app = base.files.real(APP)
    hooks = [
        *base.files.parents(f"{app}/"),
        Entry.directory(app),
        *base.files.parents(f"{base.site.packages}/"),
        Entry(f"{base.site.packages}/app.pth", f"/{APP}\n".encode()),
    ]
    if base.vendor:
        entries = [*hooks, *base.vendor.whiteouts()]
        removed = [f"less {package.name}" for package in base.vendor.removed]
        contents = ", ".join(["the base's Python", *removed])
        key = [(entry.path, entry.mode, entry.owner) for entry in entries]
        return cache.remembered((contents, key), lambda: cache.write(contents, entries))

    def make() -> tuple[Layer, ...]:
        with cache.fetcher.store.scratch() as scratch:
            python = ensure_interpreter(cache.fetcher, compiler)
            tree = link_packages(cache.fetcher, interpreter, scratch, f"/{PYTHON}")
            with stdlib_bytecode(cache.fetcher, tree, compiler, python) as compiled:
                files = [*_tree(PYTHON, tree.path), *_files(PYTHON, compiled), *_venv(interpreter)]
                return cache.write(f"Python {interpreter.version}", [*hooks, *files])

    key = [(entry.path, entry.mode, entry.owner) for entry in hooks]
    return cache.remembered(("interpreter", interpreter.key, compiler.key, key), make)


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
    fetcher, environment, site = cache.fetcher, environments[-1], base.site
    parents = [*base.files.parents(f"{site.packages}/"), *base.files.parents(f"{site.prefix}/bin/")]
    place = (site.python, site.packages, [(e.path, e.mode, e.owner) for e in parents], compiler.key)

    plans: dict[Package, list[File]] = {}

    def layers_of(group: grouping.Group) -> tuple[Layer, ...]:
        def write() -> tuple[Layer, ...]:
            for package in group:
                hashes.checked(fetcher.package(package))
            files = (file for package in group for file in plans[package])
            entries = (installed_entry(file, site, compiler) for file in files)
            return cache.write(", ".join(map(str, group)), chain(parents, entries))

        return cache.remembered(("wheels", [package.key for package in group], place), write)

    def prepare(package: Package) -> None:
        """A large wheel has a layer to itself, which need not wait for the other downloads."""
        plans[package] = installed_files(fetcher, package, compiler)
        if size_of(package) >= grouping.LARGE:
            layers_of((package,))

    @functools.cache
    def make() -> list[tuple[Layer, ...]]:
        parallel.each(prepare, environment.packages)
        overlaps.check(environment.stack, plans)
        for package in environment.packages if base.vendor else ():
            assert base.vendor
            files = plans[package]
            base.vendor.check_files(package, (_placed(file, site, compiler) for file in files))
            base.vendor.check_requirements(
                package, files, environment.interpreter.version, platform
            )

        sizes = (
            dict(zip(each.packages, parallel.each(size_of, each.packages))) for each in environments
        )
        stages = grouping.group_chain(sizes, len(base.layers))
        groups = [group for stage in stages for group in stage]
        layers = dict(zip(groups, parallel.each(layers_of, groups)))
        return [tuple(layer for group in stage for layer in layers[group]) for stage in stages]

    def size_of(package: Package) -> int:
        return fetcher.package(package).stat().st_size

    def stage(number: int) -> tuple[Layer, ...]:
        # With these records, a build after a source edit opens no wheel.
        below = [layer.digest for layer in base.layers] if base.vendor else len(base.layers)
        kept = sorted(base.vendor.kept) if base.vendor else ()
        inputs = ("stack", [each.key for each in environments], number, place, below, kept)
        return cache.remembered(inputs, lambda: make()[number])

    stages = [stage(number) for number in range(len(environments))]
    cache.remembered(_whole(environment), lambda: chain(*stages))
    return stages


def code_layers(
    cache: LayerCache, base: Foundation, tree: Path, key: str, compiler: Interpreter
) -> tuple[Layer, ...]:
    app = base.files.real(APP)
    parents = list(base.files.parents(f"{app}/"))

    def make() -> tuple[Layer, ...]:
        with cache.fetcher.store.scratch() as scratch:
            python = ensure_interpreter(cache.fetcher, compiler)
            bytecode.compile_sources(python, bytecode.sources_in(tree), scratch / "zip")
            compiled = bytecode.files_in(scratch / "zip")
            return cache.write("own code", [*parents, *_tree(app, tree), *_files(app, compiled)])

    place = (app, [(entry.mode, entry.owner) for entry in parents])
    return cache.remembered(("code", key, compiler.key, place), make) if tree.exists() else ()


def _venv(interpreter: Interpreter) -> Iterator[Entry]:
    python = f"/{PYTHON}/bin/python"
    yield Entry(f"{VENV}/pyvenv.cfg", venv_config(python, interpreter).encode())
    for path, target in wheels.venv_links(python, interpreter).items():
        yield Entry.symlink(f"{VENV}/{path}", target)


def _placed(file: File, site: Site, compiler: Interpreter) -> str:
    if file.path.startswith(f"{compiler.site_packages}/"):
        return site.packages + file.path.removeprefix(compiler.site_packages)
    return posixpath.join(site.prefix, file.path)


def installed_entry(file: File, site: Site, compiler: Interpreter) -> Entry:
    source = file.source
    if file.needs_shebang:
        source = b"".join([wheels.shebang(site.python), *file.content()])
    return Entry(_placed(file, site, compiler), source, 0o755 if file.executable else 0o644)


def _files(prefix: str, files: Iterable[File]) -> Iterator[Entry]:
    return (Entry(f"{prefix}/{file.path}", file.source) for file in files)


def _tree(prefix: str, root: Path) -> Iterator[Entry]:
    return (Entry.of_file(f"{prefix}/{path.relative_to(root)}", path) for path in walk(root))
