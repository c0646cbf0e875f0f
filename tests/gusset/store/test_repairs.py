import io
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_LZMA, ZIP_STORED, ZipFile, ZipInfo

import pytest

from gusset.debian import debs
from gusset.errors import GussetError
from gusset.files import sha256_of, walk
from gusset.model.stacks.sources import Archive, SourceTree
from gusset.stacks.sources.trees import check_out
from gusset.store import hashes
from gusset.store.install import zips
from gusset.store.install.interpreters import link_conda
from gusset.store.layout import Store
from gusset.store.repairs import repairing
from tests.support.damage import flip_unseen, rotten
from tests.support.stores import PYTHON, context_for, outer_context
from tests.support.wheels import Wheel, wheel


def tar_of(content):
    """Uncompressed, so that no checksum covers the content, which starts at byte 512."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        (info := tarfile.TarInfo("toy/file")).size = len(content)
        archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def test_an_sdist_that_rotted_is_fetched_again(serve, store, tmp_path):
    sdist = Wheel("toy", "1", "toy-1.tar.gz", tar_of(b"sound"))
    context = context_for(store, serve(sdist).url)
    rotten(context, sdist.pin(), 512)

    def unpack():
        return check_out(
            context,
            SourceTree("toy", Archive(context.package(sdist.pin()).name)),
            tmp_path / "tree",
        )

    assert (repairing(context, unpack).project / "file").read_text() == "sound"


def test_a_debian_package_that_rotted_is_fetched_again(serve, store):
    data = tar_of(b"sound")
    start = b"!<arch>\n%-48s%-10d`\n" % (b"data.tar", len(data))
    deb = Wheel("toy", "1", "toy.deb", start + data)
    context = context_for(store, serve(deb).url)
    rotten(context, deb.pin(), len(start) + 512)

    def read():
        entries = debs.entries(context.package(deb.pin()), "toy")
        return b"".join(chunk for entry in entries for chunk in entry.content())

    assert repairing(context, read) == b"sound"


def test_a_conda_package_that_rotted_is_fetched_again(serve, tmp_path):
    (pin,) = (pin for pin in PYTHON.packages if "/libzlib-" in pin.path)
    channel = serve(plain=True)
    channel.files[f"/{pin.path}"] = outer_context().conda_package(pin).read_bytes()
    context = context_for(Store(tmp_path / "store"), conda_channel_option=channel.origin)

    def linked(target):
        repairing(context, lambda: link_conda(context, "zlib", [pin], tmp_path / target, "/prefix"))
        return [(path.name, sha256_of(path)) for path in walk(tmp_path / target)]

    expected = linked("before")
    assert "libz.so.1" in dict(expected)
    flip_unseen(context.conda_package(pin))
    hashes._known_good.clear()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(linked, "abcd")) == [expected] * 4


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
    context = context_for(store, index.url)
    rotten(context, toy.pin())
    second_has_read, first_is_done = threading.Event(), threading.Event()

    def read():
        return hashes.checked(context.package(toy.pin())).read_bytes()

    def read_slowly():
        try:
            return read()
        finally:
            second_has_read.set()
            first_is_done.wait()

    with ThreadPoolExecutor() as pool:
        second = pool.submit(repairing, context, read_slowly)
        second_has_read.wait()
        try:
            assert repairing(context, read) == toy.content
        finally:
            first_is_done.set()
        assert second.result() == toy.content
    assert index.downloads() == [toy.filename] * 2  # The second did not discard the first's repair.
