import os
from dataclasses import replace

import pytest

from gusset.errors import GussetError
from gusset.files import walk
from gusset.model.locking import Policy
from gusset.model.platforms import AMD64, ARM64
from gusset.model.stacks.lockfile import Lock
from gusset.stacks.generate import generate
from gusset.store.install.environments import ensure_environment
from tests.support.locking import lock, pins, stack, versions
from tests.support.stores import PYTHON, context_for, environment, seeded_store
from tests.support.tools import free_port
from tests.support.wheels import wheel

OLD = [wheel("app", requires=["lib"]), wheel("lib"), wheel("other")]
NEW = [wheel("app", "2.0", requires=["lib>=2"]), wheel("lib", "2.0"), wheel("other", "2.0")]


def test_newest_upgrade_and_keep(serve, store):
    index = serve(*OLD, wheel("added"))
    context, spec = context_for(store, index.url), stack("app", "other")
    old = lock(context, spec)
    index.add(*NEW)

    grown = stack("added", "app", "other")
    kept = lock(context, grown, old)
    assert set(versions(grown, kept).values()) == {"1.0"}
    assert kept.report == "3rdparty:toy (linux/amd64): 1 changed\n  + added 1.0"

    upgraded = lock(context, spec, old, upgrade=["app"])
    assert versions(spec, upgraded) == {"app": "2.0", "lib": "2.0", "other": "1.0"}
    assert "app 1.0 -> 2.0" in upgraded.report

    newest = generate(context, spec, Lock(spec, old.files), Policy())
    assert set(versions(spec, newest).values()) == {"2.0"}
    assert Lock(spec, newest.files).interpreter(AMD64).minor_version == "3.12"


def test_each_platform_gets_its_own_best_wheel_and_dependencies(serve, store):
    tags = [f"manylinux_2_{minor}_x86_64" for minor in (17, 31, 39)] + ["manylinux2014_aarch64"]
    requires = ["lib; platform_machine == 'x86_64'"]
    builds = [wheel("app", tag=f"cp312-cp312-{tag}", requires=requires) for tag in tags]
    index = serve(*builds, wheel("app", requires=requires), wheel("lib"))
    spec = stack("app", platforms=("linux/amd64", "linux/arm64"))
    generated = lock(context_for(store, index.url), spec)
    assert pins(spec, generated) == {"app": builds[1].pin(), "lib": wheel("lib").pin("app")}
    assert pins(spec, generated, ARM64) == {"app": builds[3].pin()}


def test_locking_does_not_download_wheels(serve, store):
    index = serve(wheel("large", files={"large/weights": os.urandom(30_000_000)}))
    assert versions(stack("large"), lock(context_for(store, index.url), stack("large")))
    assert index.sent < 1_000_000


def test_a_lock_is_the_same_through_any_mirror_and_installs_through_another(serve, store, tmp_path):
    first = serve(*OLD, prefix="/CANARY", login="me:CANARY")
    second = serve(*OLD, prefix="/other/path", html=True, hashes=False)
    spec = stack("app")
    locked = lock(context_for(store, first.url), spec)
    assert lock(context_for(store, second.url), spec).files == locked.files
    stored = [path.read_bytes() for path in walk(store.root) if not path.is_symlink()]
    for content in (*locked.files.values(), *stored):
        assert b"CANARY" not in content and b"127.0.0.1" not in content

    first.stop()
    context = context_for(seeded_store(tmp_path / "empty"), second.url)
    venv = ensure_environment(
        context, replace(environment(), packages=tuple(pins(spec, locked).values()))
    )
    assert (venv / PYTHON.site_packages / "lib/__init__.py").exists()


def test_unsatisfiable_requirements(serve, store):
    with pytest.raises(GussetError, match=r"(?s)3rdparty:toy.*app==2.0.*lib>=2.*`requirements`"):
        lock(context_for(store, serve(*OLD, *NEW).url), stack("app==2.0", "lib<2"))


def test_an_unreachable_index(store):
    url = f"http://me:CANARY@127.0.0.1:{free_port()}/CANARY/simple?token=CANARY"
    with pytest.raises(GussetError, match="can be reached") as caught:
        lock(context_for(store, url), stack("app"))
    assert "CANARY" not in str(caught.value)


def test_a_python_that_does_not_exist(serve, store):
    with pytest.raises(GussetError, match=r"has no Python 3\.77"):
        lock(context_for(store, serve(*OLD).url), replace(stack("app"), python="3.77"))


def test_the_pins_of_a_damaged_lock_are_not_silently_dropped(serve, store):
    context, spec = context_for(store, serve(*OLD).url), stack("app")
    old = lock(context, spec)
    damaged = replace(old, files={"linux-amd64.txt": old.files["linux-amd64.txt"] + b"=======\n"})
    with pytest.raises(GussetError, match=r"(?s)merge conflict.*pins cannot be kept"):
        lock(context, spec, damaged)
