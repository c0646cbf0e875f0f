"""Answers that the specifications allow, or that real registries give, and ones past a limit."""

import json
import time
import tracemalloc
from email.utils import formatdate

import pytest

from gusset.errors import GussetError
from gusset.images import oci
from gusset.images.registry import credentials, pull
from gusset.model.references import DEFAULT_REGISTRY, Reference

AMD64 = {"os": "linux", "architecture": "amd64"}
CONFIG = oci.Document.of(oci.CONFIG, {**AMD64, "rootfs": {"diff_ids": ["sha256:0"]}})
LAYER = oci.Document(oci.PLAIN_LAYER, b"layer")
HUGE = b" " * 40_000_000


def image(config=CONFIG.descriptor, **layer):
    return oci.Document.versioned(oci.MANIFEST, config=config, layers=[LAYER.descriptor | layer])


def index(*entries):
    return oci.Document.versioned(oci.INDEX, manifests=entries)


@pytest.fixture
def resolve(client, proxy):
    """The first document is at the tag. The real registry would not take some of them."""

    def run(top, *others, variables=()):
        proxy.fail("GET .*/manifests/1", (200, {}, top.content))
        for each in (top, CONFIG, LAYER, *others):
            proxy.fail(f"GET .*/{each.digest}", *[(200, {}, each.content)] * 200)
        reference = Reference(proxy.address, "a", "1")
        pins = pull.resolve(client(variables), reference, ("linux/amd64",), "test")
        return reference.at(pins["linux/amd64"].digest)

    return run


def asks_for_a_token(proxy, **more):
    parameters = {"realm": f"http://{proxy.address}/token", **more}
    challenge = ",".join(f'{name}="{value}"' for name, value in parameters.items())
    return 401, {"WWW-Authenticate": f"Bearer {challenge}"}


def test_an_index_may_nest_leave_out_platforms_and_list_other_things(resolve):
    unknown = {"mediaType": "application/x-later", "digest": LAYER.digest, "platform": AMD64}
    signature = {**unknown, "mediaType": oci.MANIFEST, "artifactType": "application/x-signature"}
    inner = index(image().descriptor)
    top = index(unknown, signature, inner.descriptor)
    assert resolve(top, inner, image()).digest == image().digest


def test_indexes_within_indexes_without_end(resolve):
    with pytest.raises(GussetError, match="over 100 of its entries"):
        resolve(index(*[index().descriptor] * 150), index())


def test_a_layer_must_have_the_size_that_its_manifest_gives(client, resolve):
    with pytest.raises(GussetError, match="has 5 bytes, not 6"):
        pull.pull(client(), resolve(image(size=6)), "test")


def test_dockers_name_for_a_zstd_layer(client, resolve):
    reference = resolve(image(mediaType="application/vnd.docker.image.rootfs.diff.tar.zstd"))
    assert pull.pull(client(), reference, "test").layers[0].media_type == oci.ZSTD_LAYER


def test_a_huge_configuration_is_not_fetched(proxy, resolve):
    with pytest.raises(GussetError, match=r"configuration is over 8\.0 MB"):
        resolve(image({**CONFIG.descriptor, "size": 10**10}))
    assert not any("/blobs/" in line for line in proxy.requests)


@pytest.mark.parametrize(
    ("path", "status", "body", "message"),
    [
        ("manifests", 200, HUGE, "answer of over 8.0 MB"),
        ("manifests", 200, b"[" * 10**6, "not an OCI or Docker schema 2 image"),
        ("manifests", 400, HUGE, "HTTP 400"),
        ("manifests", 400, b"[" * 10**6, "HTTP 400"),
        ("blobs", 404, HUGE, "HTTP 404"),
        ("token", 200, HUGE, "answer of over 1.0 MB"),
        ("token", 200, b'{"token": "a\\nb"}', "with no token"),
    ],
    ids=range(7),
)
def test_an_outlandish_answer_is_refused_in_bounded_memory(
    proxy, resolve, path, status, body, message
):
    proxy.fail("GET /v2/$", *[asks_for_a_token(proxy)] * (path == "token"))
    proxy.fail(f"GET .*/{path}", (status, {}, body))
    tracemalloc.start()
    try:
        with pytest.raises(GussetError, match=message):
            resolve(image())
        assert tracemalloc.get_traced_memory()[1] < 25_000_000
    finally:
        tracemalloc.stop()


def test_a_token_is_asked_for_the_scope_that_the_registry_names(proxy, resolve):
    proxy.fail("GET .*/manifests/1", asks_for_a_token(proxy, scope="repository:cache/a:pull"))
    proxy.fail("GET /token.*scope=repository%3Acache%2Fa%3Apull", (200, {}, b'{"token": "t"}'))
    assert resolve(image()).digest == image().digest


def test_a_token_server_without_oauth(proxy, resolve, tmp_path):
    login = {"auths": {proxy.address: {"auth": "YTpi", "identitytoken": "refresh"}}}
    (tmp_path / "config.json").write_text(json.dumps(login))
    proxy.fail("GET /v2/$", asks_for_a_token(proxy))
    proxy.fail("POST /token", 404)
    proxy.fail("GET /token", (200, {}, b'{"token": "t"}'))
    assert resolve(image(), variables={"DOCKER_CONFIG": str(tmp_path)}).digest == image().digest


def test_retry_after_may_be_a_date(proxy, resolve):
    until = int(time.time()) + 2
    proxy.fail("GET /v2/$", (429, {"Retry-After": formatdate(until, usegmt=True)}))
    resolve(image())
    assert time.time() >= until


def test_a_helper_with_an_empty_answer_gives_way_to_the_file(client, tmp_path):
    (helper := tmp_path / "docker-credential-toy").write_text(
        """#!/bin/sh\necho '{"Username": "", "Secret": ""}'"""
    )
    helper.chmod(0o755)
    config = {"credsStore": "toy", "auths": {f"registry-1.{DEFAULT_REGISTRY}": {"auth": "YTpi"}}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    machine = client({"DOCKER_CONFIG": str(tmp_path), "PATH": str(tmp_path)}).machine
    assert credentials.find(machine, Reference.parse("team/jax", "test")).password == "b"
