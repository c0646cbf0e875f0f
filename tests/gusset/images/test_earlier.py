"""Finding an earlier image among many tags."""

import json
from dataclasses import replace

import pytest

from gusset.images import earlier
from gusset.images.earlier import EarlierImages, LayerRecord
from gusset.images.layouts import write_layout
from gusset.images.oci import Image
from gusset.images.registry.push import push
from gusset.layers.layer import Entry, write_layers
from gusset.model import codec
from gusset.model.bases import PushRequest
from gusset.model.platforms import AMD64
from gusset.model.references import Reference

LIST = r"GET /v2/toy/tags/list"
OLD = [f"old-{number}" for number in range(100)]


@pytest.fixture
def find(client, proxy, store, tmp_path):
    """Publishes an image, and returns what a later build learns from its record."""

    def run(tag, *pages):
        record = codec.dumps(LayerRecord((), (("key", "found"),))).encode()
        entries = [Entry(earlier.RECORD_PATH[1:], record)]
        (layer,) = write_layers(store, "toy", entries, 10**9)
        image = Image(AMD64, (replace(layer, contents=earlier.RECORD_LAYER),), {})
        layout = write_layout(store, [image], "toy", tmp_path / "layout")
        name = Reference(proxy.address, "toy")
        push(client(), PushRequest("toy", str(layout.directory), layout.root.digest, name, (tag,)))
        proxy.fail(LIST, *((200, headers, json.dumps(page).encode()) for headers, page in pages))
        return EarlierImages(client(), name, ("next",)).survey("key")

    return run


def link(last):
    return {"Link": f'</v2/toy/tags/list?last={last}&n=1000>; rel="next"'}


def test_the_newest_tag_is_on_the_last_page_among_signatures(find):
    signatures = [f"sha256-{number}.sig" for number in range(20)]
    pages = [(link(1), {"tags": OLD}), (link(2), {"tags": OLD})]
    assert find("new", *pages, ({}, {"tags": ["new", *signatures]})) == "found"


def test_latest_is_tried_before_any_further_page(find, proxy):
    assert find("latest", (link(1), {"tags": OLD})) == "found"
    assert sum(line.startswith(LIST) for line in proxy.requests) == 1


def test_googles_list_is_long_and_has_times(find):
    manifests = {f"sha256:{n:064}": {"tag": [], "timeUploadedMs": "1"} for n in range(20_000)}
    manifests["sha256:new"] = {"tag": ["new"], "timeUploadedMs": "2"}
    assert find("new", ({}, {"tags": ["new", *OLD], "manifest": manifests})) == "found"


def test_a_page_that_links_to_itself_ends_the_list(find):
    assert find("new", *[(link(1), {"tags": OLD})] * 2) is None
