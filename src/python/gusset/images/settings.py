"""How an image runs: the base's settings, then Gusset's, then those of the BUILD files."""

from dataclasses import replace
from typing import Any

from gusset.errors import GussetError, choices
from gusset.images import downloads, users
from gusset.images.bases.prepared_base import DEFAULT_PATH, PreparedBase, variables_of
from gusset.model.images.image import APP, ImageRequest, Variant
from gusset.model.references import Reference
from gusset.model.stacks.downloads import hub_variables
from gusset.vendors.registry import ACCELERATORS

_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
INIT = "/usr/share/gusset/init.py"
_OCI = "org.opencontainers.image"


def configure(request: ImageRequest, variant: Variant, base: PreparedBase) -> dict[str, Any]:
    """Make the `config` object of the image's configuration."""
    settings = {**base.settings, "WorkingDir": f"/{APP}"}
    settings["Cmd"] = [base.site.python if base.preinstalled else "python"]
    labels, env = _labels(request, variant, base), dict[str, str]()
    # Each image of the chain overrides those below it, as the stages of a Dockerfile do.
    for own in (stage.settings for stage in request.stages):
        if own.entrypoint is not None:  # It discards the command that it would inherit.
            settings |= {"Entrypoint": own.entrypoint, "Cmd": ()}
        if own.cmd is not None:
            settings["Cmd"] = own.cmd
        if own.user:
            settings["User"] = own.user
        if own.workdir:
            settings["WorkingDir"] = own.workdir
        labels.update(own.labels)
        env.update(own.env)
    if request.has_init:
        program = settings.get("Entrypoint") or ()
        settings["Entrypoint"] = [base.site.python, "-I", "-S", INIT, *program]
    env = _variables(request, base) | _user_variables(request, base) | env
    settings |= {"Labels": labels, "Env": [f"{name}={value}" for name, value in env.items()]}
    return {name: value for name, value in settings.items() if value}


def _variables(request: ImageRequest, base: PreparedBase) -> dict[str, str]:
    defaults = {"PATH": DEFAULT_PATH, "LANG": "C.UTF-8"}
    if base.files.has(_BUNDLE):
        # The system's bundle rather than the interpreter's, so that users extend one list.
        defaults["SSL_CERT_FILE"] = _BUNDLE
    vendor = ACCELERATORS[request.accelerator]
    variables = defaults | vendor.image_variables(request.accelerator) | variables_of(base.settings)
    if vendor.driver_directory:
        for name, part in (("PATH", "bin"), ("LD_LIBRARY_PATH", "lib64")):
            listed = [*variables.get(name, "").split(":"), f"{vendor.driver_directory}/{part}"]
            variables[name] = ":".join(dict.fromkeys(filter(None, listed)))
    for stage in request.stages:
        variables |= hub_variables(stage.downloads, f"/{downloads.ROOT}")
    scripts = f"/{base.site.prefix}/bin"
    if not base.preinstalled or scripts not in variables["PATH"].split(":"):
        variables["PATH"] = f"{scripts}:{variables['PATH']}"
    if not base.preinstalled:
        # These would show the base's packages, or its standard library, to Gusset's Python.
        variables = {k: v for k, v in variables.items() if k not in ("PYTHONHOME", "PYTHONPATH")}
        variables["VIRTUAL_ENV"] = f"/{base.site.prefix}"
    return variables


def _user_variables(request: ImageRequest, base: PreparedBase) -> dict[str, str]:
    # The first field is a user's name, and the third its number.
    user, accounts = request.user.partition(":")[0], users.accounts(request, base.files)
    has_account = any(user in (entry[0], *entry[2:3]) for entry in accounts)
    if not user or has_account or users.has_extra_file(request, "/etc/passwd"):
        return {}
    if not user.isdecimal():
        raise GussetError(
            f"{request.address}: its base has no user {user!r}. Add it with "
            f'users={{"{user}": "1000"}}, or give `user` as a number. '
            f"{choices(user, (entry[0] for entry in accounts))}"
        )
    # Without an account there is no home for caches, and importing torch asks for a user's name.
    return {"HOME": "/tmp", "USER": user}


def _labels(request: ImageRequest, variant: Variant, base: PreparedBase) -> dict[str, str]:
    """Make the default labels. They hold no time or commit, so only content changes them."""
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
    if isinstance(image := variant.base.source, Reference):
        name = str(replace(image, digest=""))
        labels |= {f"{_OCI}.base.name": name, f"{_OCI}.base.digest": image.digest}
    for source in variant.sources:
        if source.commit:
            labels[f"gusset.commit.{source.package}"] = source.commit
    if request.description:
        labels[f"{_OCI}.description"] = request.description
    return labels
