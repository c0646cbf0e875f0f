"""Refusing an image that lacks a shared library which its wheels or its own code load."""

import os
import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from gusset.debian import contents
from gusset.errors import GussetError
from gusset.files import walk
from gusset.images.bases.prepared_base import PreparedBase
from gusset.images.cache import LayerCache
from gusset.images.shared_libraries import NAME, Missing, Wheels
from gusset.model.bases import DebianPins
from gusset.model.images.image import ImageRequest, Variant
from gusset.model.platforms import PLATFORMS
from gusset.model.stacks.pins import Environment
from gusset.stacks.preloads import preloaded_libraries
from gusset.store.context import Context
from gusset.store.install.installs import installed_files
from gusset.store.install.interpreters import ensure_interpreter
from gusset.store.install.wheels import File
from gusset.vendors.registry import DEVICE_VENDORS

_LOADERS_OWN = re.compile(r"(usr/)?lib(64)?(/\w+-linux-gnu)?")


def check_libraries(
    cache: LayerCache,
    request: ImageRequest,
    variant: Variant,
    base: PreparedBase,
    environment: Environment,
    code: Sequence[Path],
) -> list[Missing]:
    """Raise if a library is missing. Returns those that `optional_libraries` excuses."""
    context, files = cache.context, base.files
    links = [path for path in files.links if ".so" in path and files.has(path)]
    added = (files.real_path(path) for stage in request.stages for path, _ in stage.files)
    declared = dict(pair for stage in request.stages for pair in stage.settings.env)
    searched = set(map(files.real_path, declared.get("LD_LIBRARY_PATH", "").split(":")))
    # Another base may have told its loader of any directory.
    system = {posixpath.basename(p) for p in (*files.files, *links) if not base.is_debian}
    for directory, name in map(posixpath.split, (*files.files, *links, *added)):
        if directory in searched or _LOADERS_OWN.fullmatch(directory):
            system.add(name)
    python = ensure_interpreter(context, request.compiler)
    beside_python = () if base.preinstalled else os.listdir(python.parents[1] / "lib")
    preloaded = preloaded_libraries(
        {pin.name for pin in environment.packages}, environment.interpreter
    )
    system.update(name for name in preloaded if name in beside_python)
    drivers = [pattern for vendor in DEVICE_VENDORS for pattern in vendor.driver_libraries]
    own = [
        File(str(path.relative_to(tree)), path.read_bytes())
        for tree in filter(Path.exists, code)
        for path in walk(tree)
        if NAME.search(path.name)
    ]
    wheels = Wheels(cache, lambda pin: installed_files(context, pin, request.compiler))
    missing = wheels.missing(environment.packages, system, beside_python, drivers, own)
    optional = [glob for stage in request.stages for glob in stage.settings.optional_libraries]
    if needed := [m for m in missing if not any(fnmatchcase(m.library, p) for p in optional)]:
        raise GussetError(_refusal(context, request.address, variant, needed))
    return missing


def _refusal(context: Context, address: str, variant: Variant, missing: Sequence[Missing]) -> str:
    pins, packages = variant.base.source, {}
    if isinstance(pins, DebianPins):
        libraries = sorted({entry.library for entry in missing})
        packages = contents.packages_with(
            context, pins.suite, PLATFORMS[variant.platform], libraries
        )
    lines = [f"{address} ({variant.platform}) lacks libraries that its wheels load:"]
    for entry in missing:
        where = f", in Debian's {packages[entry.library]}" if entry.library in packages else ""
        lines.append(f"  {entry.library}{where}: for {entry.wheel} ({entry.needed_by})")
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
