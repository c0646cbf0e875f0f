import io
import os
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_LZMA, ZIP_STORED, ZipFile, ZipInfo

import pytest

from gusset.errors import GussetError
from gusset.images.debian import debs
from gusset.stacks.sources.spec import Tree
from gusset.stacks.sources.trees import check_out
from gusset.store import conda_trees, hashes, zips
from gusset.store.files import sha256_of, walk
from gusset.store.repairs import repairing
from tests.support.damage import flip_unseen, rotten
from tests.support.stores import PYTHON, fetcher_for
from tests.support.wheels import Wheel, wheel


def tar_of(content):
    """Uncompressed, so that no checksum covers the content, which starts at byte 512."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        (info := tarfile.TarInfo("toy/file")).size = len(content)
        archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def test_an_sdist_that_rotted_is_fetched_again(serve, store, tmp_path):
    sdist = Wheel("toy", "1", "toy-1.tar.gz", tar_of(b"sound"))
    fetcher = fetcher_for(store, serve(sdist).url)
    rotten(fetcher, sdist.pin(), 512)

    def unpack():
        return check_out(
            fetcher, Tree("toy", archive=fetcher.package(sdist.pin()).name), tmp_path / "tree"
        )

    assert (repairing(fetcher, unpack).project / "file").read_text() == "sound"


def test_a_debian_package_that_rotted_is_fetched_again(serve, store):
    data = tar_of(b"sound")
    start = b"!<arch>\n%-48s%-10d`\n" % (b"data.tar", len(data))
    deb = Wheel("toy", "1", "toy.deb", start + data)
    fetcher = fetcher_for(store, serve(deb).url)
    rotten(fetcher, deb.pin(), len(start) + 512)

    def read():
        with debs.open_part(fetcher.package(deb.pin()), "data", "toy") as archive:
            return archive.extractfile(archive.next()).read()

    assert repairing(fetcher, read) == b"sound"


def rot_largest_file(tree):
    flip_unseen(max(walk(tree), key=lambda path: os.lstat(path).st_size))


def rot_a_listed_name(tree):
    (listing,) = tree.glob("listing-*")
    flip_unseen(listing, listing.read_bytes().index(b"lib/libz.so.1") + len("lib/libz.so."))


@pytest.mark.parametrize("rot", [rot_largest_file, rot_a_listed_name])
def test_all_that_meet_a_rotten_conda_package_get_it_unpacked_again(store, tmp_path, rot):
    fetcher = fetcher_for(store)
    (pin,) = (pin for pin in PYTHON.packages if "/libzlib-" in pin.path)

    def linked(target):
        conda_trees.link(conda_trees.unpacked(fetcher, pin), tmp_path / target, "/prefix")
        return [(path.name, sha256_of(path)) for path in walk(tmp_path / target)]

    expected = linked("before")
    rot(store.path("conda", pin.sha256))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(linked, "abcdefgh")) == [expected] * 8


def test_a_conda_listing_that_rots_after_it_was_checked_is_made_again(store, tmp_path):
    fetcher = fetcher_for(store)
    (pin,) = (pin for pin in PYTHON.packages if "/libzlib-" in pin.path)
    faults = [rot_a_listed_name]

    def link():
        tree = conda_trees.unpacked(fetcher, pin)
        if faults:
            faults.pop()(tree)
        conda_trees.link(tree, tmp_path / "target", "/prefix")

    repairing(fetcher, link)
    assert (tmp_path / "target/lib/libz.so.1").exists()


@pytest.mark.parametrize("method", [ZIP_STORED, ZIP_DEFLATED, ZIP_BZIP2, ZIP_LZMA])
def test_no_flipped_bit_in_a_zip_gives_a_traceback_or_other_content(tmp_path, method):
    with ZipFile(path := tmp_path / "toy.whl", "w", method) as archive:
        archive.writestr(ZipInfo("toy.py"), "sound" * 9, method)
    content = path.read_bytes()

    def read(content):
        path.write_bytes(content)
        return {member.read() for member in zips.members(path, "toy.whl").values()}

    assert (sound := read(content)) == {b"sound" * 9}
    for at, bit in product(range(len(content)), range(8)):
        with suppress(GussetError):
            assert read(content[:at] + bytes([content[at] ^ 1 << bit]) + content[at + 1 :]) <= sound


def test_two_that_meet_one_rotten_blob_both_get_past_it(serve, store):
    toy = wheel("toy")
    index = serve(toy)
    fetcher = fetcher_for(store, index.url)
    rotten(fetcher, toy.pin())
    second_has_read, first_is_done = threading.Event(), threading.Event()

    def read():
        return hashes.checked(fetcher.package(toy.pin())).read_bytes()

    def read_slowly():
        try:
            return read()
        finally:
            second_has_read.set()
            first_is_done.wait()

    with ThreadPoolExecutor() as pool:
        second = pool.submit(repairing, fetcher, read_slowly)
        second_has_read.wait()
        try:
            assert repairing(fetcher, read) == toy.content
        finally:
            first_is_done.set()
        assert second.result() == toy.content
    assert index.downloads() == [toy.filename] * 2  # The second did not discard the first's repair.
