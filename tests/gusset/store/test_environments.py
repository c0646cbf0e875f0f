import errno
import os
import resource
import signal
import subprocess
import zipfile
from contextlib import contextmanager
from dataclasses import replace

import installer
import pytest
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile

from gusset.errors import GussetError, explained_os_errors
from gusset.files import walk
from gusset.store.install.environments import ensure_environment
from tests.support.native import chained_wheels
from tests.support.stores import PYTHON, context_for, environment, leftovers, seeded_store
from tests.support.wheels import wheel

SITE = PYTHON.site_packages


@pytest.fixture
def install(serve, store):
    return lambda *wheels: ensure_environment(
        context_for(store, serve(*wheels).url), environment(*wheels)
    )


def run(*command):
    return subprocess.run(command, env={}, capture_output=True, text=True, check=True)


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED, zipfile.ZIP_BZIP2])
def test_files_land_where_pypa_installer_puts_them(install, tmp_path, method):
    files = {
        "toy/__init__.py": "def main(): pass\n",
        "toy/empty": "",
        "toy/é tool": "#!/bin/sh\n",
        "toy/zeros": bytes(20_000_000),
        "toy-1.0.data/platlib/extra.py": "",
        "toy-1.0.data/scripts/tool": "#!python\nprint('tool')\n",
        "toy-1.0.data/headers/toy.h": "int x;",
        "toy-1.0.data/data/share/toy.txt": "shared",
    }
    toy = wheel(
        "toy",
        files=files,
        scripts={"Toy": "toy:main"},
        compression=method,
        executable=["toy/é tool"],
    )
    ours, theirs = install(toy), tmp_path / "reference"
    schemes = {"purelib": SITE, "platlib": SITE, "scripts": "bin", "data": ""}
    schemes["headers"] = f"include/site/python{PYTHON.minor_version}/toy"
    (tmp_path / toy.filename).write_bytes(toy.content)
    with WheelFile.open(tmp_path / toy.filename) as source:
        paths = {scheme: str(theirs / path) for scheme, path in schemes.items()}
        destination = SchemeDictionaryDestination(paths, "/python", "posix")
        installer.install(source, destination, {"INSTALLER": b"gusset\n"})

    def listing(root):
        return {
            str(path.relative_to(root)): (
                None if path.parent.name == "bin" or path.name == "RECORD" else path.read_bytes(),
                bool(path.stat().st_mode & 0o100) or path.parent.name == "bin",
            )
            for path in walk(root)
            if not path.is_symlink()
            and path.suffix not in (".pyc", ".cfg")
            and path.name != ".gusset-seal"
        }

    def recorded(root):
        rows = (root / SITE / "toy-1.0.dist-info/RECORD").read_text().splitlines()
        return sorted(
            row.split(",")[0] if "/bin/" in row else row.removeprefix("./") for row in rows
        )

    assert listing(ours) == listing(theirs)
    assert recorded(ours) == recorded(theirs)


def test_entry_points_may_repeat_a_name_and_hold_a_percent_sign(install):
    points = "[toy.plugins]\na = toy:one\na = toy:two [100%]\n"
    assert (
        install(wheel("toy", scripts={"s": "toy:main"}, entry_points=points)) / "bin/s"
    ).exists()


def test_scripts_run_from_a_store_whose_path_has_spaces(serve, tmp_path):
    files = {"toy.py": "def main(): print('entry')", "toy-1.0.data/scripts/s": "#!python\nprint(1)"}
    toy = wheel("toy", files=files, scripts={"toy": "toy:main"})
    context = context_for(seeded_store(tmp_path / "a $tore é"), serve(toy).url)
    venv = ensure_environment(context, environment(toy))
    assert (run(venv / "bin/toy").stdout, run(venv / "bin/s").stdout) == ("entry\n", "1\n")


def test_environments_share_read_only_files_and_their_bytecode(install):
    toy = wheel("toy")
    first, second = install(toy), install(toy, wheel("other"))
    one, other = (venv / SITE / "toy/__init__.py" for venv in (first, second))
    assert one.samefile(other) and not one.is_symlink() and one.stat().st_mode & 0o222 == 0
    trace = run(first / "bin/python", "-Bvc", "import toy, json, decimal").stderr
    loaded = [line for line in trace.splitlines() if line.startswith("# code object from")]
    assert any("toy/__pycache__" in line for line in loaded)
    assert all(".pyc" in line for line in loaded)


def test_libraries_find_each_other_across_wheels(install, tmp_path):
    venv = install(*chained_wheels(tmp_path))
    assert run(venv / "bin/python", "-c", "import chain_a; print(chain_a.value)").stdout == "111\n"


def test_empty_and_comment_only_files_merge(install):
    texts = {"a": "", "b": "# Copyright\n\n", "c": ""}
    venv = install(
        *(
            wheel(n, files={"nvidia/__init__.py": text, f"nvidia/{n}.py": ""})
            for n, text in texts.items()
        )
    )
    assert run(venv / "bin/python", "-c", "import nvidia.a, nvidia.b, nvidia.c").stderr == ""


@pytest.mark.parametrize("step", [1, -1])
def test_different_bytes_at_one_path_name_both_packages_and_their_causes(serve, store, step):
    cu12, cu13 = (wheel(f"nccl-{n}", files={"nvidia/libnccl.so": n}) for n in ("cu12", "cu13"))
    pins = replace(environment(), packages=(cu12.pin("torch"), cu13.pin())[::step])
    with pytest.raises(GussetError) as caught:
        ensure_environment(context_for(store, serve(cu12, cu13).url), pins)
    assert (
        "nccl-cu12 1.0 (required by torch) and nccl-cu13 1.0 (required by the stack) install "
        "different files at the same path:\n  nvidia/libnccl.so"
    ) in str(caught.value)
    assert not store.path("envs", pins.key).exists()


@pytest.mark.parametrize("name", ["../escape", "/escape", "toy-1.0.data/data/../../../escape"])
def test_a_member_that_leaves_its_directory_is_refused(install, name):
    with pytest.raises(GussetError, match="outside its directory"):
        install(wheel("toy", files={name: "x"}))


def test_a_wheel_with_a_corrupt_member_is_refused(install):
    toy = wheel("toy", files={"toy/data": "0123456789"}, compression=zipfile.ZIP_STORED)
    with pytest.raises(GussetError, match="toy/data fails its checksum"):
        install(replace(toy, content=toy.content.replace(b"0123456789", b"0123456780")))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"toy-1.0.dist-info/WHEEL": "Wheel-Version: 2.0"}, "version 2 of the wheel format"),
        ({"toy/a": "", "toy/a/b": ""}, "toy/a is both a file and a directory"),
        ({"other": ""}, "other 1.0 .* same path"),
    ],
)
def test_a_wheel_that_cannot_be_installed_is_refused(install, files, message):
    with pytest.raises(GussetError, match=message):
        install(wheel("toy", files=files), wheel("other"))


def test_a_wheel_cannot_replace_the_environments_python(install):
    files = {"toy-1.0.data/scripts/python": "x", "toy-1.0.data/data/pyvenv.cfg": "x"}
    venv = install(wheel("toy", files=files))
    assert run(venv / "bin/python", "-c", "import sys; print(sys.prefix)").stdout == f"{venv}\n"


def test_a_wheel_for_a_newer_glibc_is_refused(install):
    with pytest.raises(GussetError, match=r"toy 1\.0 needs glibc 2\.99"):
        install(wheel("toy", tag="py3-none-manylinux_2_99_x86_64"))


@contextmanager
def files_limited_to(size):
    """Makes writes fail as they do on a full disk, without the right to mount a small one."""
    old = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, old[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, old)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("content", [os.urandom, bytes], ids=["downloading", "unpacking"])
def test_a_full_disk_leaves_the_store_whole(install, store, content):
    toy = wheel("toy", files={"toy/data": content(5_000_000)})
    full = pytest.raises(GussetError, match="The disk is full")
    with full, explained_os_errors(), files_limited_to(2_000_000):
        install(toy)
    assert not leftovers(store)
    assert (install(toy) / SITE / "toy/data").stat().st_size == 5_000_000


def test_files_are_copied_where_they_cannot_be_linked(install, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", refuse)
    venv = install(wheel("toy"))
    assert run(venv / "bin/python", "-c", "import toy; print(toy.VERSION)").stdout == "1.0\n"
