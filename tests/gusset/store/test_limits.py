"""Input past a limit is refused by a process that has too little memory to hold it."""

import gzip
import io
import os
import resource
import struct
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from gusset.errors import GussetError
from gusset.model import limits
from gusset.model.stacks import lockfile
from gusset.store.install import tars, wheels
from tests.support.stores import PYTHON, context_for, leftovers
from tests.support.wheels import wheel

PRELUDE = f"""
import pathlib, sys, tarfile
from gusset.errors import GussetError
from gusset.model.stacks import pins
from gusset.model.stacks.stack import Lockable
from gusset.store.network import http
from gusset.store.network import machine
from {lockfile.__name__} import Lock
from {tars.__name__} import bounded_headers
from {wheels.__name__} import plan
path = pathlib.Path(sys.argv[1])
python = pins.Interpreter((pins.CondaPackage("python", "{PYTHON.version}", "", ""),))
toy = pins.Package("toy", "1", "toy.whl", "")
"""


def refusal(code, argument):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (500_000_000,) * 2)

    program = f"{PRELUDE}\ntry: {code}\nexcept GussetError as error: print(error)"
    command = [sys.executable, "-c", program, argument]
    return subprocess.check_output(command, preexec_fn=cap, text=True)


def claiming(size, count, name="toy/data"):
    """A wheel whose directory lists its first member `count` times, and gives it this size."""
    content = wheel("toy", files={name: "#!python\n"}).content
    start, end = content.index(b"PK\1\2"), content.index(b"PK\5\6")
    second = content.index(b"PK\1\2", start + 1)
    entry = content[start : start + 24] + struct.pack("<I", size) + content[start + 28 : second]
    directory = entry * count + content[second:end]
    trailer = content[end : end + 12] + struct.pack("<I", len(directory)) + content[end + 16 :]
    return content[:start] + directory + trailer


@pytest.mark.parametrize(
    ("size", "count", "name", "message"),
    [
        (4_000_000_000, 9, "toy/data", "Unpacked, toy.whl has over 32,000,000,000 bytes"),
        (9, 250_001, "toy/data", "toy.whl has over 250,000 members"),
        (9, 2_000_000, "toy/data", "The list of members of toy.whl has over"),
        (10**9, 1, "toy-1.0.data/scripts/s", "scripts/s in toy.whl has over 64,000,000 bytes"),
    ],
)
def test_a_wheel(tmp_path, size, count, name, message):
    (tmp_path / "toy.whl").write_bytes(claiming(size, count, name))
    assert message in refusal("plan(path, toy, python)", tmp_path / "toy.whl")


def test_a_member_that_is_larger_than_it_claims(tmp_path):
    buffer = io.BytesIO(wheel("toy").content)
    with zipfile.ZipFile(buffer, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open("toy-1.0.dist-info/entry_points.txt", "w") as member:
            member.writelines([bytes(10**7)] * 60)
        archive.infolist()[-1].file_size = 10
    (tmp_path / "toy.whl").write_bytes(buffer.getvalue())
    assert "fails its checksum" in refusal("plan(path, toy, python)", tmp_path / "toy.whl")


def test_a_name_in_a_tar_file(tmp_path):
    header = tarfile.TarInfo("././@LongLink")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, 600_000_000
    with gzip.open(tmp_path / "a.tgz", "wb", 1) as file:
        file.writelines([header.tobuf(tarfile.GNU_FORMAT), *[bytes(10**7)] * 60])
    code = "tarfile.open(path, tarinfo=bounded_headers('a.tgz', ''))"
    assert "A header in a.tgz has over 64,000,000 bytes" in refusal(code, tmp_path / "a.tgz")


def test_a_lock(tmp_path):
    (tmp_path / "a/locks/b").mkdir(parents=True)
    Path(tmp_path, "a/locks/b/linux-amd64.txt").touch()
    os.truncate(tmp_path / "a/locks/b/linux-amd64.txt", 10**10)
    message = refusal("Lock.read(Lockable('a', 'b'), path)", tmp_path)
    assert "a/locks/b/linux-amd64.txt has over 16,000,000 bytes" in message


def test_an_index_page_that_inflates_without_end(serve):
    server = serve(plain=True)
    server.files["/page"] = gzip.compress(bytes(600_000_000), 1)
    server.headers = {"Content-Encoding": "gzip"}
    code = "http.Client(machine.Machine()).page(sys.argv[1])"
    assert "has over 128,000,000 bytes" in refusal(code, f"{server.origin}/page")


def test_a_download(serve, store, monkeypatch):
    monkeypatch.setattr(limits, "ARCHIVE", limits.Limit(2_000_000, "bytes"))
    toy = wheel("toy", files={"toy/data": os.urandom(3_000_000)})
    with pytest.raises(GussetError, match=r"toy-.*whl from .* has over 2,000,000 bytes"):
        context_for(store, serve(toy).url).package(toy.pin())
    assert not leftovers(store)
