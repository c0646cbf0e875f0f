"""What each release offered still works, and what it stored still opens.

These tests use only ./pants, ./gusset and files. Mend a failure in Gusset, never in `releases/`.
"""

import fcntl
import json
import re
from pathlib import Path

import pytest

from tests.gusset.promises import archives, scenario, surface
from tests.support.repo import Repo
from tests.support.stores import OUTER


@pytest.fixture(scope="module", params=sorted(scenario.RELEASES.iterdir()), ids=lambda p: p.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def world(release, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("repo"))
    try:
        with scenario.toy_world(repo, release) as mirror:
            archives.unpack(release / "written.txt", repo.root)
            yield repo, mirror
    finally:
        repo.stop()


@pytest.fixture
def repo(world, release):
    repo, _ = world
    yield repo
    written = archives.read(release / "written.txt")
    assert {name: (repo.root / name).read_text() for name in written} == written


@pytest.fixture(scope="module")
def with_pytest(world):
    """The locks pin a real pytest. It comes from the outer store, or else the machine's index."""
    repo, _ = world
    lock = (repo.root / "toy/locks/plain/linux-amd64.txt").read_text()
    for blob in filter(Path.exists, map(OUTER.blob, re.findall(r"sha256:(\w+)", lock))):
        repo.store.blob(blob.name).symlink_to(blob)
    toy_index = repo.environ.pop("PANTS_GUSSET_INDEX_URL")
    try:
        repo.gusset("cache", "fetch", "plain")
    finally:
        repo.environ["PANTS_GUSSET_INDEX_URL"] = toy_index


def as_far_as(old, new):
    """The JSON value `new`, without the keys that `old` lacks."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: as_far_as(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_far_as, old, new))
    return new


def test_targets_fields_options_goals_commands_and_flags(repo, release):
    released = (release / "surface.txt").read_text().splitlines()
    assert surface.broken(released, surface.facts(repo)) == []


@pytest.mark.parametrize(
    ("current", "problems"),
    [
        (["t", "t: a = 1", "t: b = 2", "t: c = 3", "u", "u: a = (required)"], []),
        (["t", "t: a = 1"], ["t: b is gone"]),
        (["t", "t: a = 2", "t: b = (required)"], ["t: a was 1, and is 2"]),
        (["t", "t: a = (required)", "t: b = (required)"], ["t: a was 1, and is (required)"]),
        (["t", "t: a = 1", "t: b = 2", "t: c = (required)"], ["t: c is new, and required"]),
    ],
)
def test_what_counts_as_broken(current, problems):
    assert surface.broken(["t", "t: a = 1", "t: b = (required)"], current) == problems


@pytest.mark.usefixtures("with_pytest")
def test_the_store_has_the_same_names_and_seals(repo, release):
    released = (release / "store.txt").read_text().splitlines()
    assert set(released) - set(scenario.fill_store(repo)) == set()


@pytest.mark.usefixtures("with_pytest")
def test_the_locks_of_stacks_run_tests_and_a_workload_meets_its_baseline(repo):
    result = repo.pants("test", "toy/test_packages.py", "toy:train#tiny")
    tests = [f"toy/test_packages.py:packages@stack={stack}" for stack in ("parent", "child")]
    assert [result.outcome(each) for each in (*tests, "toy:train#tiny")] == ["ran"] * 3


@pytest.mark.usefixtures("with_pytest")
@pytest.mark.parametrize(
    ("image", "lock", "pin"),
    [
        ("on-debian", "debian/debian-linux-amd64.json", r"pool/\w+\.deb"),
        ("on-vendor", "vendor/image-linux-amd64.json", r"sha256:\w+"),
    ],
    ids=["debian", "registry"],
)
def test_packaging_asks_for_what_the_lock_of_a_base_pins(repo, world, image, lock, pin):
    """It fails only then, because the mirror is empty."""
    _, mirror = world
    mirror.requests.clear()
    output = repo.pants("package", f"toy:{image}", fails=True).output
    pins = tuple(re.findall(pin, (repo.root / "toy/locks" / lock).read_text()))
    assert any(path.endswith(pins) for path, _ in mirror.requests), output


def test_results_give_the_same_report(repo, release):
    results = [name for name in archives.read(release / "written.txt") if "dist/results/" in name]
    repo.gusset("report", *results)
    released = json.loads((release / "status.json").read_text())
    current = json.loads((repo.root / "dist/report/status.json").read_text())
    assert as_far_as(released, current) == released


def test_the_results_of_workloads_give_the_same_baseline(repo):
    path = repo.root / "toy/baselines/train.tiny.json"
    released = path.read_text()
    path.unlink()
    try:
        repo.gusset("baseline", "--from", "nights/1.json", "nights/2.json")
        current = json.loads(path.read_text())
    finally:
        path.write_text(released)
    assert as_far_as(json.loads(released), current) == json.loads(released)


@pytest.mark.usefixtures("with_pytest")
def test_gpus_are_shared_with_a_run_of_the_release(repo, release):
    """Each reads the other's tickets, and a release passes over one with a key that is new."""
    ((name, text),) = archives.read(release / "leases.txt").items()
    directory = Path(repo.environ["GUSSET_LEASES"])
    archives.unpack(release / "leases.txt", directory)
    with (directory / name).open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        tickets = scenario.lease_a_gpu(repo)
    assert tickets.pop(name) == text
    ((new_name, new_text),) = tickets.items()
    assert Path(new_name).suffix == Path(name).suffix
    assert json.loads(new_text) == {**json.loads(text), "granted": scenario.GPUS[1:]}
