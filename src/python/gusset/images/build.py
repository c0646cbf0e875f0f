"""Assembling an image: base, interpreter, wheels, and the user's code last."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from gusset.errors import GussetError
from gusset.images import oci, python
from gusset.images.cache import LayerCache
from gusset.images.debian.rootfs import base_layers
from gusset.images.layers import Layer
from gusset.images.spec import ImageRequest, Variant
from gusset.platforms import ACCELERATORS, PLATFORMS
from gusset.store import parallel
from gusset.store.environments import check_glibc

MAX_LAYERS = 120


def build(cache: LayerCache, request: ImageRequest, code: Path) -> list[oci.Image]:
    return [_build(cache, request, variant, code) for variant in request.variants]


def _build(cache: LayerCache, request: ImageRequest, variant: Variant, code: Path) -> oci.Image:
    environment, compiler = variant.environment, request.compiler
    check_glibc(environment, variant.base.glibc, f"the base of {request.address}")
    steps: list[Callable[[], tuple[Layer, ...]]] = [
        partial(base_layers, cache, variant.base),
        partial(python.interpreter_layers, cache, environment.interpreter, compiler),
        partial(python.wheel_layers, cache, environment, compiler),
        partial(python.code_layers, cache, code, request.code_digest, compiler),
    ]
    layers = tuple(layer for part in parallel.each(lambda step: step(), steps) for layer in part)
    if len(layers) > MAX_LAYERS:
        raise GussetError(
            f"{request.address} would have {len(layers)} layers, and container runtimes take "
            f"little more than {MAX_LAYERS}. Raise its `max_layer_size`."
        )
    return oci.Image(PLATFORMS[variant.platform], layers, _settings(request))


def _settings(request: ImageRequest) -> dict[str, Any]:
    variables = {
        "PATH": f"/{python.VENV}/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        "VIRTUAL_ENV": f"/{python.VENV}",
        "LANG": "C.UTF-8",
        # The system's bundle rather than the interpreter's, so that users extend one list.
        "SSL_CERT_FILE": "/etc/ssl/certs/ca-certificates.crt",
    }
    if ACCELERATORS[request.accelerator] == "gpu":
        # NVIDIA's container runtime mounts the driver only into images that ask for it.
        variables |= {
            "NVIDIA_VISIBLE_DEVICES": "all",
            "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
        }
    return {
        "Env": [f"{name}={value}" for name, value in variables.items()],
        "Cmd": ["python"],
        "WorkingDir": f"/{python.APP}",
    }
