"""The layers of a Debian base, and those that add system packages to it."""

import posixpath
from collections.abc import Iterator, Sequence

from gusset.debian.rootfs import Batch, installing
from gusset.debian.tree import Tree
from gusset.images.cache import LayerCache
from gusset.layers.layer import Entry, Layer
from gusset.model.bases import DebianPins


def base_layers(cache: LayerCache, pins: DebianPins) -> tuple[Layer, ...]:
    return _layers(cache, f"Debian {pins.suite}", pins.suite, [pins.packages])


def added_layers(
    cache: LayerCache, pins: DebianPins, stages: Sequence[Sequence[str]]
) -> tuple[Layer, ...]:
    """Make the layers that add the last stage's packages, above the base and the earlier stages."""
    batches = [pins.packages]
    for names in stages:
        present = {package for batch in batches for package in batch}
        batches.append(tuple(pin for pin in pins.added_by(names) if pin not in present))
    return _layers(cache, ", ".join(stages[-1]), pins.suite, batches) if batches[-1] else ()


def _layers(cache: LayerCache, title: str, suite: str, batches: list[Batch]) -> tuple[Layer, ...]:
    """Install one batch after another, and keep what the last one changed."""

    def make() -> tuple[Layer, ...]:
        with installing(cache.context, batches, suite) as (before, installer):
            return cache.write(title, _changes(before, installer.tree))

    return cache.remembered(("debian", title, batches), make)


def _changes(before: dict[str, Entry], tree: Tree) -> Iterator[Entry]:
    after = tree.entries
    paths = {path for path in after if after[path] != before.get(path)}
    gone = {path for path in before.keys() - after.keys() if posixpath.dirname(path) in after}
    # A layer repeats the directories above its files, so it needs their modes and owners.
    for path in paths | gone:
        while path := posixpath.dirname(path):
            paths.add(path)
    return (after[path] if path in after else Entry.whiteout(path) for path in sorted(paths | gone))
