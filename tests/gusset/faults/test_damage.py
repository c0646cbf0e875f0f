import os
import random
import shutil
import subprocess

import pytest

from gusset.files import walk
from tests.support.damage import flip, keeping_times, spoil
from tests.support.stores import leftovers
from tests.support.tools import require, unavailable


def rename_a_member(path):
    """No checksum in a zip covers its directory."""
    if (entry := path.read_bytes().find(b"PK\1\2")) > 0:
        flip(path, entry + 46)


DAMAGE = {
    "flipped": flip,
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "emptied by a power cut": keeping_times(lambda path: os.truncate(path, 0)),
    "deleted": lambda path: path.unlink(),
}


def own_files(bench, kind):
    entries = (path for path in sorted(bench.store.root.glob(f"{kind}/*")) if not path.is_symlink())
    files = (file for path in entries for file in (walk(path) if path.is_dir() else [path]))
    return [file for file in files if not file.is_symlink()]


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_files_are_made_again(bench, damage):
    expected, chance = (bench.image(), bench.run("install")), random.Random(damage)
    kinds = ("blobs", "bytecode", "layers", "surveys", "own-bytecode", "wheels", "envs")
    for share in (0.2, 1):
        for files in [own_files(bench, kind) for kind in kinds]:
            assert files
            for path in chance.sample(files, max(1, int(share * len(files)))):
                spoil(path, DAMAGE[damage])
        assert (bench.image(), bench.run("install")) == expected


def test_a_file_added_to_an_environment_does_not_stay(bench):
    expected = bench.run("install")
    (site,) = bench.store.root.glob("envs/*/lib/*/site-packages")
    (site / "small/__pycache__/made.by.python.pyc").touch()
    inode = site.stat().st_ino
    bench.run("install")
    assert site.stat().st_ino == inode
    (site / "sitecustomize.py").touch()
    assert bench.run("install") == expected


@pytest.mark.parametrize(
    ("job", "rot"), [("package", flip), ("package", rename_a_member), ("install", rename_a_member)]
)
def test_a_wheel_that_rotted_under_its_seal_is_fetched_again(bench, job, rot):
    expected = bench.run(job)
    bench.empty()
    bench.run("download")
    for path in own_files(bench, "blobs"):
        spoil(path, keeping_times(rot))
    assert bench.run(job) == expected


def test_a_copy_that_lost_its_times_needs_no_network(bench):
    expected = bench.image(), bench.run("install")
    for path in own_files(bench, "*"):
        os.utime(path)
    bench.index.stop()
    bench.registry.stop()
    assert (bench.image(), bench.run("install")) == expected


# Mounts $1 bytes over the store $2, runs the job, and leaves what that made in the real store.
ON_A_SMALL_DISK = """
    size=$1 store=$2; shift 2
    cp -a "$store" "$store.seed" && mount -t tmpfs -o size=$size disk "$store" || exit 77
    cp -a "$store.seed/." "$store" && "$@"; status=$?
    rm -r "$store.seed" && cp -a "$store" "$store.after"; exit $status
"""


@pytest.mark.parametrize(("job", "megabytes"), [("package", 5), ("package", 25), ("install", 25)])
def test_a_full_disk_is_explained_and_leaves_a_usable_store(bench, job, megabytes):
    expected, root = bench.run(job), bench.store.root
    bench.empty()
    private = (require("unshare"), "--map-root-user", "--mount")
    if subprocess.run([*private, "true"]).returncode:
        unavailable("this machine allows no private mounts")
    wrapper = (*private, "sh", "-c", ON_A_SMALL_DISK, "sh", f"{megabytes}M", root)
    process = bench.start(job, wrapper=wrapper)
    stderr = process.communicate()[1]
    assert process.returncode == 1 and stderr.startswith("The disk is full"), stderr
    shutil.rmtree(root)
    root.with_name(f"{root.name}.after").rename(root)
    assert not leftovers(bench.store)
    assert bench.run(job) == expected
