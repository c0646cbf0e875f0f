import os
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest

from gusset.errors import GussetError
from gusset.images import oci, runtimes
from gusset.images.build import Built
from gusset.images.containers import Container, Mount, Runtime, command_line
from gusset.images.layouts import write_archive, write_layout
from gusset.layers.layer import Entry, write_layers
from gusset.model.platforms import AMD64, ARM64
from gusset.model.references import Reference
from gusset.vendors.registry import KINDS
from tests.support import engines, images
from tests.support.tools import require


@pytest.fixture(scope="module", params=engines.KINDS)
def engine(request):
    with engines.engine(request.param) as started:
        yield started


@pytest.fixture
def context(client, engine):
    return client(engine.variables, container_runtime_option=engine.kind)


@pytest.fixture
def runtime(context):
    return runtimes.find(context.machine)


@pytest.fixture
def busybox(store):
    def make(version, platforms=(AMD64,)):
        base = [Entry.of_file("bin/busybox", Path(require("busybox")).resolve())]
        base += (Entry.symlink(f"bin/{name}", "busybox") for name in ("sh", "cat", "sleep"))
        parts = (base, [Entry("version", version.encode())])
        layers = tuple(write_layers(store, "toy", part, 10**9)[0] for part in parts)
        settings = {"Entrypoint": ["cat"], "Cmd": ["/version"], "Env": ["PATH=/bin"]}
        built = tuple(oci.Image(platform, layers, settings) for platform in platforms)
        return Built(built, (), frozenset(), (), (), ())

    return make


def run(context, runtime, container, **variables):
    environ = {**context.machine.container_environ, **variables}
    command = command_line(runtime, container)
    result = subprocess.run(command, env=environ, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_an_image_is_loaded_once_and_an_edit_needs_only_its_own_layer(
    context, runtime, engine, busybox, said
):
    first = busybox("1", (ARM64, AMD64))
    name = runtimes.load(context, runtime, first, "My Toy")
    assert runtimes.load(context, runtime, first, "My Toy") == name and len(said) == 1
    assert run(context, runtime, Container(name)) == "1"
    names = engine.call("images", "--format={{.Repository}}:{{.Tag}}").split()
    assert [each for each in names if "my-toy" in each] == [name]

    second = busybox("2")
    lowest = context.store.blob(second.images[0].layers[0].digest[7:])
    lowest.chmod(0o644)
    lowest.write_bytes(bytes(lowest.stat().st_size))  # It would fail to load, were it read.
    assert run(context, runtime, Container(runtimes.load(context, runtime, second, "toy"))) == "2"
    with pytest.raises(GussetError, match="Add linux/amd64 to its `platforms`"):
        runtimes.load(context, runtime, busybox("3", (ARM64,)), "toy")


def test_what_a_container_is_given(context, runtime, busybox, tmp_path):
    shared = tmp_path / 'a, "b" c'
    shared.mkdir(mode=0o777)
    shared.chmod(0o777)
    script = (
        'echo "$TOKEN $HOME $PWD $(busybox id -u)" >out; busybox df -m /dev/shm; '
        "busybox touch /fixed/x 2>&1 || true"
    )
    container = Container(
        runtimes.load(context, runtime, busybox("given"), "toy"),
        ("sh", "-c", script),
        mounts=(Mount(str(shared), "/work"), Mount(str(shared), "/fixed", read_only=True)),
        workdir="/work",
        passed_variables=("TOKEN",),
        variables=(("HOME", "/tmp"),),
        shm_size="2g",
        user="1234:1234",
        bypass_entrypoint=True,
    )
    output = run(context, runtime, container, TOKEN="canary")
    assert (shared / "out").read_text() == "canary /tmp /work 1234\n"
    assert " 2048 " in output and "Read-only file system" in output
    assert "canary" not in " ".join(command_line(runtime, container))


def test_a_container_whose_client_was_killed_can_be_removed(context, runtime, engine, busybox):
    image = runtimes.load(context, runtime, busybox("left"), "toy")
    container = Container(image, ("sleep", "600"), name="left", bypass_entrypoint=True)
    environ = context.machine.container_environ
    with subprocess.Popen(command_line(runtime, container), env=environ) as process:
        while not engine.call("ps", "--quiet"):
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    runtimes.remove(context.machine, runtime, "left")
    assert not engine.call("ps", "--quiet")


def test_an_outside_image_is_pulled_once(context, runtime, registry, busybox, tmp_path):
    layout = write_layout(context.store, busybox("outside").images, "toy", tmp_path / "layout")
    images.push(layout.directory, f"{registry.address}/toy:1")
    reference = Reference(registry.address, "toy", "1", layout.root.digest)
    with pytest.raises(GussetError, match="could not pull"):
        runtimes.pull(context, runtime, replace(reference, digest="sha256:" + "0" * 64))
    runtimes.pull(context, runtime, reference)
    registry.stop()
    assert run(context, runtime, Container(runtimes.pull(context, runtime, reference))) == "outside"


def test_an_archive_loads(context, runtime, engine, busybox, tmp_path):
    layout = write_layout(context.store, busybox("archive").images, "toy", tmp_path / "layout")
    write_archive(layout, AMD64.name, "archived:latest", tmp_path / "toy.tar")
    for form in ("oci-archive", "docker-archive"):
        images.skopeo("copy", f"{form}:{tmp_path}/toy.tar", f"dir:{tmp_path}/{form}")
    engine.call("load", "--input", tmp_path / "toy.tar")
    assert run(context, runtime, Container("archived:latest")) == "archive"


def test_no_runtime_is_explained(client, tmp_path):
    (tmp_path / "docker").write_text("#!/bin/sh\necho 'Is the daemon running?' >&2; exit 1")
    os.chmod(tmp_path / "docker", 0o755)
    with pytest.raises(GussetError, match=r"Is the daemon running\?; podman is not on PATH"):
        runtimes.find(client({"PATH": str(tmp_path)}).machine)


@pytest.mark.parametrize(
    ("is_podman", "expected"),
    [
        (False, {'--gpus="device=GPU-a,GPU-b"'}),
        (True, {"--device=nvidia.com/gpu=GPU-a", "--device=nvidia.com/gpu=GPU-b"}),
    ],
)
def test_gpus_are_given_by_id_or_not_at_all(is_podman, expected):
    runtime, hidden = Runtime("runtime", is_podman), "--env=NVIDIA_VISIBLE_DEVICES=void"
    words = set(
        command_line(runtime, Container("image", vendor=KINDS["gpu"], devices=("GPU-a", "GPU-b")))
    )
    assert expected <= words and hidden not in words
    assert hidden in command_line(runtime, Container("image"))
