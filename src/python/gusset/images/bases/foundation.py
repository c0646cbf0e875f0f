"""A base of either kind, made ready to build on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from gusset.errors import GussetError
from gusset.images.bases import sites
from gusset.images.bases.survey import Survey, survey
from gusset.images.bases.vendor import Vendor
from gusset.images.cache import LayerCache
from gusset.images.debian.rootfs import base_layers
from gusset.images.layers import Layer
from gusset.images.registry.pull import pull
from gusset.images.spec import ImageRequest, Variant

DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Foundation:
    layers: tuple[Layer, ...]
    settings: Mapping[str, Any]  # The `config` object of the base's configuration.
    files: Survey
    site: sites.Site
    vendor: Vendor | None = None


def prepare(cache: LayerCache, request: ImageRequest, variant: Variant) -> Foundation:
    base, interpreter = variant.base, variant.environments[-1].interpreter
    settings: Mapping[str, Any] = {}
    if base.debian:
        layers, label = base_layers(cache, base.debian[0]), base.address
    else:
        pulled = pull(cache.fetcher, base.image[0], base.address)
        layers, label = pulled.layers, f"{base.address} ({replace(base.image[0], digest='')})"
        settings = pulled.config.get("config") or {}
    files = survey(cache, layers, label)
    layers = tuple(
        replace(layer, unpacked_size=size) for layer, size in zip(layers, files.unpacked_sizes)
    )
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
        return Foundation(
            layers, settings, files, sites.own_site(files, interpreter, request.address)
        )
    path = variables_of(settings).get("PATH", DEFAULT_PATH)
    site = sites.vendor_site(files, base.python, path, interpreter.minor_version, label)
    vendor = Vendor.of(request.address, sites.installed(files, site), request.replaced_packages)
    return Foundation(layers, settings, files, site, vendor)


def variables_of(settings: Mapping[str, Any]) -> dict[str, str]:
    return dict(each.partition("=")[::2] for each in settings.get("Env") or ())
