"""Fetching a Debian or registry base, and finding out how to build on it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from gusset.errors import GussetError
from gusset.images.bases import sites
from gusset.images.bases.base_files import BaseFiles, scan
from gusset.images.bases.preinstalled import Preinstalled
from gusset.images.cache import LayerCache
from gusset.images.debian_layers import base_layers
from gusset.images.registry.pull import pull
from gusset.layers.layer import Layer
from gusset.model.bases import DebianPins
from gusset.model.images.image import ImageRequest, Variant

DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class PreparedBase:
    layers: tuple[Layer, ...]
    settings: Mapping[str, Any]  # The `config` object of the base's configuration.
    files: BaseFiles
    site: sites.Site
    preinstalled: Preinstalled | None = None  # Set if the stack is added to the base's own Python.
    is_debian: bool = False  # Whether Gusset made it.


def prepare(cache: LayerCache, request: ImageRequest, variant: Variant) -> PreparedBase:
    base, interpreter = variant.base, variant.environments[-1].interpreter
    settings: Mapping[str, Any] = {}
    if isinstance(base.source, DebianPins):
        layers, label = base_layers(cache, base.source), base.address
    else:
        pulled = pull(cache.context, base.source, base.address, cache.is_in_the_registry)
        layers, label = pulled.layers, f"{base.address} ({replace(base.source, digest='')})"
        settings = pulled.config.get("config") or {}
    files = scan(cache, layers, label)
    sizes = zip(layers, files.unpacked_sizes)
    layers = tuple(replace(layer, unpacked_size=size) for layer, size in sizes)
    if not files.glibc:
        musl = any("ld-musl-" in path for path in (*files.files, *files.links))
        raise GussetError(
            f"{request.address}: its base {label} has {'musl, not' if musl else 'no'} glibc, which "
            "Python and manylinux wheels need.\nUse a base made from Debian, Ubuntu or Red Hat."
        )
    if not base.python:
        if request.replaced_packages:
            raise GussetError(
                f"{request.address}: `replace_packages` is for a `base_image` that sets `python`, "
                f"and {base.address} does not. Remove the field."
            )
        site = sites.virtualenv_site(files, interpreter, request.address)
        is_debian = isinstance(base.source, DebianPins)
        return PreparedBase(layers, settings, files, site, is_debian=is_debian)
    path = variables_of(settings).get("PATH", DEFAULT_PATH)
    site = sites.base_python_site(files, base.python, path, interpreter.minor_version, label)
    preinstalled = Preinstalled.find(request.address, files, site, request.replaced_packages)
    return PreparedBase(layers, settings, files, site, preinstalled)


def variables_of(settings: Mapping[str, Any]) -> dict[str, str]:
    return dict(variable.partition("=")[::2] for variable in settings.get("Env") or ())
