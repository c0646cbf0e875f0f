import copy
import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support import images
from tests.support.native import chained_wheels
from tests.support.registries import Proxy, Registry
from tests.support.stores import seeded_store
from tests.support.wheels import wheel

APP = wheel("app", files={"app.py": "def main(): print('script')"}, scripts={"app": "app:main"})
LARGE = wheel("large", files={"large/weights": os.urandom(17_000_000)})


@pytest.fixture
def registry(tmp_path):
    with Registry(tmp_path / "registry") as started:
        yield started


@pytest.fixture
def declare(repo, index):
    repo.copy_base_lock()

    def write(*wheels):
        index.add(*wheels)
        names = [each.name for each in wheels]
        repo.write(
            {
                "toy/BUILD": f"""
                    python_sources(name="code", dependencies=[":data"])
                    files(name="data", sources=["data.txt"])
                    accelerator_stack(name="cpu", accelerator="cpu", requirements={names})
                    debian_base(name="base", platforms=["linux/amd64", "linux/arm64"])
                    accelerator_image(
                        name="image", stack=":cpu", base=":base", dependencies=[":code"]
                    )
                """,
                "toy/main.py": "print(open('toy/data.txt').read())",
                "toy/data.txt": "data",
            }
        )
        repo.lock("cpu")

    return write


def package(repo, **variables):
    repo.pants("package", "toy:image", **variables)
    return json.loads((repo.root / "dist/toy/image.json").read_text())


def test_the_image_is_valid_and_runs(repo, declare, tmp_path):
    declare(APP, *chained_wheels(tmp_path))
    summary, layout = package(repo), repo.root / "dist/toy/image.oci"
    manifest, _ = images.read(layout)
    assert [layer["digest"] for layer in manifest["layers"]] == [
        each["digest"] for each in summary["layers"]
    ]
    for layer in manifest["layers"]:
        assert (layout / "blobs/sha256" / layer["digest"][7:]).samefile(
            repo.store.blob(layer["digest"][7:])
        )

    bundle = images.unpack(layout, "image", tmp_path / "bundle")
    assert images.run(bundle, "app").stdout == "script\n"
    assert images.run(bundle, "bash", "-c", "whoami | awk '{print $1}'").stdout.strip()
    code = (
        "import ssl, sqlite3, importlib.util, app, chain_a, toy.main\n"
        "print(chain_a.value, importlib.util.find_spec('pytest'),"
        " len(ssl.create_default_context().get_ca_certs()) > 50)"
    )
    result = images.run(bundle, "python", "-vc", code)
    assert result.stdout == "data\n111 None True\n"
    loaded = [line for line in result.stderr.splitlines() if line.startswith("# code object from")]
    assert len(loaded) > 20 and [line for line in loaded if ".pyc" not in line] == []


def test_an_edit_rebuilds_and_sends_only_own_code(repo, declare, registry):
    declare(APP, LARGE)
    layout, proxy = repo.root / "dist/toy/image.oci", Proxy(registry)
    publish = (f"--gusset-registry={proxy.address}", "publish", "toy:image")
    before = package(repo)
    repo.pants(*publish)
    size = proxy.uploaded
    repo.write({"toy/main.py": "print('edited')"})
    output = repo.pants("package", "toy:image").output
    repo.pants(*publish)
    proxy.stop()
    assert 0 < proxy.uploaded - size < 20_000
    assert [line.split()[-2:] for line in output.splitlines() if " built " in line] == [
        ["own", "code"]
    ]
    after = package(repo)
    assert after["layers"][:-1] == before["layers"][:-1] and after["digest"] != before["digest"]
    assert len(list(layout.glob("blobs/sha256/*"))) == len(after["layers"]) + 2


REPORTS_ITS_WORLD = """
import importlib.util, locale, os, time, zlib
import app
def test_it():
    assert not importlib.util.find_spec("stray") and "LD_LIBRARY_PATH" not in os.environ
    assert (locale.getpreferredencoding().lower(), time.timezone) == ("utf-8", 0)
"""


def another_machine(repo, directory, store):
    """A copy of the checkout, used by somebody whose shell is set up to get in the way."""
    other = copy.copy(repo)
    other.root, home = directory / "另一个 checkout", directory / "a hôme"
    ignored = shutil.ignore_patterns(".p*", "dist")
    shutil.copytree(repo.root, other.root, ignore=ignored, copy_function=shutil.copy)
    shutil.copytree(repo.store.root / "runtimes", store.root / "runtimes", symlinks=True)
    for pin in re.findall(r"\w{64}", Path("images/locks/base/debian-linux-amd64.json").read_text()):
        store.blob(pin).symlink_to(repo.store.blob(pin))
    sites = [home / f".local/lib/python{version}/site-packages" for version in ("3.9", "3.12")]
    for place in (*sites, home / "path", home / "tmp"):
        place.mkdir(parents=True)
        for name in ("stray.py", "sitecustomize.py", "conftest.py", "libz.so.1", "libssl.so.3"):
            (place / name).write_text("raise SystemExit('It came from the shell.')")
    (home / "tmp/pytest.ini").write_text("[pytest]\naddopts = --no-such-flag")
    other.environ = {
        **repo.environ,
        **dict.fromkeys(["PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH"], str(home / "path")),
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        "GUSSET_CACHE": str(store.root.parent),
        "TZ": "Asia/Tokyo",
        "LC_ALL": "C",
        "PYTHONWARNINGS": "error",
        "PYTHONOPTIMIZE": "2",
        "PANTS_LOCAL_STORE_DIR": str(repo.home / ".cache/pants/lmdb_store"),
    }
    return other


def test_keys_results_and_digests_depend_on_nothing_of_the_machine(repo, index, declare, tmp_path):
    declare(APP, wheel("sets", files={"sets.py": "def f(x): return x in {'a', 'b', 'c', 'd'}"}))
    repo.write({"toy/t/BUILD": "accelerator_tests(stacks=['toy:cpu'])"})
    repo.write({"toy/t/test_it.py": REPORTS_ITS_WORLD})
    test, digest = "toy/t/test_it.py@stack=cpu", package(repo)["digest"]
    assert repo.pants("test", test).outcome(test) == "ran"

    with tempfile.TemporaryDirectory(dir="/dev/shm") as another_file_system:
        other = another_machine(repo, tmp_path, seeded_store(another_file_system))
        try:
            one_core = ("taskset", "-c", str(min(os.sched_getaffinity(0))))
            masked = ("sh", "-c", 'umask 077 && exec "$@"', "sh")
            assert other.run(*one_core, *masked, "./pants", "test", test).outcome(test) == "cached"
            for _ in ("with the index", "without it"):
                assert other.pants("test", "--force", test).outcome(test) == "ran"
                assert package(other)["digest"] == digest
                index.stop()
        finally:
            other.stop()


def test_clashing_files_and_stale_bases_stop_a_build(repo, index, declare):
    index.ranges = False  # So locking cannot list wheels of this size.
    declare(
        *(
            wheel(name, files={"cv2/core.so": os.urandom(2_000_000)})
            for name in ("cv", "cv-headless")
        )
    )
    assert (
        "different files at the same path" in repo.pants("package", "toy:image", fails=True).output
    )
    build = repo.root / "toy/BUILD"
    build.write_text(build.read_text().replace('name="base",', 'name="base", packages=["git"],'))
    output = repo.pants("package", "toy:image", fails=True).output
    assert "is stale" in output and "generate-lockfiles --resolve=base" in output
