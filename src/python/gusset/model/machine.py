"""The settings that differ between machines, and so must stay out of cache keys."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gusset.errors import GussetError

# The version of the store's format. A release that changes what an entry holds starts a new one.
STORE_FORMAT = "v1"
# The variables that describe a machine's network. They reach Gusset's processes and no test.
_VARIABLES = re.compile(
    r"(?i:(https?|all|no)_proxy)|HOME|PATH|NETRC|XDG_CONFIG_(HOME|DIRS)|SSL_CERT_(FILE|DIR)"
    r"|(REQUESTS|CURL)_CA_BUNDLE|PIP_(INDEX_URL|CERT|CONFIG_FILE)|UV_(DEFAULT_INDEX|INDEX_URL)"
    r"|CONDA_CHANNEL_ALIAS|CONDARC|UV_INDEX_\w+_(USERNAME|PASSWORD)"
    r"|SSH_AUTH_SOCK|GIT_(SSH\w*|SSL_\w+|ASKPASS|CONFIG_\w+)"
)
# What container runtimes and Docker's credential helpers read. No other program is given these.
_CONTAINER_VARIABLES = re.compile(
    r"(DOCKER|CONTAINERS?|PODMAN|AWS|AZURE|CLOUDSDK|GOOGLE)_\w+|REGISTRY_AUTH_FILE|TMPDIR|USER"
    r"|XDG_(RUNTIME_DIR|DATA_HOME)|DBUS_SESSION_BUS_ADDRESS|GNUPGHOME|PASSWORD_STORE_DIR"
)
_PATHS = re.compile(r"NETRC|CONDARC|SSL_CERT_\w+|\w+_CA_BUNDLE|PIP_(CERT|CONFIG_FILE)")


def network_variables(environ: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """Pick the variables that describe the network. Paths become absolute, for sandboxes."""
    start = environ.get("PWD") or os.getcwd()
    return tuple(
        (name, os.path.join(start, value) if value and _PATHS.fullmatch(name) else value)
        for name, value in sorted(environ.items())
        if _VARIABLES.fullmatch(name)
    )


def container_variables(environ: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple(
        sorted(item for item in environ.items() if _CONTAINER_VARIABLES.fullmatch(item[0]))
    )


def store_root(environ: Mapping[str, str]) -> Path:
    """Locate the store. The launchers make the same choice, which must stay in step."""
    home = environ.get("HOME") or os.path.expanduser("~")
    caches = environ.get("XDG_CACHE_HOME") or f"{home}/.cache"
    root = environ.get("GUSSET_CACHE") or f"{caches}/gusset"
    if root == "~/.cache/gusset" and home == "~":
        raise GussetError("This user has no home directory. Set HOME or GUSSET_CACHE.")
    return Path(root).absolute() / STORE_FORMAT


@dataclass(frozen=True, repr=False)
class MachineSettings:
    """Places and credentials. None of this may enter a lock, a cache key or a message."""

    variables: tuple[tuple[str, str], ...] = ()
    index_option: str = ""
    conda_channel_option: str = ""
    debian_mirror_option: str = ""
    debian_security_mirror_option: str = ""
    debian_archives_option: tuple[str, ...] = ()
    debian_keyring_option: str = ""
    indexes_option: tuple[tuple[str, str], ...] = ()
    build_root: str = ""
    artifact_url_option: str = ""
    gusset_home: str = ""  # See `gusset.model.stacks.own_locks`.
    handoff: str = ""  # The private directory of this run of Pants.
    container_variables: tuple[tuple[str, str], ...] = ()
    container_runtime_option: str = ""
    plain_http_registries_option: tuple[str, ...] = ()
    registry_mirrors_option: tuple[tuple[str, str], ...] = ()
