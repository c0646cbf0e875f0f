"""Giving each resolved version its one file, and that file's hash."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from gusset.model.stacks.pins import (
    Package,
    filename_in,
)
from gusset.stacks.resolving.uv import ResolverInput, Uv
from gusset.stacks.resolving.uv_output import (
    UvError,
    releases_by_name,
)
from gusset.stacks.resolving.wheel_choice import best_wheel


def with_files(uv: Uv, given: ResolverInput, pins: Mapping[str, Package]) -> dict[str, Package]:
    """Add each pin's file and hash. uv gives them in another format than the graph."""
    indexed = [pin for pin in pins.values() if not (pin.source or pin.url)]
    files = {"exact": [f"{pin.name}==={pin.version}" for pin in indexed]}
    indexes = {pin.name: pin.index for pin in indexed if pin.index}
    alone = replace(given, with_projects=False)
    ask = partial(uv.compile, alone, files, indexes, "pylock.toml")
    try:  # Offline, uv does not check again each page that it has just read.
        releases = releases_by_name(ask(("{}/exact", "--no-deps", "--offline")))
    except UvError:
        releases = releases_by_name(ask(("{}/exact", "--no-deps")))
    done = [
        *(_with_file(uv, p, releases[p.name], p.name in given.from_sdist) for p in indexed),
        *(_with_file_at_url(uv, pin) for pin in pins.values() if pin.url),
    ]
    return dict(pins) | {pin.name: pin for pin in done}


def _with_file_at_url(uv: Uv, pin: Package) -> Package:
    pin = replace(pin, filename=filename_in(pin.url))
    stated = re.search(r"[#&]sha256=([0-9a-f]{64})\b", pin.url)
    return replace(pin, sha256=stated[1] if stated else uv.context.hash_of(pin))


def best_file(uv: Uv, pin: Package, release: Mapping[str, Any], from_sdist: bool) -> Any:
    wheels = {} if from_sdist else {_filename(file): file for file in release.get("wheels", ())}
    best = best_wheel(wheels, uv.interpreter.minor_version, uv.platform, uv.stack.glibc)
    if not (file := wheels[best] if best else release.get("sdist")):
        raise UvError(f"No solution found: {pin} has no sdist and no wheel for this platform.")
    return file


def _with_file(uv: Uv, pin: Package, release: Mapping[str, Any], from_sdist: bool) -> Package:
    file = best_file(uv, pin, release, from_sdist)
    pin = replace(pin, filename=_filename(file))
    sha256 = file.get("hashes", {}).get("sha256")
    return replace(pin, sha256=sha256 or uv.context.hash_of(pin))


def _filename(file: Mapping[str, Any]) -> str:
    name = filename_in(file["url"]) if "url" in file else file["path"].rpartition("/")[2]
    return str(file.get("name") or name)
