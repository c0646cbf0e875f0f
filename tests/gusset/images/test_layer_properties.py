"""Any wheel's layers unpack, with GNU tar, to what pypa/installer installs."""

import random
import subprocess
import tempfile
import zipfile
from pathlib import Path

import installer
from hypothesis import assume, given
from hypothesis import strategies as st
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile

from gusset.files import walk
from gusset.images.bases.sites import Site
from gusset.images.packages import installed_entry
from gusset.layers.layer import write_layers
from gusset.store.install import wheels
from tests.support.properties import examples
from tests.support.stores import PYTHON
from tests.support.wheels import wheel

SITE = Site("/env/bin/python", "env", f"env/{PYTHON.site_packages}")
SCHEMES = {
    "purelib": SITE.packages,
    "platlib": SITE.packages,
    "scripts": "env/bin",
    "data": "env",
    "headers": f"env/include/site/python{PYTHON.minor_version}/toy",
}

parts = st.one_of(
    st.sampled_from(["a", "b.py", "other.data", "x" * 120]),
    st.text("aB1 _-.#$'*=é日😀", min_size=1, max_size=8).filter(lambda s: s.strip(".")),
)
places = st.sampled_from(["", "toy/", *(f"toy-1.0.data/{scheme}/" for scheme in SCHEMES)])
paths = st.tuples(places, st.lists(parts, min_size=1, max_size=3).map("/".join))
contents = st.one_of(
    st.binary(max_size=40),
    st.sampled_from([511, 512, 513, 70_000]).map(bytes),
    st.integers(0, 3).map(lambda seed: random.Random(seed).randbytes(150_000)),
    st.sampled_from([b"#!python\nprint(1)\n", b"#!pythonw -u\r\npass", b"#!/bin/sh\n"]),
)
methods = st.sampled_from([zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED, zipfile.ZIP_BZIP2])


def listing(root):
    """Installers write launchers as they please, and RECORD in any order."""
    found = {}
    for path in walk(root):
        name, content = str(path.relative_to(root)), path.read_bytes()
        if path.name == "RECORD":
            content = sorted(row.split(b",")[0].removeprefix(b"./") for row in content.splitlines())
        executable = bool(path.stat().st_mode & 0o100) or name.startswith("env/bin/")
        found[name] = (None if path.name == "launcher" else content, executable)
    return found


@examples(60)
@given(
    files=st.dictionaries(paths, st.tuples(contents, st.booleans()), max_size=8),
    method=methods,
    has_launcher=st.booleans(),
    cap=st.sampled_from([300_000, 10**9]),
)
def test_a_wheels_layers_unpack_to_what_an_installer_installs(
    store, files, method, has_launcher, cap
):
    # No two may land on one path, or one inside the other.
    landing = [
        f"{SCHEMES[place.split('/')[1]]}/{name}/"
        if ".data/" in place
        else f"{SITE.packages}/{place}{name}/"
        for place, name in files
    ]
    assume(
        not any(
            a.startswith(b) for i, a in enumerate(landing) for b in landing[:i] + landing[i + 1 :]
        )
    )
    toy = wheel(
        "toy",
        files={"".join(path): content for path, (content, _) in files.items()},
        executable=["".join(path) for path, (_, executable) in files.items() if executable],
        scripts={"launcher": "toy:main"} if has_launcher else None,
        compression=method,
    )
    with tempfile.TemporaryDirectory() as name:
        archive, ours, theirs = (Path(name, each) for each in (toy.filename, "ours", "theirs"))
        archive.write_bytes(toy.content)
        with WheelFile.open(archive) as source:
            schemes = {scheme: str(theirs / path) for scheme, path in SCHEMES.items()}
            destination = SchemeDictionaryDestination(schemes, SITE.python, "posix")
            installer.install(source, destination, {"INSTALLER": b"gusset\n"})

        plan = wheels.plan(archive, toy.pin(), PYTHON)
        ours.mkdir()
        for layer in write_layers(
            store, "toy", (installed_entry(f, SITE, PYTHON) for f in plan), cap
        ):
            assert layer.size <= cap
            subprocess.run(["tar", "-xzf", store.blob(layer.digest[7:]), "-C", ours], check=True)
        assert listing(ours) == listing(theirs)
