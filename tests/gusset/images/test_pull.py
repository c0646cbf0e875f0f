import json
import random
from dataclasses import replace

import pytest

from gusset.errors import GussetError
from gusset.images.registry import pull
from gusset.layers.layer import Entry
from gusset.model.bases import RegistryBase, RegistryPin
from gusset.model.locking import Policy
from gusset.model.platforms import AMD64, ARM64
from gusset.model.references import Reference
from gusset.model.stacks.lockfile import Lock
from tests.support import images
from tests.support.registries import PASSWORD, USER, Proxy, docker_config
from tests.support.stores import seeded_store
from tests.support.toy_images import layer_digests, toy_layout

BOTH = (AMD64.name, ARM64.name)


@pytest.fixture
def publish(tmp_path):
    """From another store, and with skopeo."""

    def make(name, *options, seed=0, platforms=(AMD64,)):
        layer = [Entry("large", random.Random(seed).randbytes(3_000_000))]
        store = seeded_store(tmp_path / f"publisher{seed}")
        layout = toy_layout(store, tmp_path / f"layout{seed}", layer, platforms=platforms)
        images.push(layout.directory, name, *options)
        return layout

    return make


def lock(context, name, platforms=BOTH, old=None, **policy):
    base = RegistryBase("images", "cuda", Reference.parse(name, "test"), platforms)
    files = pull.generate(context, base, Lock(base, old or {}, False), Policy(**policy)).files
    return files, {name: Lock(base, files).json(name, RegistryPin).digest for name in files}


def pinned(context, name):
    reference = Reference.parse(name, "test")
    return reference.at(pull.resolve(context, reference, (AMD64.name,), "test")[AMD64.name].digest)


def test_a_lock_pins_each_platform_and_reads_no_layer(client, registry, proxy, publish):
    layout = publish(f"{registry.address}/cuda:13", platforms=(AMD64, ARM64))
    files, digests = lock(client(), f"{proxy.address}/cuda:13")
    assert digests == {
        f"image-{platform.slug}.json": layout.manifests[platform.name].digest
        for platform in (AMD64, ARM64)
    }
    assert not any("/blobs/" in line for line in proxy.requests)
    assert b"127.0.0.1" not in b"".join(files.values())

    publish(f"{registry.address}/cuda:13", seed=1, platforms=(AMD64, ARM64))
    name = f"{proxy.address}/cuda:13"
    assert lock(client(), name, old=files, keep_pins=True)[0] == files
    assert lock(client(), name, old=files, upgrade=("cuda",))[0] != files


@pytest.mark.parametrize("form", ["oci", "v2s2"])
def test_a_missing_platform_or_tag_is_named(client, registry, publish, form):
    publish(f"{registry.address}/cuda:13", f"--format={form}")
    with pytest.raises(GussetError, match=r"images:cuda: .* linux/arm64, only for linux/amd64"):
        lock(client(), f"{registry.address}/cuda:13")
    with pytest.raises(GussetError, match="cuda:14 does not exist"):
        lock(client(), f"{registry.address}/cuda:14")


def test_a_download_resumes_and_happens_once(client, store, registry, proxy, publish):
    (digest,) = layer_digests(publish(f"{registry.address}/cuda:13", "--format=v2s2"))
    reference = pinned(client(), f"{proxy.address}/cuda:13")
    proxy.fail(f"GET .*{digest}", "truncate", 503)
    (layer,) = pull.pull(client(), reference, "test").layers
    assert store.blob(digest[7:]).read_bytes() == registry.blob(digest).read_bytes()
    assert layer.media_type.startswith("application/vnd.oci.") and proxy.downloaded < 3_600_000
    registry.stop()
    assert pull.pull(client(), reference, "test").layers == (layer,)


def test_a_corrupt_blob_is_refused(client, store, registry, publish):
    (digest,) = layer_digests(publish(f"{registry.address}/cuda:13"))
    with registry.blob(digest).open("r+b") as file:
        file.write(b"rot")
    with pytest.raises(GussetError, match="Hash mismatch"):
        pull.pull(client(), pinned(client(), f"{registry.address}/cuda:13"), "test")
    assert not store.blob(digest[7:]).exists()


def test_a_manifest_that_is_not_the_pinned_one_is_refused(client, registry, publish):
    publish(f"{registry.address}/cuda:13")
    reference = pinned(client(), f"{registry.address}/cuda:13")
    path = registry.blob(reference.digest)
    path.write_text(json.dumps(json.loads(path.read_text()), indent=1))
    with pytest.raises(GussetError, match="what arrived has the digest"):
        pull.pull(client(), reference, "test")


def test_a_storage_service_gets_no_credentials(client, start_registry, publish, serve, tmp_path):
    registry, storage = start_registry(auth="basic"), serve(plain=True)
    proxy = Proxy(registry)
    (digest,) = layer_digests(publish(f"{registry.address}/a:1", f"--dest-creds={USER}:{PASSWORD}"))
    storage.files["/blob"] = registry.blob(digest).read_bytes()
    proxy.fail(f"GET .*{digest}", (307, {"Location": f"{storage.origin}/blob?signature=1"}))
    context = client(docker_config(tmp_path / "docker", proxy.address))
    pull.pull(context, pinned(context, f"{proxy.address}/a:1"), "test")
    proxy.stop()
    assert [headers["Authorization"] for _, headers in storage.requests] == [None]


def test_a_public_image_needs_only_an_anonymous_token(client, start_registry, publish):
    registry = start_registry(auth="token")
    layout = publish(f"{registry.address}/public/a:1", f"--dest-creds={USER}:{PASSWORD}")
    assert pinned(client(), f"{registry.address}/public/a:1").digest == layout.root.digest


def test_a_mirror_stands_in_for_a_registry(client, registry, proxy, publish):
    layout = publish(f"{registry.address}/cache/cuda:13")
    context = client(registry_mirrors_option=((proxy.address, f"{registry.address}/cache"),))
    reference = pinned(context, f"{proxy.address}/cuda:13")
    assert reference == replace(reference, registry=proxy.address, digest=layout.root.digest)
    assert pull.pull(context, reference, "test").layers and not proxy.requests
