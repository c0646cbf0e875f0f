"""What wheels' shared objects need, on objects that a real linker made."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from gusset.images.cache import LayerCache
from gusset.images.shared_libraries import Wheels
from gusset.layers import elf
from gusset.store.install.installs import installed_files
from tests.support.native import shared_object
from tests.support.stores import PYTHON
from tests.support.tools import require
from tests.support.wheels import wheel

MODULE = "cpython-312-x86_64-linux-gnu.so"


def read(content, size, *, fed=True):
    def chunks():
        return (content[at : at + size] for at in range(0, len(content), size))

    reader = elf.Reader()
    for chunk in chunks() if fed else ():
        reader.feed(chunk)
    return reader.finish(chunks)


@pytest.mark.parametrize("fed", [True, False])
def test_the_reader_agrees_with_readelf(monkeypatch, fed):
    monkeypatch.setattr(elf, "_WINDOW", 1000)  # So that some names have passed when they are due.
    libraries = list(Path(sys.base_prefix, "lib").glob("lib*.so.*"))
    libraries += Path("/usr/lib").glob("*-linux-gnu/lib[a-c]*.so.?")
    assert len(libraries) > 10
    for path in libraries:
        shown = subprocess.check_output([require("readelf"), "--dynamic", path], text=True)
        soname, needed = (
            re.findall(rf"\({tag}\).*\[(.*)\]", shown) for tag in ("SONAME", "NEEDED")
        )
        expected = elf.SharedObject("".join(soname), tuple(needed), "(RUNPATH)" in shown)
        assert read(path.read_bytes(), 4099, fed=fed) == expected, path


def test_what_is_no_shared_object_needs_nothing(tmp_path):
    whole = shared_object(tmp_path, "liba.so", "libb.so")
    for content in (b"", b"INPUT(libb.so.1)\n", os.urandom(5000), whole[:70], whole[:2000]):
        assert read(content, 100) is None


@pytest.fixture
def missing(client, serve):
    index = serve()
    context = client(index_url=index.url)

    def find(*wheels, system=(), ignored=()):
        index.add(*wheels)
        survey = Wheels(
            LayerCache(context, "tests", 10**9), lambda pin: installed_files(context, pin, PYTHON)
        )
        found = survey.missing([each.pin() for each in wheels], ("libc.so.6", *system), (), ignored)
        return [(each.library, each.wheel.split()[0], each.needed_by) for each in found]

    return find


def test_a_library_is_missing_though_another_wheel_is_what_needs_it(missing, tmp_path):
    top = wheel("top", files={f"top/_top.{MODULE}": shared_object(tmp_path, "_top", "libqt.so.5")})
    below = wheel("qt", files={"qt/libqt.so.5": shared_object(tmp_path, "libqt.so.5", "libx.so.1")})
    assert missing(top, below) == [("libx.so.1", "qt", "qt/libqt.so.5")]
    assert missing(top) == [("libqt.so.5", "top", f"top/_top.{MODULE}")]
    assert not missing(top, below, system=["libx.so.1"])
    assert not missing(top, below, ignored=["libx.*"])


@pytest.mark.parametrize(("code", "count"), [("", 0), ("ctypes.CDLL('libplugin.so')", 1)])
def test_a_plugin_counts_only_if_python_loads_it(missing, tmp_path, code, count):
    plugin = shared_object(tmp_path, "libplugin.so", "libmpi.so.40")
    files = {"a/libplugin.so": plugin, "a/__init__.py": code}
    assert len(missing(wheel("a", files=files))) == count


@pytest.mark.parametrize("name", ["libops_{}.so", f"MPI.{{}}.{MODULE}"])
def test_one_of_a_wheels_builds_for_different_systems_is_enough(missing, tmp_path, name):
    names = {name.format(kind): f"lib{kind}.so.1" for kind in ("cuda", "rocm")}
    files = {f"a/{each}": shared_object(tmp_path, each, needed) for each, needed in names.items()}
    built = wheel("a", files={**files, "a/__init__.py": f"CHOICES = {list(names)}"})
    assert [library for library, *_ in missing(built)] == list(names.values())
    assert not missing(built, system=["libcuda.so.1"])
