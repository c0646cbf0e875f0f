"""The layers of a Debian base, and those that add system packages to it."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from gusset.images.cache import LayerCache
from gusset.images.debian import debs, mirror
from gusset.images.debian.installer import Installer
from gusset.images.debian.tree import Tree
from gusset.images.layers import Entry, Layer
from gusset.model.bases import DebianPackage, DebianPins
from gusset.store import parallel
from gusset.store.context import Context

# One line for each package whose scripts did something that Gusset left out.
UNREPRODUCED = "usr/share/gusset/unreproduced.txt"

_Batch = tuple[DebianPackage, ...]


def base_layers(cache: LayerCache, pins: DebianPins) -> tuple[Layer, ...]:
    return _layers(cache, f"Debian {pins.suite}", pins.suite, [pins.packages])


def added_layers(
    cache: LayerCache, pins: DebianPins, stages: Sequence[Sequence[str]]
) -> tuple[Layer, ...]:
    """Make the layers that add the last stage's packages, above the base and the earlier stages."""
    batches = [pins.packages]
    for names in stages:
        present = {package for batch in batches for package in batch}
        batches.append(tuple(each for each in pins.added_by(names) if each not in present))
    return _layers(cache, ", ".join(stages[-1]), pins.suite, batches) if batches[-1] else ()


def _layers(cache: LayerCache, title: str, suite: str, batches: list[_Batch]) -> tuple[Layer, ...]:
    """Install one batch after another, and keep what the last one changed."""

    def make() -> tuple[Layer, ...]:
        with installing(cache.context, batches, suite) as (before, installer):
            return cache.write(title, _changes(before, installer.tree))

    return cache.remembered(("debian", title, batches), make)


@contextmanager
def installing(
    context: Context, batches: Sequence[_Batch], suite: str = ""
) -> Iterator[tuple[dict[str, Entry], Installer]]:
    """Yield the files from before the last batch, and the installer. Only a `suite` sets up apt."""
    with context.store.scratch() as scratch:

        def unpack(pin: DebianPackage) -> debs.Unpacked:
            return debs.unpack(mirror.download(context, pin), pin.path, scratch / pin.name)

        installer = Installer()
        for batch in filter(None, batches):
            before = dict(installer.tree.entries)
            installer.install(parallel.each(unpack, batch))
            if suite:
                _finish(installer, suite)
        yield before, installer


def _finish(installer: Installer, suite: str) -> None:
    """Add what Debian's own container images have, so that a Dockerfile can build on this one."""
    tree = installer.tree
    archive, keyring = mirror.default_url(), "/usr/share/keyrings/debian-archive-keyring.gpg"
    sources = "\n".join(
        f"Types: deb\nURIs: {url}\nSuites: {suites}\nComponents: main\nSigned-By: {keyring}\n"
        for url, suites in (
            (archive, f"{suite} {suite}-updates"),
            (f"{archive}-security", f"{suite}-security"),
        )
    )
    skipped = sorted(installer.unreproduced.items())
    for path, text, mode in (
        ("etc/apt/sources.list.d/debian.sources", sources, 0o644),
        ("usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n", 0o755),  # Start no services.
        (UNREPRODUCED, "".join(f"{name}: {', '.join(what)}\n" for name, what in skipped), 0o644),
    ):
        tree.make_directories(posixpath.dirname(path))
        tree.write(path, text, mode)


def _changes(before: dict[str, Entry], tree: Tree) -> Iterator[Entry]:
    after = tree.entries
    paths = {path for path in after if after[path] != before.get(path)}
    gone = {path for path in before.keys() - after.keys() if posixpath.dirname(path) in after}
    # A layer repeats the directories above its files, so it needs their modes and owners.
    for path in paths | gone:
        while path := posixpath.dirname(path):
            paths.add(path)
    return (after[path] if path in after else Entry.whiteout(path) for path in sorted(paths | gone))
