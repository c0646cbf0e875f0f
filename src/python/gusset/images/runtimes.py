"""Finding Docker or podman, and making sure that it has an image."""

from __future__ import annotations

import json
import operator
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import takewhile

from gusset.errors import GussetError
from gusset.images import oci
from gusset.images.build import Built
from gusset.images.containers import Runtime
from gusset.images.layouts import Layout, write_layout
from gusset.images.references import Reference, local_name
from gusset.images.registry.repository import mirrored
from gusset.images.registry.transport import is_plain_http_allowed
from gusset.platforms import host_platform
from gusset.store import urls
from gusset.store.fetch import Fetcher
from gusset.store.machine import Machine

_NAMESPACE = "localhost/gusset"


def find(machine: Machine) -> Runtime:
    chosen, problems = machine.container_runtime_option, []
    for name in [chosen] if chosen else ["docker", "podman"]:
        program = shutil.which(name, path=machine.environ.get("PATH"))
        if not program:
            problems.append(f"{name} is not on PATH")
            continue
        # Some systems install podman under the name docker.
        version = _call(machine, [program, "version"])
        if not version.returncode:
            return Runtime(
                program, "podman" in f"{os.path.basename(name)} {version.stdout}".lower()
            )
        problems.append(f"{name} does not answer: {_last_words(version)}")
    raise GussetError(
        f"There is no container runtime to use: {'; '.join(problems)}.\n"
        "Install or start Docker or podman, or name one in [gusset].container_runtime."
    )


def load(fetcher: Fetcher, runtime: Runtime, built: Built, name: str) -> str:
    """Give the runtime this machine's platform of an image, unless it has it. Returns its name."""
    platform = host_platform()
    images = [image for image in built.images if image.platform == platform]
    if not images:
        raise GussetError(
            f"The image {name} is not built for this machine. Add {platform.name} to its "
            "`platforms`."
        )
    content = oci.hex_of(images[0].manifest.digest)[:24]
    machine, full_name = fetcher.machine, f"{_NAMESPACE}/{local_name(name)}:{content}"
    with fetcher.store.locked(f"load-{content}"):
        if _has(machine, runtime, full_name):
            return full_name
        fetcher.progress.say(f"Loading {name} into {os.path.basename(runtime.program)}")
        with fetcher.store.scratch() as scratch:
            directory = full_name.rpartition(":")[0]
            layout = write_layout(fetcher.store, images, full_name, scratch / directory)
            if runtime.is_podman:
                # It reads a layout in place, and skips the layers that it has. Older releases name
                # the image after its directory.
                command = [runtime.program, "pull", "--quiet", f"oci:{directory}"]
                result = _call(machine, command, cwd=scratch)
                _call(machine, [runtime.program, "tag", result.stdout.strip(), full_name])
                for stray in (f"{directory}:latest", f"localhost/{directory}:latest"):
                    _call(machine, [runtime.program, "untag", full_name, stray])
            else:
                result = _load_into_docker(machine, runtime, layout, images[0], full_name)
        if result.returncode or not _has(machine, runtime, full_name):
            raise GussetError(
                f"{runtime.program} could not load the image {name}: {_last_words(result)}\n"
                "Check that its disk has room."
            )
    return full_name


def pull(fetcher: Fetcher, runtime: Runtime, reference: Reference) -> str:
    """Have the runtime pull a reference with a digest, unless it has it. Returns its name."""
    machine = fetcher.machine
    source = mirrored(machine, reference.at(reference.digest))
    with fetcher.store.locked(f"load-{oci.hex_of(reference.digest)}"):
        if not _has(machine, runtime, str(source)):
            fetcher.progress.say(f"Pulling {reference}")
            plain = runtime.is_podman and is_plain_http_allowed(machine, source.registry)
            options = ["--quiet", *["--tls-verify=false"] * plain]
            result = _call(machine, [runtime.program, "pull", *options, str(source)])
            if result.returncode:
                raise GussetError(
                    f"{runtime.program} could not pull {reference}: {_last_words(result)}\n"
                    f"If it needs a login, run: {runtime.program} login {source.registry}"
                )
    return str(source)


def remove(machine: Machine, runtime: Runtime, container_name: str) -> None:
    """Kill and delete a container, if there is one of that name."""
    _call(machine, [runtime.program, "kill", container_name])
    _call(machine, [runtime.program, "rm", "--force", container_name])


def _has(machine: Machine, runtime: Runtime, name: str) -> bool:
    return not _call(machine, [runtime.program, "image", "inspect", name]).returncode


def _load_into_docker(
    machine: Machine, runtime: Runtime, layout: Layout, image: oci.Image, name: str
) -> subprocess.CompletedProcess[str]:
    """Docker does not open the file of a layer that it has, so after an edit kilobytes are sent."""
    command, platform = [runtime.program, "load", "--quiet"], image.platform.name
    if shared := _layers_in_docker(machine, runtime, [layer.diff_id for layer in image.layers]):
        result = _feed(machine, command, layout.archive(platform, name, without=shared))
        # With containerd's image store, Docker reports a failure to unpack and yet exits with 0.
        if not result.returncode and "error" not in result.stdout.replace(name, "").lower():
            return result
    return _feed(machine, command, layout.archive(platform, name))


def _layers_in_docker(machine: Machine, runtime: Runtime, diff_ids: list[str]) -> int:
    listing = [runtime.program, "images", "--quiet", f"--filter=reference={_NAMESPACE}/*"]
    ids = sorted(set(_call(machine, listing).stdout.split()))
    inspect = [runtime.program, "image", "inspect", "--format={{json .RootFS.Layers}}", *ids]
    lists = map(json.loads, _call(machine, inspect).stdout.split()) if ids else ()
    shared = (sum(takewhile(bool, map(operator.eq, each, diff_ids))) for each in lists)
    return max(shared, default=0)


def _call(
    machine: Machine, command: Sequence[str], cwd: os.PathLike[str] | None = None
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=cwd,
        env=machine.container_environ,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )


def _feed(
    machine: Machine, command: Sequence[str], chunks: Iterable[bytes]
) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            command, env=machine.container_environ, stdin=subprocess.PIPE, stdout=log, stderr=log
        )
        assert process.stdin
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.writelines(chunks)
        status = process.wait()
        log.seek(0)
        return subprocess.CompletedProcess(command, status, log.read(), "")


def _last_words(result: subprocess.CompletedProcess[str]) -> str:
    text = (result.stderr.strip() or result.stdout.strip()).rpartition("\n")[2]
    return urls.redact(text) or f"exit code {result.returncode}"
