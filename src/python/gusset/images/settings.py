"""How an image runs: the base's settings, then Gusset's, then those of the BUILD files."""

from __future__ import annotations

from typing import Any

from gusset.errors import GussetError, choices
from gusset.images.bases.foundation import DEFAULT_PATH, Foundation, variables_of
from gusset.images.python import APP
from gusset.images.spec import ImageRequest, Variant

_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
_OCI = "org.opencontainers.image"


def configure(request: ImageRequest, variant: Variant, base: Foundation) -> dict[str, Any]:
    """The `config` object of the image's configuration."""
    own = request.settings
    settings = {
        **base.settings,
        "Cmd": [base.site.python if base.vendor else "python"],
        "WorkingDir": own.workdir or f"/{APP}",
        "Labels": _labels(request, variant, base),
    }
    if own.entrypoint:  # As in a Dockerfile, it discards the command that it would inherit.
        settings |= {"Entrypoint": own.entrypoint[0], "Cmd": ()}
    if own.cmd:
        settings["Cmd"] = own.cmd[0]
    if own.user:
        settings["User"] = own.user
    variables = {**_variables(request, base), **_for_user(request, base), **dict(own.env)}
    settings["Env"] = [f"{name}={value}" for name, value in variables.items()]
    return {name: value for name, value in settings.items() if value}


def _variables(request: ImageRequest, base: Foundation) -> dict[str, str]:
    defaults = {"PATH": DEFAULT_PATH, "LANG": "C.UTF-8"}
    if base.files.has(_BUNDLE):
        # The system's bundle rather than the interpreter's, so that users extend one list.
        defaults["SSL_CERT_FILE"] = _BUNDLE
    if request.accelerator.startswith("cuda"):
        # NVIDIA's container runtime mounts the driver only into images that ask for it, and
        # refuses to start one on a driver that is too old for it.
        defaults |= {
            "NVIDIA_VISIBLE_DEVICES": "all",
            "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
            "NVIDIA_REQUIRE_CUDA": f"cuda>={request.accelerator.removeprefix('cuda')}.0",
        }
    variables = defaults | variables_of(base.settings)
    scripts = f"/{base.site.prefix}/bin"
    if not base.vendor or scripts not in variables["PATH"].split(":"):
        variables["PATH"] = f"{scripts}:{variables['PATH']}"
    if not base.vendor:
        # These would show the base's packages, or its standard library, to Gusset's Python.
        variables = {k: v for k, v in variables.items() if k not in ("PYTHONHOME", "PYTHONPATH")}
        variables["VIRTUAL_ENV"] = f"/{base.site.prefix}"
    return variables


def _for_user(request: ImageRequest, base: Foundation) -> dict[str, str]:
    user = request.settings.user.partition(":")[0]
    accounts = [line.split(":") for line in base.files.text("etc/passwd").splitlines()]
    own_list = any(path == "/etc/passwd" for stage in request.stages for path, _ in stage.files)
    if not user or own_list or any(user in account[0:3:2] for account in accounts):
        return {}
    if not user.isdecimal():
        raise GussetError(
            f"{request.address}: its base has no user {user!r}. Give `user` as a number, such as "
            f'"1000:1000". {choices(user, (account[0] for account in accounts))}'
        )
    # Without an account there is no home for caches, and importing torch asks for a user's name.
    return {"HOME": "/tmp", "USER": user}


def _labels(request: ImageRequest, variant: Variant, base: Foundation) -> dict[str, str]:
    """Nothing here changes unless the content does: no time, and no commit of this repository."""
    labels = {
        name: value
        for name, value in (base.settings.get("Labels") or {}).items()
        if not name.startswith((f"{_OCI}.", "gusset."))  # Those describe the base.
    }
    labels |= {
        f"{_OCI}.title": request.name,
        "gusset.stack": variant.environments[-1].stack,
        "gusset.accelerator": request.accelerator,
    }
    for image in variant.base.image:
        name = image.name + f":{image.tag}" * bool(image.tag)
        labels |= {f"{_OCI}.base.name": name, f"{_OCI}.base.digest": image.digest}
    for source in variant.sources:
        if source.commit:
            labels[f"gusset.commit.{source.package}"] = source.commit
    return labels | dict(request.settings.labels)
