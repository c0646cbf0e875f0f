"""The command line that runs something in a container, for Docker and for podman."""

import csv
import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from gusset.errors import GussetError
from gusset.model.codec import Pairs
from gusset.vendors.cpu import CPU
from gusset.vendors.interface import Vendor
from gusset.vendors.registry import DEVICE_VENDORS


@dataclass(frozen=True)
class Runtime:
    program: str
    is_podman: bool


@dataclass(frozen=True)
class Mount:
    source: str  # An absolute path on the host.
    target: str
    read_only: bool = False


@dataclass(frozen=True)
class Container:
    image: str  # What `runtimes.load` or `runtimes.pull` returned.
    command: tuple[str, ...] = ()
    mounts: tuple[Mount, ...] = ()
    workdir: str = ""
    # The names of variables whose values the runtime's client takes from its own environment.
    passed_variables: tuple[str, ...] = ()
    # These are on the command line, so none may be secret. It is how to set PATH or HOME.
    variables: Pairs = ()
    vendor: Vendor = CPU
    devices: tuple[str, ...] = ()  # The vendor's ids for them.
    host_network: bool = False
    shm_size: str = "16g"
    name: str = ""
    user: str = ""  # UID:GID
    bypass_entrypoint: bool = False
    interactive: bool = False  # Whether it reads standard input.
    arguments: tuple[str, ...] = ()  # More for `docker run`, which win over the above.


@dataclass(frozen=True)
class Loaded:
    runtime: Runtime
    image: str


def command_line(runtime: Runtime, container: Container) -> list[str]:
    """Make a `run` command. The container goes when it exits, or with `runtimes.remove`."""
    options = [*dict.fromkeys(_options(runtime, container)), *container.arguments]
    return [runtime.program, "run", *options, container.image, *container.command]


def _options(runtime: Runtime, container: Container) -> Iterator[str]:
    if not re.fullmatch(r"(?i)[1-9]\d*[kmg]?b?", container.shm_size):
        raise GussetError(f"[gusset].shm_size is {container.shm_size!r}. Give a size such as 16g.")
    yield from ("--rm", "--pull=never")
    # With "all", the container is for another machine, whose servers are not known here.
    is_here = container.devices != ("all",)
    server = container.vendor.server_directory(dict(container.variables)) if is_here else None
    yield "--ipc=host" if server else f"--shm-size={container.shm_size}"
    for option in ("name", "user", "workdir"):
        if value := getattr(container, option):
            yield f"--{option}={value}"
    if container.interactive:
        yield "--interactive"
    if container.bypass_entrypoint:
        yield "--entrypoint="
    yield from (f"--env={name}" for name in container.passed_variables)
    yield from (f"--env={name}={value}" for name, value in container.variables)
    for mount in (*container.mounts, *([Mount(server, server)] if server else ())):
        fields = ["type=bind", f"source={mount.source}", f"target={mount.target}"]
        if mount.read_only:
            fields.append("readonly")
        yield f"--mount={_csv(*fields)}"
    if runtime.is_podman:
        yield "--http-proxy=false"  # It alone would pass the host's proxies, passwords and all.
        if container.mounts:
            yield "--security-opt=label=disable"  # SELinux would deny them.
        if container.user and os.getuid():
            yield "--userns=keep-id"  # So that what it writes to a mount belongs to the user.
    if container.host_network:
        yield "--network=host"
    yield from container.vendor.container_flags(container.devices, podman=runtime.is_podman)
    for other in (vendor for vendor in DEVICE_VENDORS if vendor is not container.vendor):
        yield from (f"--env={k}={v}" for k, v in other.container_hiding_variables.items())


def _csv(*fields: str) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(fields)
    return text.getvalue()
