"""What each release's manual shows still works, and what the release stored still opens.

Mend a failure in Gusset, or give the step in CHANGELOG.md. Never edit what a release wrote.
"""

import json
import os
import re
from pathlib import Path

import pytest

from gusset.images.earlier import LayerRecord
from gusset.model import codec
from gusset.model.stacks.pins import BYTECODE_VERSION
from gusset.upgrades.trials import Journal
from tests.gusset.promises import archives, manuals, scenario, surface
from tests.support.repo import Repo
from tests.support.stores import OUTER
from tests.support.tools import require_namespaces

new_in_3f654d6 = pytest.mark.parametrize(
    "release", [scenario.RELEASES / "3f654d6"], indirect=True, ids=["3f654d6"], scope="module"
)


@pytest.fixture(scope="module", params=sorted(scenario.RELEASES.iterdir()), ids=lambda p: p.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def shared_repo(tmp_path_factory):
    """The releases share its daemon, its store, and the wheels that it builds."""
    repo = Repo(tmp_path_factory.mktemp("repo"))
    yield repo
    repo.stop()


@pytest.fixture(scope="module")
def todays_facts(shared_repo):
    return surface.facts(shared_repo)


@pytest.fixture(scope="module")
def world(release, shared_repo):
    with scenario.toy_world(shared_repo, release) as mirror:
        archives.unpack(release / "written.txt", shared_repo.root)
        scenario.store_downloads(shared_repo)
        yield shared_repo, mirror


@pytest.fixture
def mirror(world):
    """It is empty, so a command fails once it asks for what a lock pins."""
    _, mirror = world
    mirror.requests.clear()
    return mirror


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
        if not repo.store.blob(blob.name).exists():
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


def test_targets_fields_options_goals_commands_and_flags(release, todays_facts):
    released = (release / "surface.txt").read_text().splitlines()
    assert surface.broken(released, todays_facts, Path("CHANGELOG.md").read_text()) == []


@pytest.mark.parametrize(
    ("fields", "changelog", "problems"),
    [
        (["a = 1", "b = 2", "c = 3"], "", []),
        (["a = 1"], "", ["b is gone"]),
        (["a = 1"], "- Delete `b` from each `t`.", []),
        (["a = 1"], "- Delete b from each t.", ["b is gone"]),
        (["a = 1"], "- Delete `b` from each `u`.\n- Lock each `t`.", ["b is gone"]),
        (["a = 2", "b = (required)"], "", ["a was 1, and is 2"]),
        (["a = 2", "b = (required)"], "- Write `t(a=1)`.", []),
        (["a = (required)", "b = (required)"], "", ["a was 1, and is (required)"]),
        (["a = 1", "b = 2", "c = (required)"], "", ["c is new, and required"]),
    ],
)
def test_what_counts_as_broken(fields, changelog, problems):
    released = ["target t", "target t: a = 1", "target t: b = (required)"]
    current = ["target t", *(f"target t: {field}" for field in fields)]
    assert surface.broken(released, current, changelog) == [f"target t: {p}" for p in problems]
    assert surface.broken(released, [], "") == ["target t is gone"]


@pytest.mark.parametrize(
    ("name", "showing", "not_showing"),
    [
        ("target t: a takes x", '`t(a="x")`', '`t(a="xy")`'),
        ("option [gusset].keep_pins", "`--gusset-keep-pins`", "`--gusset-keep-pins-too`"),
        ("option [gusset].registry", "```toml\n[gusset]\nregistry = 1\n```", "`registry`"),
        ("option [gusset-ci].shards", "`[gusset-ci].shards`", "`[gusset].shards`"),
        ("command gusset cache gc: --days X", "`./gusset cache gc` has `--days`", "`cache gc`"),
        ("images:jax", "`package images:jax`", "`images:jax-cuda`"),
        ("src/models:models", "`src/models`", "src/models"),
    ],
)
def test_what_counts_as_shown(name, showing, not_showing):
    assert manuals.shows(manuals.code_in(showing), name)
    assert not manuals.shows(manuals.code_in(not_showing), name)


@pytest.mark.usefixtures("with_pytest")
def test_the_store_has_the_same_names_and_seals(repo, release):
    released = (release / "store.txt").read_text().splitlines()
    if BYTECODE_VERSION > 1:  # What holds bytecode is then made again from the blobs.
        released = [line for line in released if not re.match("v1/(bytecode|pythons|wheels)", line)]
    assert set(released) - set(scenario.fill_store(repo)) == set()


@pytest.mark.usefixtures("with_pytest")
def test_the_locks_of_stacks_run_tests_and_a_workload_meets_its_baseline(repo):
    result = repo.pants("test", "toy/test_packages.py", "toy:train#tiny")
    tests = [f"toy/test_packages.py:packages@stack={stack}" for stack in ("parent", "child")]
    assert {result.outcome(each) for each in (*tests, "toy:train#tiny")} <= {"ran", "cached"}


@pytest.mark.usefixtures("with_pytest")
@pytest.mark.parametrize(
    ("image", "lock", "pin"),
    [
        ("on-debian", "debian/debian-linux-amd64.json", r"pool/\w+\.deb"),
        ("on-vendor", "vendor/image-linux-amd64.json", r"sha256:\w+"),
    ],
    ids=["debian", "registry"],
)
def test_packaging_asks_for_what_the_lock_of_a_base_pins(repo, mirror, image, lock, pin):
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


@new_in_3f654d6
@pytest.mark.usefixtures("with_pytest")
def test_the_locks_of_a_project_and_of_downloads_run_tests(repo):
    result = repo.pants("test", "toy/test_project.py", "toy/test_downloads.py")
    for name in ("project", "downloads"):
        assert result.outcome(f"toy/test_{name}.py:{name}@stack=plain") == "ran"


@new_in_3f654d6
@pytest.mark.usefixtures("with_pytest")
def test_a_sandbox_asks_for_what_its_lock_pins(repo, mirror):
    require_namespaces()
    output = repo.pants("--gusset-sandbox=strict", "test", "toy/test_fails.py", fails=True).output
    lock = repo.root / "3rdparty/locks/gusset-sandbox/debian-linux-amd64.json"
    pins = tuple(re.findall(r"pool/\w+\.deb", lock.read_text()))
    assert any(path.endswith(pins) for path, _ in mirror.requests), output


@new_in_3f654d6
def test_the_saved_trials_of_a_bump_open(release, monkeypatch):
    for name in [name for name in os.environ if name.startswith("PANTS_")]:
        monkeypatch.delenv(name)  # A journal is only for the settings that it was written with.
    journal = Journal(release / "trials.json", "toy")
    released = json.loads((release / "trials.json").read_text())["attempts"]
    current = json.loads(codec.dumps([[key, *journal.attempts(key)] for key, _ in released]))
    assert as_far_as(released, current) == released


@new_in_3f654d6
def test_the_record_of_an_images_layers_opens(release):
    text = (release / "layers.json").read_text()
    current = json.loads(codec.dumps(codec.loads(LayerRecord, text)))
    assert as_far_as(json.loads(text), current) == json.loads(text)
