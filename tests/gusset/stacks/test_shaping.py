import subprocess
import sys
import zipfile
from dataclasses import replace

import piptools
import pytest

from gusset.errors import GussetError
from gusset.model.platforms import AMD64
from gusset.model.stacks.inheritance import check_pins, inherit
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.slices import Slicer
from gusset.model.stacks.stack import GitSource
from tests.support.locking import lock, pins, stack, versions
from tests.support.projects import Upstream, project
from tests.support.stores import OWN_LOCK, PYTHON, context_for, outer_context
from tests.support.wheels import wheel


@pytest.fixture
def resolve(serve, store):
    def run(wheels, *requirements, **fields):
        spec = stack(*requirements, **fields)
        return pins(spec, lock(context_for(store, serve(*wheels).url), spec))

    return run


def test_overrides_lift_upstream_constraints_and_keep_extras(resolve):
    extra = ["plugin; extra == 'gpu'"]
    wheels = [wheel("app", requires=["lib<2"]), wheel("plugin")]
    wheels += [wheel("lib", version, requires=extra) for version in ("1.0", "2.0")]
    found = resolve(wheels, "app", "lib[gpu]", overrides=("lib==2.0",))
    assert found["lib"].version == "2.0" and found["plugin"].via == ("lib",)


def test_excludes_drop_a_package_and_what_only_it_needs(resolve):
    wheels = [wheel("app", requires=["heavy"]), wheel("heavy", requires=["lib"]), wheel("lib")]
    assert set(resolve(wheels, "app", excludes=("heavy",))) == {"app"}


def test_a_substitute_replaces_the_original_everywhere_at_its_version(resolve):
    wheels = [wheel("text", requires=["tf<2"]), wheel("data", requires=["tf"]), wheel("gpu-only")]
    wheels += [wheel("tf", version, requires=["gpu-only"]) for version in ("1.0", "1.5", "2.0")]
    wheels += [wheel("tf-cpu", version) for version in ("1.0", "1.5", "2.0")]
    found = resolve(wheels, "data", "text", substitutes=(("tf", "tf-cpu"),))
    assert {name: pin.version for name, pin in found.items()} == {
        "data": "1.0",
        "text": "1.0",
        "tf-cpu": "1.5",
    }
    assert [pin.name for pin in Slicer(found.values()).of(["text"])] == ["text", "tf-cpu"]


def test_a_cut_off_date(serve, store):
    index = serve(wheel("app"))
    index.add(wheel("app", "2.0"), uploaded="2024-06-01T00:00:00Z")
    spec = stack("app", exclude_newer="2024-05-31T23:59:59+00:00")
    assert versions(spec, lock(context_for(store, index.url), spec)) == {"app": "1.0"}


@pytest.mark.parametrize("index", ["", "cpu", "cu128"])
def test_each_stack_takes_its_own_build_and_the_rest_from_the_main_index(serve, store, index):
    def toy(local):
        return wheel("toy", f"1.0+{local}" if local else "1.0", requires=["util"])

    main = serve(wheel("app", requires=["toy"]), toy(""), wheel("util"), wheel("util", "2.0"))
    others = {
        name: serve(
            toy(name), wheel("util", "0.1"), wheel("idle", requires=["util<2"]), login="me:CANARY"
        )
        for name in ("cpu", "cu128")
    }
    login = {
        f"UV_INDEX_{index.upper()}_USERNAME": "me",
        f"UV_INDEX_{index.upper()}_PASSWORD": "CANARY",
    }
    named = tuple((name, f"{server.origin}/simple") for name, server in others.items())
    context = context_for(store, main.url, login, indexes_option=named)
    spec = stack("app", package_indexes=(("idle", index), ("toy", index)) if index else ())
    locked = lock(context, spec)
    assert versions(spec, locked) == {"app": "1.0", "toy": toy(index).version, "util": "2.0"}
    assert context.package(pins(spec, locked)["toy"]).read_bytes() == toy(index).content
    assert b"CANARY" not in locked.files["linux-amd64.txt"]


def test_a_private_index_through_netrc(serve, store, tmp_path):
    index, spec = serve(wheel("app"), login="me:CANARY"), stack("app")
    netrc = tmp_path / "netrc"
    context = context_for(store, f"{index.origin}/simple", {"NETRC": str(netrc)})
    netrc.write_text("machine 127.0.0.1 login me password WRONG")
    with pytest.raises(GussetError, match=r"(?s)401.*credentials"):
        lock(context, spec)
    netrc.write_text("machine 127.0.0.1 login me password CANARY")
    assert versions(spec, lock(context, spec)) == {"app": "1.0"}


def test_an_unknown_index_name(serve, store):
    context = context_for(store, serve().url, indexes_option=(("pytorch-cu126", "unused"),))
    with pytest.raises(
        GussetError, match=r"not in \[gusset\].indexes.*Did you mean 'pytorch-cu126'"
    ):
        lock(context, stack("toy", package_indexes=(("toy", "pytorch-cu128"),)))


def test_a_first_lock_starts_from_pip_tools_output(serve, store, tmp_path):
    (tmp_path / "old.txt").write_text(
        "--index-url x\nApp[x]==1.0 \\\n  --hash=sha256:0\n-e .\n", "utf-8-sig"
    )
    index = serve(*(wheel(name, version) for name in ("app", "new") for version in ("1.0", "2.0")))
    spec = stack("app", "new", pins_from="old.txt")
    locked = lock(context_for(store, index.url, build_root=str(tmp_path)), spec)
    assert versions(spec, locked) == {"app": "1.0", "new": "2.0"}


def test_a_child_keeps_its_parents_pins_unless_it_overrides_them(serve, store):
    index = serve(wheel("app", requires=["lib"]), wheel("lib"))
    context, parent = context_for(store, index.url), stack("app", name="parent")
    parent_lock = Lock(parent, lock(context, parent).files)
    index.add(wheel("app", "2.0"), wheel("lib", "2.0"), wheel("more", requires=["lib"]))
    index.add(wheel("needy", requires=["lib>=2"]))

    def child(*requirements, **fields):
        spec = inherit(parent, stack(*requirements, **fields))
        return spec, pins(spec, lock(context, spec, parent=parent_lock))

    spec, found = child("more")
    assert {pin.version for pin in found.values()} == {"1.0"} and len(found) == 3
    with pytest.raises(GussetError, match=r"extends 3rdparty:parent.*lib 1.0 \(required by app\)"):
        child("needy")
    assert child("needy", overrides=("lib>=2",))[1]["lib"].version == "2.0"
    with pytest.raises(GussetError, match=r"stale: it has lib 1\.0.*now has 2\.0"):
        check_pins(spec, found.values(), [replace(found["lib"], version="2.0")])


@pytest.mark.parametrize("tool", ["pip-sync", "pip"])
def test_pip_and_pip_sync_install_a_locks_index_packages(serve, store, tmp_path, tool):
    index = serve(wheel("app", requires=["lib"]), wheel("lib"))
    source = GitSource("tip", Upstream(tmp_path / "tip", project("tip")).url, "main")
    locked = lock(context_for(store, index.url), stack("app", git_sources=(source,)))
    (tmp_path / "lock.txt").write_bytes(locked.files["linux-amd64.txt"])
    python = tmp_path / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    pip = next(pin for pin in OWN_LOCK.packages(AMD64) if pin.name == "pip")
    with zipfile.ZipFile(outer_context().package(pip)) as archive:
        archive.extractall(tmp_path / "venv" / PYTHON.site_packages)
    commands = {
        "pip-sync": [
            sys.executable,
            "-m",
            piptools.__name__,
            "sync",
            f"--python-executable={python}",
        ],
        "pip": [python, "-m", "pip", "install", "--no-deps", "--require-hashes", "-r"],
    }
    environ = {"PIP_INDEX_URL": index.url, "PIP_CONFIG_FILE": "/dev/null", "PIP_NO_CACHE_DIR": "1"}
    environ["HOME"] = str(tmp_path)  # pip needs one, and a user need not be in /etc/passwd.
    subprocess.run([*commands[tool], "lock.txt"], cwd=tmp_path, env=environ, check=True)
    assert (
        subprocess.check_output([python, "-c", "import app, lib; print(lib.VERSION)"]) == b"1.0\n"
    )
