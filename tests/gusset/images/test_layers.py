import gzip
import hashlib
import io
import os
import random
import subprocess
import tarfile
import tracemalloc
import zipfile

import pytest
from backports import zstd

from gusset.errors import GussetError
from gusset.images import grouping
from gusset.layers.layer import Entry, write_layers
from gusset.store.install import zips
from tests.support.wheels import wheel

TEXT = "".join(f"line {number * number}\n" for number in range(50_000)).encode()


def entries_of(tmp_path, files, compression=zipfile.ZIP_DEFLATED):
    (tmp_path / "toy.whl").write_bytes(wheel("toy", files=files, compression=compression).content)
    members = zips.members(tmp_path / "toy.whl", "toy")
    return [Entry(f"opt/{name}", members[name]) for name in files]


def blob(store, layer):
    return store.blob(layer.digest.removeprefix("sha256:"))


def files_in(store, layer):
    with tarfile.open(fileobj=io.BytesIO(gzip.decompress(blob(store, layer).read_bytes()))) as tar:
        return {each.name: tar.extractfile(each).read() for each in tar if each.isreg()}


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED, zipfile.ZIP_LZMA])
def test_a_layer_is_a_valid_tar_gz_of_the_wheel(store, tmp_path, method):
    files = {"text": TEXT, "empty": b"", "block": bytes(512), f"é/{'long' * 60}": b"x"}
    (layer,) = write_layers(store, "toy", entries_of(tmp_path, files, method), 10**9)
    assert files_in(store, layer) == {f"opt/{name}": body for name, body in files.items()}
    tar = subprocess.run(
        ["gzip", "-dc", blob(store, layer)], capture_output=True, check=True
    ).stdout
    assert layer.diff_id == f"sha256:{hashlib.sha256(tar).hexdigest()}"
    assert layer.unpacked_size == len(tar)


def test_zstd_layers_hold_the_same_tar_and_keep_within_their_size(store, tmp_path):
    files = {"text": TEXT, **{name: os.urandom(600_000) for name in "ab"}}
    (plain,) = write_layers(store, "toy", entries_of(tmp_path, files), 10**9)
    (layer,) = write_layers(store, "toy", entries_of(tmp_path, files), 10**9, "zstd")
    tar = zstd.decompress(blob(store, layer).read_bytes())
    assert layer.diff_id == plain.diff_id == f"sha256:{hashlib.sha256(tar).hexdigest()}"
    parts = write_layers(store, "toy", entries_of(tmp_path, files), 1_200_000, "zstd")
    assert len(parts) > 1 and all(part.size <= 1_200_000 for part in parts)


def test_a_wheels_compressed_bytes_are_reused_as_they_are(store, tmp_path):
    (entry,) = entries_of(tmp_path, {"text": TEXT})
    (layer,) = write_layers(store, "toy", [entry], 10**9)
    compressed = b"".join(raw for raw, _ in entry.source.raw_and_content())
    assert len(compressed) == entry.source.info.compress_size
    assert compressed in blob(store, layer).read_bytes()


def test_what_gusset_compresses_itself_has_fixed_bytes(store):
    """If a new zlib in Gusset's lock breaks this, it would move the digest of every image."""
    (layer,) = write_layers(store, "toy", [Entry("etc/text", TEXT)], 10**9)
    assert layer.digest == "sha256:e4ea05b9d2df533d1ae7a36a32c2cc0877696e39b21c9b5aa362dea7f4073016"


def test_memory_does_not_grow_with_a_member(store, tmp_path):
    entries = entries_of(tmp_path, {"zeros": bytes(300_000_000)})
    tracemalloc.start()
    (layer,) = write_layers(store, "toy", entries, 10**9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert layer.unpacked_size > 300_000_000 and peak < 30_000_000


def test_contents_are_split_to_fit_the_cap(store, tmp_path):
    files = {f"part{n}": random.Random(n).randbytes(400_000) for n in range(7)}
    layers = write_layers(store, "toy", entries_of(tmp_path, files), 1_000_000)
    assert len(layers) == 4 and all(layer.size <= 1_000_000 for layer in layers)
    found = {name: body for layer in layers for name, body in files_in(store, layer).items()}
    assert found == {f"opt/{name}": body for name, body in files.items()}


def test_a_pinned_file_over_the_cap_has_a_layer_of_its_own(store, tmp_path):
    files = {"huge": random.Random(0).randbytes(2_000_000), "small": b"x"}
    layers = write_layers(store, "toy", entries_of(tmp_path, files), 1_000_000, fits_any_file=True)
    assert [list(files_in(store, layer)) for layer in layers] == [["opt/huge"], ["opt/small"]]


def test_a_file_over_the_cap_is_refused(store, tmp_path):
    entries = entries_of(tmp_path, {"huge": random.Random(0).randbytes(2_000_000)})
    with pytest.raises(GussetError, match=r"/opt/huge.*max_layer_size"):
        write_layers(store, "toy", entries, 1_000_000)


def test_large_wheels_stand_alone_and_a_new_tiny_one_changes_one_group():
    sizes = {wheel(f"large{n}").pin(): 500_000_000 + n for n in range(5)}
    sizes |= {wheel(f"tiny{n}").pin(): 1000 for n in range(200)}
    before = grouping.group(sizes)
    assert [len(group) for group in before[:5]] == [1] * 5 and len(before) == 13
    after = grouping.group({**sizes, wheel("new").pin(): 1000})
    assert len(set(after) - set(before)) == 1 and after[:5] == before[:5]


def test_hundreds_of_large_wheels_stay_far_below_the_layer_limit():
    groups = grouping.group({wheel(f"large{n}").pin(): 10**8 for n in range(300)})
    assert len(groups) < 60 and sum(map(len, groups)) == 300


def test_a_file_that_a_runtime_would_take_for_a_whiteout_is_refused(store, tmp_path):
    with pytest.raises(GussetError, match=r"/opt/\.wh\.data .* deletes a file"):
        write_layers(store, "toy", entries_of(tmp_path, {".wh.data": b""}), 10**9)
