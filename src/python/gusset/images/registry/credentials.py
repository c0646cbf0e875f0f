"""Finding a registry's credentials where `docker login` and `podman login` leave them."""

import base64
import json
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gusset.errors import GussetError
from gusset.files import decode_text
from gusset.model.references import DEFAULT_REGISTRY, Reference, api_host
from gusset.store.network.machine import Machine

_HELPER_SECONDS = 120


@dataclass(frozen=True, repr=False)
class Credentials:
    source: str  # Where they were found, for errors.
    username: str = ""
    password: str = ""
    identity_token: str = ""  # An OAuth refresh token, as Azure's registries give.
    registry_token: str = ""  # A bearer token to send as it is.

    @property
    def basic(self) -> str:
        return base64.b64encode(f"{self.username}:{self.password}".encode()).decode()

    @property
    def secrets(self) -> set[str]:
        return {self.password, self.basic, self.identity_token, self.registry_token} - {"", "Og=="}


def find(machine: Machine, reference: Reference) -> Credentials | None:
    for path in _files(machine):
        try:
            config = json.loads(decode_text(path.read_bytes(), str(path)).strip() or "{}")
            found = _from_config(machine, config, reference, str(path))
        except FileNotFoundError:
            continue
        except (OSError, ValueError, AttributeError, TypeError):
            # The parser's own message may quote a password.
            raise GussetError(
                f"{path} is not a valid Docker configuration, or cannot be read. Correct or delete "
                f"it, then run docker login {reference.registry}"
            ) from None
        if found:
            return found
    return None


def _files(machine: Machine) -> Iterator[Path]:
    environ = machine.container_environ
    if path := environ.get("REGISTRY_AUTH_FILE"):
        yield Path(path)
    yield Path(environ.get("DOCKER_CONFIG") or machine.home / ".docker", "config.json")
    if runtime := environ.get("XDG_RUNTIME_DIR"):
        yield Path(runtime, "containers/auth.json")
    yield Path(environ.get("XDG_CONFIG_HOME") or machine.home / ".config", "containers/auth.json")


def _from_config(
    machine: Machine, config: Mapping[str, Any], reference: Reference, source: str
) -> Credentials | None:
    host = reference.registry
    helpers = {_scope(key): name for key, name in (config.get("credHelpers") or {}).items()}
    helper = helpers.get(host, config.get("credsStore"))
    if helper and (found := _from_helper(machine, helper, host, source)):
        return found
    entries = {_scope(key): entry for key, entry in (config.get("auths") or {}).items()}
    scope = reference.name
    while scope and not entries.get(scope):  # podman keeps logins for parts of a registry too.
        scope = scope.rpartition("/")[0]
    entry = entries[scope] if scope else {}
    username, password = entry.get("username", ""), entry.get("password", "")
    if entry.get("auth"):
        username, _, password = base64.b64decode(entry["auth"]).decode().partition(":")
    found = Credentials(
        source, username, password, entry.get("identitytoken", ""), entry.get("registrytoken", "")
    )
    return found if found.secrets else None


def _scope(key: str) -> str:
    """Normalise a key of the configuration, where old clients wrote whole URLs."""
    scope = key.partition("://")[2].partition("/")[0] or key.rstrip("/")
    aliases = (f"index.{DEFAULT_REGISTRY}", api_host(DEFAULT_REGISTRY))
    return DEFAULT_REGISTRY if scope in aliases else scope


def _from_helper(machine: Machine, helper: str, host: str, source: str) -> Credentials | None:
    name, environ = f"docker-credential-{helper}", machine.container_environ
    program = shutil.which(name, path=environ.get("PATH"))
    if not program:
        raise GussetError(
            f"{source} names the credential helper {name}, which is not on PATH. "
            "Install it, or remove it from that file."
        )
    server = f"https://index.{host}/v1/" if host == DEFAULT_REGISTRY else host
    try:
        result = subprocess.run(
            [program, "get"],
            input=server.encode(),
            env=environ,
            capture_output=True,
            timeout=_HELPER_SECONDS,
        )
        if result.returncode and b"credentials not found" in result.stdout + result.stderr:
            return None
        result.check_returncode()
        answer = json.loads(result.stdout)
        username, secret = str(answer["Username"]), str(answer["Secret"])
    except (subprocess.SubprocessError, OSError, ValueError, KeyError, TypeError):
        # Its output is not repeated, since it may hold the secret.
        raise GussetError(
            f"{name} gave no credentials for {host}.\nTo see why, run: echo {server} | {name} get"
        ) from None
    if not secret:  # How some helpers say that they have none.
        return None
    if username == "<token>":
        return Credentials(name, identity_token=secret)
    return Credentials(name, username, secret)
