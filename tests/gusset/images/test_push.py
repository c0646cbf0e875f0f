import base64
import json
import random
import time
from dataclasses import replace

import pytest

from gusset.errors import GussetError
from gusset.images import oci
from gusset.images.registry.push import push
from gusset.layers.layer import Entry
from gusset.model.bases import PushRequest
from gusset.model.platforms import AMD64, ARM64
from gusset.model.references import Reference
from tests.support import images
from tests.support.registries import PASSWORD, REFRESH_TOKEN, USER, docker_config
from tests.support.stores import seeded_store
from tests.support.toy_images import layer_digests, toy_layout

LARGE = [Entry("large", random.Random(0).randbytes(3_000_000))]
UPLOAD = r"PUT /v2/.*/blobs/uploads/"


@pytest.fixture
def image(store, tmp_path):
    def make(code=b"1", **options):
        directory = tmp_path / f"layout-{code.decode()}"
        return toy_layout(store, directory, LARGE, [Entry("code", code)], **options)

    return make


def request(layout, name, *tags, **options):
    destination = Reference.parse(name, "test")
    return PushRequest(
        "toy:image",
        str(layout.directory),
        layout.root.digest,
        destination,
        tags or ("1",),
        **options,
    )


def test_only_missing_blobs_are_sent(client, registry, proxy, image, said, tmp_path):
    first, second = image(), image(b"2")
    assert push(client(), request(first, f"{proxy.address}/a/b", "1", "x")) == first.root.digest
    assert proxy.uploaded > 3_000_000
    proxy.uploaded = 0
    push(client(), request(second, f"{proxy.address}/a/b"))
    assert proxy.uploaded < 5_000
    assert "2 pushed" in said[-1] and "1 present (3.0 MB)" in said[-1]
    assert registry.tags("a/b") == {"1": second.root.digest, "x": first.root.digest}
    images.validate(f"{registry.address}/a/b:1", tmp_path / "copy")


def test_blobs_are_mounted_from_other_repositories(client, registry, proxy, image, tmp_path):
    push(client(), request(image(), f"{proxy.address}/parent"))
    proxy.uploaded = 0
    push(client(), request(image(b"2"), f"{proxy.address}/remembered"))
    relatives = tuple(Reference(proxy.address, name) for name in ("absent", "parent"))
    elsewhere = client(store=seeded_store(tmp_path / "another"))
    push(elsewhere, request(image(b"3"), f"{proxy.address}/declared", relatives=relatives))
    assert proxy.uploaded < 10_000
    for name in ("remembered", "declared"):
        images.validate(f"{registry.address}/{name}:1", tmp_path / name)


@pytest.mark.parametrize("docker_format", [False, True])
def test_an_index_with_a_tag_for_each_platform(client, registry, image, tmp_path, docker_format):
    layout, name = image(platforms=(AMD64, ARM64)), f"{registry.address}/toy"
    digest = push(client(), request(layout, name, docker_format=docker_format, platform_tags=True))
    assert set(registry.tags("toy")) == {"1", "1-linux-amd64", "1-linux-arm64"}
    assert registry.tags("toy")["1"] == digest and (digest != layout.root.digest) == docker_format

    index = images.validate(f"{name}:1", tmp_path / "index")
    assert index["mediaType"] == oci.INDEXES[docker_format]
    assert [(each["mediaType"], each["platform"]) for each in index["manifests"]] == [
        (oci.MANIFESTS[docker_format], {"os": "linux", "architecture": architecture})
        for architecture in ("amd64", "arm64")
    ]
    manifest = images.validate(f"{name}:1-linux-arm64", tmp_path / "arm64")
    types = {each["mediaType"] for each in (manifest, manifest["config"], *manifest["layers"])}
    assert all(each.startswith("application/vnd.docker.") for each in types)
    config = json.loads((tmp_path / "arm64" / manifest["config"]["digest"][7:]).read_text())
    assert config["architecture"] == "arm64"


@pytest.mark.parametrize("auth", ["basic", "token"])
def test_logins_over_tls(client, start_registry, image, said, tmp_path, auth):
    registry = start_registry(auth=auth, tls=True)
    job = request(image(), f"{registry.address}/toy")
    trust = {"SSL_CERT_FILE": str(registry.certificate), "PIP_CERT": ""}
    with pytest.raises(GussetError, match=r"not trusted.*\n.*certs.d"):
        push(client(), job)
    with pytest.raises(GussetError, match=f"No credentials.*docker login {registry.address}"):
        push(client(trust), job)
    wrong = docker_config(tmp_path / "docker", registry.address, "canary-wrong")
    with pytest.raises(GussetError, match=r"config.json are wrong.*docker login") as caught:
        push(client(trust | wrong), job)
    encoded = base64.b64encode(f"{USER}:canary-wrong".encode()).decode()
    assert not any(secret in f"{caught.value}{said}" for secret in ("canary", encoded))
    assert not registry.tags("toy")

    authority = tmp_path / ".config/containers/certs.d" / registry.address / "ca.crt"
    authority.parent.mkdir(parents=True)
    authority.write_bytes(registry.certificate.read_bytes())
    push(client(docker_config(tmp_path / "docker", registry.address)), job)
    images.validate(
        f"{registry.address}/toy:1", tmp_path / "copy", f"--src-creds={USER}:{PASSWORD}"
    )


def test_tokens_are_renewed_and_cover_mounts(client, start_registry, image, said, tmp_path):
    registry = start_registry(auth="token")
    context = client(docker_config(tmp_path / "docker", registry.address))
    registry.tokens.lifetimes = [-3600]
    push(context, request(image(), f"{registry.address}/one"))
    forbidden = (Reference(registry.address, "secret"),)
    push(context, request(image(b"2"), f"{registry.address}/two", relatives=forbidden))
    assert "2 pushed" in said[-1] and "1 mounted (3.0 MB)" in said[-1]


@pytest.mark.parametrize(("username", "secret"), [(USER, PASSWORD), ("<token>", REFRESH_TOKEN)])
def test_credential_helpers(client, start_registry, image, tmp_path, username, secret):
    registry = start_registry(auth="token")
    job = request(image(), f"{registry.address}/toy")
    config = {"credsStore": "absent", "credHelpers": {registry.address: "toy"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    context = client({"DOCKER_CONFIG": str(tmp_path), "PATH": str(tmp_path), "AWS_PROFILE": "ml"})
    with pytest.raises(GussetError, match="docker-credential-toy, which is not on PATH"):
        push(context, job)

    helper = tmp_path / "docker-credential-toy"
    answer = json.dumps({"Username": username, "Secret": secret})
    helper.write_text(f"#!/bin/sh\necho '{answer}'; exit 1\n")
    helper.chmod(0o755)
    with pytest.raises(GussetError, match="gave no credentials") as caught:
        push(context, job)
    assert "canary" not in str(caught.value)

    asked = f'[ "$1 $host $AWS_PROFILE" = "get {registry.address} ml" ]'
    helper.write_text(f"#!/bin/sh\nread -r host\n{asked} && echo '{answer}'\n")
    push(context, job)
    assert registry.tags("toy") == {"1": job.digest}


def test_a_damaged_docker_config_is_named_and_not_quoted(client, start_registry, image, tmp_path):
    registry = start_registry(auth="basic")
    (tmp_path / "config.json").write_text('{"auths": canary')
    with pytest.raises(GussetError, match="not a valid Docker configuration") as caught:
        push(client({"DOCKER_CONFIG": str(tmp_path)}), request(image(), f"{registry.address}/toy"))
    assert "canary" not in str(caught.value)


def test_a_flaky_registry_is_tried_again(client, registry, proxy, image, said, tmp_path):
    proxy.fail("GET /v2/$", 503)
    proxy.fail("HEAD", "drop", 500)
    proxy.fail("POST", (429, {"Retry-After": "1"}))
    proxy.fail(UPLOAD, "lose", "drop", "corrupt")
    proxy.fail("PUT .*/manifests/", 502, "lose")
    started = time.monotonic()
    push(client(), request(image(), f"{proxy.address}/toy"))
    assert time.monotonic() - started >= 1
    assert sum(line.startswith("Trying again") for line in said) == 9
    images.validate(f"{registry.address}/toy:1", tmp_path / "copy")


@pytest.mark.parametrize("stage", [UPLOAD, "PUT .*/manifests/sha256"])
@pytest.mark.parametrize(("fault", "message"), [("drop", "dropped"), (503, "HTTP 503")])
def test_a_failed_push_moves_no_tag(client, registry, proxy, image, stage, fault, message):
    job = request(image(platforms=(AMD64, ARM64)), f"{proxy.address}/toy", platform_tags=True)
    push(client(), job)
    before = registry.tags("toy")
    newer = image(b"2", platforms=(AMD64, ARM64))
    proxy.fail(stage, None, *[fault] * 50)  # The first gets through.
    with pytest.raises(GussetError, match=rf"{message} \(tried 6 times\)"):
        push(client(), replace(job, layout=str(newer.directory), digest=newer.root.digest))
    assert registry.tags("toy") == before


def test_a_blob_that_rotted_here_is_discarded(client, store, registry, image):
    layout = image()
    digest = layer_digests(layout)[0]
    layout.blob(digest).chmod(0o644)
    with layout.blob(digest).open("r+b") as file:
        file.write(b"rot")
    with pytest.raises(GussetError, match="corrupt on this machine"):
        push(client(), request(layout, f"{registry.address}/toy"))
    assert not store.blob(digest[7:]).exists() and not registry.tags("toy")
    push(client(), request(image(), f"{registry.address}/toy"))


def test_a_refusal_is_explained_and_not_repeated(client, proxy, image):
    proxy.fail("PUT .*/manifests/", 415)
    with pytest.raises(GussetError, match=r'HTTP 415.*\n.*manifest_format="docker"'):
        push(client(), request(image(), f"{proxy.address}/toy"))
    assert sum("/manifests/" in line for line in proxy.requests) == 1


def test_a_registry_that_is_down(client, registry, image):
    registry.stop()
    with pytest.raises(GussetError, match=r"no connection.*refused"):
        push(client(), request(image(), f"{registry.address}/toy"))


@pytest.mark.parametrize("status", [400, 403, 412])
def test_an_immutable_tag_can_be_published_again_but_not_moved(client, proxy, image, status):
    push(client(), job := request(image(), f"{proxy.address}/toy"))
    proxy.fail("PUT .*/manifests/1", status, status)
    assert push(client(), job) == job.digest
    with pytest.raises(GussetError, match=f"HTTP {status}"):
        push(client(), request(image(b"2"), f"{proxy.address}/toy"))


def test_a_registry_that_fails_at_every_mount_gets_uploads(client, registry, proxy, image):
    proxy.fail("POST .*mount=", *[500] * 50)
    job = request(image(), f"{proxy.address}/toy", relatives=(Reference(proxy.address, "parent"),))
    push(client(), job)
    assert registry.tags("toy") == {"1": job.digest}


@pytest.fixture
def large(store, tmp_path, monkeypatch):
    """An image of two layers, of which each takes longer than a registry may allow."""
    monkeypatch.setattr("gusset.images.registry.repository._LONG_UPLOAD_SECONDS", 0.2)
    layers = ([Entry("large", random.Random(n).randbytes(9_000_000))] for n in range(2))
    return toy_layout(store, tmp_path / "layout", *layers)


def limit_uploads(proxy, is_too_slow):
    """End an upload for which `is_too_slow(bytes, uploads at once)`."""
    answer, running = proxy.answer, []

    def limited(request, body):
        if request.command != "PUT" or len(body) < 1_000_000:
            return answer(request, body)
        running.append(request)
        time.sleep(0.3)
        ends = is_too_slow(len(body), len(running))
        time.sleep(0.3)
        running.remove(request)
        return None if ends else answer(request, body)

    proxy.answer = limited


def test_an_upload_that_ran_out_of_time_goes_in_parts(client, registry, proxy, large, tmp_path):
    limit_uploads(proxy, lambda size, _: size > 4 << 20)
    proxy.fail("PATCH", None, "drop", None, 503)
    push(client(), request(large, f"{proxy.address}/toy"))
    assert sum(line.startswith("PATCH") for line in proxy.requests) == 2 * 3 + 2
    images.validate(f"{registry.address}/toy:1", tmp_path / "copy")


def test_without_parts_slow_uploads_take_turns(client, registry, proxy, large, tmp_path):
    limit_uploads(proxy, lambda _, at_once: at_once > 1)
    proxy.fail("PATCH", *[405] * 9)
    push(client(), request(large, f"{proxy.address}/toy"))
    # If both uploads run out of time, each may try a part before it learns of the refusal.
    assert sum(line.startswith("PATCH") for line in proxy.requests) in (1, 2)
    images.validate(f"{registry.address}/toy:1", tmp_path / "copy")
