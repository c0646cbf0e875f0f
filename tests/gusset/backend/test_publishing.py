"""Publishing from a machine that has only the registry."""

import json
import os
import shutil
import uuid

import pytest

from gusset.images import earlier, oci
from gusset.images.layouts import write_layout
from gusset.layers.layer import Entry, write_layers
from gusset.model.platforms import AMD64
from tests.support import engines, images
from tests.support.native import shared_object
from tests.support.registries import Registry
from tests.support.remote_caches import CacheServer
from tests.support.repo import BASE
from tests.support.wheels import wheel


def large(name, version="1.0", **files):
    return wheel(name, version, {f"{name}/data": os.urandom(16_100_000), **files})


@pytest.fixture
def registry(tmp_path):
    with Registry(tmp_path / "registry") as started:
        yield started


@pytest.fixture
def publish(repo, index, registry, tmp_path):
    index.add(large("one"), large("two"), wheel("small"))
    repo.copy_base_lock()
    image = "accelerator_image(name='image', stack=':cpu', base=':base', dependencies=[':code'])"
    targets = f"python_sources(name='code')\n{BASE}\n{image}"
    repo.declare({"main.py": "import small"}, ["one", "two", "small"], targets)

    def run(*flags, **options):
        """Returns the output, what was built, and the bytes that the index sent."""
        for kind in ("layers", "surveys", "listings", "bytecode", "pushes"):
            shutil.rmtree(repo.store.root / kind, ignore_errors=True)
        for blob in repo.store.root.glob("blobs/*"):
            if not blob.is_symlink() and blob.read_bytes()[:2] in (b"PK", b"\x1f\x8b", b"\x28\xb5"):
                blob.unlink()
        shutil.rmtree(repo.root / "dist", ignore_errors=True)
        index.sent = 0
        command = (f"--gusset-registry={registry.address}", *flags, "publish", "toy:image")
        return repo.pants(*command, **options).output

    return run


def summary(repo):
    return json.loads((repo.root / "dist/toy/image.json").read_text())


def made_here(repo):
    layers = summary(repo)["layers"]
    return [each["contents"] for each in layers if repo.store.blob(each["digest"][7:]).exists()]


def test_only_what_changed_is_fetched_and_the_digest_is_a_full_builds(
    repo, index, registry, publish, tmp_path
):
    native = {"one.abi3.so": shared_object(tmp_path, "one", "libabsent.so.1")}
    index.add(large("one", "1.1", **native))
    repo.pants("--gusset-upgrade=one", "generate-lockfiles", "--resolve=cpu")
    assert "libabsent.so.1: for one 1.1" in publish(fails=True) and not registry.tags("image")
    build = repo.root / "toy/BUILD"
    optional = "name='image', optional_libraries=['libabsent.*']"
    build.write_text(build.read_text().replace("name='image'", optional))
    publish()
    repo.write({"toy/main.py": "import small  # Edited."})
    publish()
    assert [each["library"] for each in summary(repo)["missing_libraries"]] == ["libabsent.so.1"]
    assert made_here(repo) == [earlier.RECORD_LAYER, "own code"] and index.sent < 1_000_000

    index.add(large("two", "2.0"))
    repo.pants("--gusset-upgrade=two", "generate-lockfiles", "--resolve=cpu")
    publish()
    assert made_here(repo) == ["two 2.0", earlier.RECORD_LAYER, "own code"]
    assert 16_000_000 < index.sent < 18_000_000
    assert not [p for p in repo.store.root.glob("layers/*") if '"one 1.1"' in p.read_text()]

    (lost,) = (each for each in summary(repo)["layers"] if each["contents"] == "one 1.1")
    shutil.rmtree(registry.blob(lost["digest"]).parent)
    publish()
    assert "one 1.1" in made_here(repo) and "two 2.0" not in made_here(repo)
    images.validate(f"{registry.address}/image:latest", tmp_path / "pulled")

    repo.pants("package", "toy:image")
    assert summary(repo)["digest"] == registry.tags("image")["latest"]
    assert not (repo.root / "dist/toy/image.partial").exists()


@pytest.mark.parametrize("fields", ["compression='zstd'", "base=':vendor'"])
def test_other_kinds_of_image_need_no_bytes_either(
    repo, index, registry, publish, tmp_path, fields
):
    build = repo.root / "toy/BUILD"
    bare = "accelerator_image(name='bare', stack=':none', base=':base', repository='vendor')"
    text = build.read_text().replace(
        "base=':base', ", "" if "base=" in fields else "base=':base', "
    )
    build.write_text(text.replace("name='image',", f"name='image', {fields},"))
    if "base=" in fields:
        stack = "accelerator_stack(name='none', accelerator='cpu')"
        vendor = (
            f"base_image(name='vendor', reference='{registry.address}/vendor', python='python')"
        )
        build.write_text(f"{build.read_text()}\n{stack}\n{bare}\n{vendor}\n")
        repo.lock("none")
        repo.pants(f"--gusset-registry={registry.address}", "publish", "toy:bare")
        repo.pants("generate-lockfiles", "--resolve=vendor")
    assert ", 0 present" in publish()
    repo.write({"toy/main.py": "import small  # Edited."})
    publish()
    assert made_here(repo) == [earlier.RECORD_LAYER, "own code"] and index.sent < 1_000_000
    with engines.engine("podman") as podman:
        image = f"{registry.address}/image:latest"
        podman.call("run", "--tls-verify=false", image, "python", "-c", "import toy.main")


def test_the_remote_cache_stands_in_for_an_earlier_image(repo, index, registry, publish, tmp_path):
    server = CacheServer(repo, tmp_path)
    remote = {
        "PANTS_CONFIG_FILES": "+['remote-cache/ci.toml']",
        "PANTS_REMOTE_STORE_ADDRESS": f"grpcs://localhost:{server.port}",
        "PANTS_REMOTE_CA_CERTS_PATH": str(server.certificate),
        "REMOTE_CACHE_TOKEN": server.token("write"),
    }

    def with_no_image():
        for manifests in list(registry.directory.rglob("image/_manifests")):
            shutil.rmtree(manifests)
        publish(PANTS_LOCAL_STORE_DIR=str(tmp_path / uuid.uuid4().hex), **remote)
        return made_here(repo)

    try:
        assert "one 1.0" in with_no_image()
        repo.write({"toy/main.py": "import small  # Edited."})
        assert with_no_image() == [earlier.RECORD_LAYER, "own code"] and index.sent < 1_000_000
        index.add(large("two", "2.0"))
        repo.pants("--gusset-upgrade=two", "generate-lockfiles", "--resolve=cpu")
        assert with_no_image() == ["two 2.0", earlier.RECORD_LAYER, "own code"]
    finally:
        server.stop()
    images.validate(f"{registry.address}/image:latest", tmp_path / "pulled")


def test_a_rebuild_finds_a_forged_record(repo, registry, publish, tmp_path):
    publish()
    assert (
        "5 layers agree"
        in repo.pants(
            f"--gusset-registry={registry.address}", "--gusset-rebuild", "publish", "toy:image"
        ).output
    )
    layers = {each["contents"]: each for each in summary(repo)["layers"]}
    files = {m.name: content for m, content in images.listing(repo.root / "dist/toy/image.oci")}
    path = earlier.RECORD_PATH[1:]
    forged = files[path].replace(
        *(layers[name]["digest"].encode() for name in ("two 1.0", "small 1.0"))
    )
    record = write_layers(repo.store, earlier.RECORD_LAYER, [Entry(path, forged)], 10**9)
    write_layout(repo.store, [oci.Image(AMD64, record, {})], "image", tmp_path / "forged")
    images.push(tmp_path / "forged", f"{registry.address}/image:latest")
    assert "for two 1.0, but the same inputs give" in publish("--gusset-rebuild", fails=True)
