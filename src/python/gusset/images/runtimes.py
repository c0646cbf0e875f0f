"""Finding Docker or podman, and making sure that it has an image."""

import json
import operator
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from gusset import urls
from gusset.errors import GussetError
from gusset.images import oci
from gusset.images.build import Built, build
from gusset.images.containers import Loaded, Runtime
from gusset.images.earlier import EarlierImages
from gusset.images.layouts import Layout, write_layout
from gusset.images.registry.push import push, pushing_early
from gusset.images.registry.repository import mirrored
from gusset.images.registry.transport import is_plain_http_allowed
from gusset.model.bases import PushRequest
from gusset.model.images.image import INPUTS, RunnableImage
from gusset.model.platforms import host_platform
from gusset.model.references import Reference, local_name
from gusset.store.context import Context
from gusset.store.network.machine import Machine

_NAMESPACE = "localhost/gusset"

_Result = subprocess.CompletedProcess[str]


def to_runtime(context: Context, image: RunnableImage) -> Loaded:
    runtime = find(context.machine)
    if isinstance(image, Reference):
        return Loaded(runtime, pull(context, runtime, image))
    if image.compression == "zstd" and not _reads_zstd(context.machine, runtime):
        image = replace(image, compression="gzip")  # It holds the same files.
    return Loaded(runtime, load(context, runtime, build(context, image), image.name))


def to_registry(
    context: Context,
    image: RunnableImage,
    registry: str,
    *,
    send: bool,
    inputs: Path = Path(INPUTS),
) -> Reference:
    """Push an image if `send` is set, and return its reference there, by digest."""
    if isinstance(image, Reference):
        return image.at(image.digest)
    name = f"{registry.rstrip('/')}/{local_name(image.name)}"
    destination = Reference.parse(name, "The cluster's `registry`")
    if not send:
        return destination.at(oci.root_document(build(context, image, inputs).images).digest)
    earlier = EarlierImages(context, destination, ())
    with pushing_early(context, destination, earlier.answering) as start_pushing:
        images = build(context, image, inputs, earlier, start_pushing).images
    digest = oci.root_document(images).digest
    with context.store.scratch() as scratch:
        write_layout(context.store, images, image.name, scratch, partial=True)
        tag = f"test-{oci.hex_of(digest)[:12]}"  # Registries delete what has no tag.
        push(context, PushRequest(image.address, str(scratch), digest, destination, (tag,)))
    return destination.at(digest)


def find(machine: Machine) -> Runtime:
    chosen, problems = machine.container_runtime_option, []
    for name in [chosen] if chosen else ["docker", "podman"]:
        program = shutil.which(name, path=machine.environ.get("PATH"))
        if not program:
            problems.append(f"{name} is not on PATH")
            continue
        # Some systems install podman under the name docker.
        version = _call(machine, program, "version")
        if not version.returncode:
            is_podman = "podman" in f"{os.path.basename(name)} {version.stdout}".lower()
            return Runtime(program, is_podman)
        problems.append(f"{name} does not answer: {_last_line(version)}")
    raise GussetError(
        f"There is no container runtime to use: {'; '.join(problems)}.\n"
        "Install or start Docker or podman, or name one in [gusset].container_runtime."
    )


def for_this_machine(built: Built, name: str) -> oci.Image:
    platform = host_platform()
    image = next((image for image in built.images if image.platform == platform), None)
    if not image:
        raise GussetError(
            f"The image {name} is not built for this machine. Add {platform.name} to its "
            "`platforms`."
        )
    return image


def load(context: Context, runtime: Runtime, built: Built, name: str) -> str:
    """Give the runtime this machine's platform of an image, unless it has it. Returns its name."""
    image = for_this_machine(built, name)
    content = oci.hex_of(image.manifest.digest)[:24]
    machine, full_name = context.machine, f"{_NAMESPACE}/{local_name(name)}:{content}"
    with context.store.locked(f"load-{content}"):
        if _has(machine, runtime, full_name):
            return full_name
        context.progress.say(f"Loading {name} into {os.path.basename(runtime.program)}")
        with context.store.scratch() as scratch:
            directory = full_name.rpartition(":")[0]
            layout = write_layout(context.store, [image], full_name, scratch / directory)
            if runtime.is_podman:
                # It reads a layout in place, and skips the layers that it has. Older releases name
                # the image after its directory.
                source = f"oci:{directory}"
                result = _call(machine, runtime.program, "pull", "--quiet", source, cwd=scratch)
                _call(machine, runtime.program, "tag", result.stdout.strip(), full_name)
                for stray in (f"{directory}:latest", f"localhost/{directory}:latest"):
                    _call(machine, runtime.program, "untag", full_name, stray)
            else:
                result = _load_into_docker(machine, runtime, layout, image, full_name)
        if result.returncode or not _has(machine, runtime, full_name):
            raise GussetError(
                f"{runtime.program} could not load the image {name}: {_last_line(result)}\n"
                "Check that its disk has room."
            )
    return full_name


def pull(context: Context, runtime: Runtime, reference: Reference) -> str:
    """Have the runtime pull a reference with a digest, unless it has it. Returns its name."""
    machine = context.machine
    source = mirrored(machine, reference.at(reference.digest))
    with context.store.locked(f"load-{oci.hex_of(reference.digest)}"):
        if not _has(machine, runtime, str(source)):
            context.progress.say(f"Pulling {reference}")
            options = ["--quiet"]
            if runtime.is_podman and is_plain_http_allowed(machine, source.registry):
                options.append("--tls-verify=false")
            result = _call(machine, runtime.program, "pull", *options, str(source))
            if result.returncode:
                raise GussetError(
                    f"{runtime.program} could not pull {reference}: {_last_line(result)}\n"
                    f"If it needs a login, run: {runtime.program} login {source.registry}"
                )
    return str(source)


def remove(machine: Machine, runtime: Runtime, container_name: str) -> None:
    """Kill and delete a container, if there is one of that name."""
    _call(machine, runtime.program, "kill", container_name)
    _call(machine, runtime.program, "rm", "--force", container_name)


def _reads_zstd(machine: Machine, runtime: Runtime) -> bool:
    if runtime.is_podman:
        return True
    version = _call(machine, runtime.program, "version", "--format={{.Server.Version}}").stdout
    return not re.match(r"(1\d|20)\.", version)  # Docker went from 20.10 to 23.


def _has(machine: Machine, runtime: Runtime, name: str) -> bool:
    return not _call(machine, runtime.program, "image", "inspect", name).returncode


def _load_into_docker(
    machine: Machine, runtime: Runtime, layout: Layout, image: oci.Image, name: str
) -> _Result:
    """Try first without the layers that Docker has, so that an edit sends only kilobytes."""
    command, platform = [runtime.program, "load", "--quiet"], image.platform.name
    if shared := _layers_in_docker(machine, runtime, [layer.diff_id for layer in image.layers]):
        result = _feed(machine, command, layout.archive(platform, name, without=shared))
        # With containerd's image store, Docker reports a failure to unpack and yet exits with 0.
        if not result.returncode and "error" not in result.stdout.replace(name, "").lower():
            return result
    return _feed(machine, command, layout.archive(platform, name))


def _layers_in_docker(machine: Machine, runtime: Runtime, diff_ids: list[str]) -> int:
    """Count the lowest layers that Docker already has in one of Gusset's images."""
    listing = [runtime.program, "images", "--quiet", f"--filter=reference={_NAMESPACE}/*"]
    ids = sorted(set(_call(machine, *listing).stdout.split()))
    inspect = [runtime.program, "image", "inspect", "--format={{json .RootFS.Layers}}", *ids]
    lists = map(json.loads, _call(machine, *inspect).stdout.split()) if ids else ()
    shared = (sum(takewhile(bool, map(operator.eq, layers, diff_ids))) for layers in lists)
    return max(shared, default=0)


def _call(machine: Machine, *command: str, cwd: Path | None = None) -> _Result:
    return subprocess.run(
        command,
        cwd=cwd,
        env=machine.container_environ,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )


def _feed(machine: Machine, command: Sequence[str], chunks: Iterable[bytes]) -> _Result:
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


def _last_line(result: _Result) -> str:
    text = (result.stderr.strip() or result.stdout.strip()).rpartition("\n")[2]
    return urls.redact(text) or f"exit code {result.returncode}"
