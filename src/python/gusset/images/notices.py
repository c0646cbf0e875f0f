"""What packaging tells the user about an image."""

import posixpath
from collections.abc import Iterator

from gusset.debian.rootfs import UNREPRODUCED
from gusset.images.bases.prepared_base import PreparedBase
from gusset.model.images.image import Variant
from gusset.model.toolchains import compiles_at_run_time


def notes(variant: Variant, base: PreparedBase) -> Iterator[str]:
    *parents, environment = variant.environments
    own = {package.name: package for package in environment.packages}
    if parents and (lost := [pin.name for pin in parents[-1].packages if pin.name not in own]):
        yield f"Not inherited, because {environment.stack} lacks them: {', '.join(lost)}"
    kept = base.preinstalled.kept if base.preinstalled else {}
    differing = [
        f"{name} {kept[name].version} (locked: {own[name].version})"
        for name in sorted(own.keys() & kept.keys())
        if kept[name].version != own[name].version
    ]
    if differing:
        yield f"Kept as the base has them: {', '.join(differing)}"
    programs = {posixpath.basename(path) for path in (*base.files.files, *base.files.links)}
    if compiles_at_run_time(own) and programs.isdisjoint(("gcc", "clang")):
        yield (
            "Triton and DeepSpeed call a compiler, and the image has none. Lock a `debian_base` "
            "again, or choose a `base_image` with g++."
        )
    if skipped := base.files.text(UNREPRODUCED).splitlines():
        title = (
            "These Debian packages are installed without some steps of their scripts. If one does "
            "not work, run `dpkg-reconfigure PACKAGE` as root at start-up, or use a `base_image`:"
        )
        yield "\n  ".join([title, *skipped])
