"""Images made of a few files, as another project might publish them. They cannot run."""

import json
import posixpath
import tarfile

from gusset.images import oci
from gusset.images.layouts import write_layout
from gusset.layers.layer import Entry, write_layers
from gusset.model.platforms import AMD64


def glibc(version="2.39"):
    banner = f"\x7fELF GNU C Library stable release version {version}.\n".encode()
    return [
        Entry("usr/lib/x86_64-linux-gnu/libc.so.6", banner),
        Entry.symlink("lib", "usr/lib"),
        Entry.symlink("bin", "usr/bin"),
        Entry("tmp", mode=0o1777, kind=tarfile.DIRTYPE),
        Entry("etc/passwd", b"root:x:0:0::/root:/bin/sh\nubuntu:x:1000:1000::/home/u:/bin/sh\n"),
        Entry("etc/os-release", b'ID=ubuntu\nVERSION_ID="24.04"\n'),
        Entry("var/lib/dpkg/status", b"Package: libc6\nStatus: install ok installed\nVersion: 2\n"),
    ]


def system_python(version="3.12"):
    return [
        Entry(f"usr/bin/python{version}", mode=0o755),
        Entry.symlink("usr/bin/python3", f"python{version}"),
    ]


def installed(name, version, *files, site="usr/local/lib/python3.12/dist-packages"):
    """A package as pip leaves it."""
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    paths = [*(files or [f"{name}/__init__.py"]), f"{info}/METADATA"]
    record = "".join(f"{path},sha256=x,1\n" for path in paths) + f"{info}/RECORD,,\n"
    return [
        *(Entry(posixpath.normpath(f"{site}/{path}"), b"vendor") for path in paths),
        Entry(f"{site}/{info}/RECORD", record.encode()),
    ]


def toy_layout(store, directory, *layers, platforms=(AMD64,), **settings):
    """Each layer is a list of entries."""
    written = tuple(write_layers(store, "toy", entries, 10**9)[0] for entries in layers)
    images = [oci.Image(platform, written, settings) for platform in platforms]
    return write_layout(store, images, "toy", directory)


def layer_digests(layout):
    (manifest,) = layout.manifests.values()
    return [layer["digest"] for layer in json.loads(manifest.content)["layers"]]
