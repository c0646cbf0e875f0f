"""What packaging tells the user about an image."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence

from gusset.images.bases.prepared_base import PreparedBase
from gusset.images.cache import LayerCache
from gusset.images.debian import contents
from gusset.images.debian.rootfs import UNREPRODUCED
from gusset.images.shared_libraries import Missing, Wheels
from gusset.model.bases import DebianPins
from gusset.model.images import ImageRequest, Variant
from gusset.model.pins import Environment
from gusset.model.platforms import PLATFORMS
from gusset.store.context import Context
from gusset.store.installs import installed_files
from gusset.store.interpreters import ensure_interpreter
from gusset.vendors.registry import DEVICE_VENDORS

_LOADERS_OWN = re.compile(r"(usr/)?lib(64)?(/\w+-linux-gnu)?")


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
    if "triton" in own and programs.isdisjoint(("gcc", "clang")):
        yield 'Triton and `torch.compile` need a compiler. Add "g++" to `system_packages`.'
    if skipped := base.files.text(UNREPRODUCED).splitlines():
        title = (
            "These Debian packages are installed without some steps of their scripts. If one does "
            "not work, run `dpkg-reconfigure PACKAGE` as root at start-up, or use a `base_image`:"
        )
        yield "\n  ".join([title, *skipped])


def missing_libraries(
    cache: LayerCache, request: ImageRequest, base: PreparedBase, environment: Environment
) -> list[Missing]:
    context, files = cache.context, base.files
    links = [path for path in files.links if ".so" in path and files.has(path)]
    added = (files.real_path(path) for stage in request.stages for path, _ in stage.files)
    declared = dict(pair for stage in request.stages for pair in stage.settings.env)
    searched = {files.real_path(each) for each in declared.get("LD_LIBRARY_PATH", "").split(":")}
    # Another base may have told its loader of any directory.
    system = {posixpath.basename(p) for p in (*files.files, *links) if not base.is_debian}
    for directory, name in map(posixpath.split, (*files.files, *links, *added)):
        if directory in searched or _LOADERS_OWN.fullmatch(directory):
            system.add(name)
    python = ensure_interpreter(context, request.compiler)
    beside_python = () if base.preinstalled else os.listdir(python.parents[1] / "lib")
    ignored = [pattern for stage in request.stages for pattern in stage.settings.optional_libraries]
    ignored += [pattern for vendor in DEVICE_VENDORS for pattern in vendor.driver_libraries]
    wheels = Wheels(cache, lambda pin: installed_files(context, pin, request.compiler))
    return wheels.missing(environment.packages, system, beside_python, ignored)


def missing_libraries_text(
    context: Context, address: str, variant: Variant, missing: Sequence[Missing]
) -> str:
    pins, packages = variant.base.source, {}
    if isinstance(pins, DebianPins):
        libraries = sorted({each.library for each in missing})
        packages = contents.packages_with(
            context, pins.suite, PLATFORMS[variant.platform], libraries
        )
    lines = [f"{address} ({variant.platform}) lacks libraries that its wheels load:"]
    for each in missing:
        where = f", in Debian's {packages[each.library]}" if each.library in packages else ""
        lines.append(f"  {each.library}{where}: for {each.wheel} ({each.needed_by})")
    fix = "Use a base that has them, or put them in /usr/lib with `extra_files`."
    if isinstance(pins, DebianPins) and not packages:
        fix = (
            "The mirror's index of files names no package for them, or could not be read. Add one "
            "to `system_packages`, or put them in /usr/lib with `extra_files`."
        )
    elif packages:
        names = ", ".join(f'"{name}"' for name in sorted(set(packages.values())))
        fix = f"Add {names} to its `system_packages`, then run ./pants generate-lockfiles."
    return "\n".join(
        [*lines, f"{fix} If your programs do without one, list it in `optional_libraries`."]
    )
