import itertools

import pytest

from gusset.model.stacks.stack import GitSource
from gusset.model.tests.results import Outcome
from gusset.upgrades.bisecting import EndpointError, FlakyError
from gusset.upgrades.culprits import Culprit
from gusset.upgrades.trials import Result
from tests.support.locking import stack
from tests.support.projects import Upstream, project
from tests.support.wheels import wheel


def endpoints(lab, names, versions=("2.0",)):
    lab.index.add(*map(wheel, names))
    good = lab.lock(stack(*names))
    lab.index.add(*(wheel(name, version) for name in names for version in versions))
    return good, lab.lock(stack(*names))


def major(version):
    return int(version.split(".")[0])


def test_one_culprit_among_64_takes_at_most_ten_runs(lab):
    good, bad = endpoints(lab, [f"p{number:02}" for number in range(64)])
    lab.test("test_it", lambda v: v["p37"] == "1.0")
    assert lab.bisect(good, bad).culprits == (Culprit("p37", "package", "1.0", "2.0"),)
    assert len(lab.ran) <= 10


def test_the_first_bad_release_past_those_that_cannot_be_locked_or_built(lab):
    good, bad = endpoints(
        lab, ["a", "b"], ["2.0", "3.0", "4.0rc1", "4.0", "6.0", "7.0", "8.0", "9.0"]
    )
    lab.index.add(wheel("b", "5.0", requires=["nowhere"]))
    lab.index.add(wheel("b", "3.5", tag="cp27-cp27m-win32"))
    lab.test(
        "test_it", lambda v: Result(Outcome.NO_RESULT) if v["b"] == "7.0" else major(v["b"]) < 4
    )
    assert lab.bisect(good, bad).culprits == (Culprit("b", "package", "3.0", "4.0"),)


def test_an_untestable_release_beside_the_first_bad_one_is_admitted(lab):
    good, bad = endpoints(lab, ["a"], ["2.0", "4.0", "5.0"])
    lab.index.add(wheel("a", "3.0", requires=["nowhere"]))
    lab.test("test_it", lambda v: major(v["a"]) < 4)
    assert lab.bisect(good, bad).culprits == (Culprit("a", "package", "2.0", "4.0", "", ("3.0",)),)


def test_a_pair_that_fails_only_together(lab):
    good, bad = endpoints(lab, ["a", "b", "c", "d"], ["2.0", "3.0", "4.0"])
    lab.test("test_it", lambda v: major(v["a"]) < 2 or major(v["d"]) < 3)
    found = {each.name: each.first_bad for each in lab.bisect(good, bad).culprits}
    assert found == {"a": "2.0", "d": "3.0"}


def test_a_dependency_is_blamed_and_not_what_forced_its_upgrade(lab):
    lab.index.add(wheel("app", requires=["zlib"]), wheel("zlib"))
    good = lab.lock(stack("app"))
    lab.index.add(
        wheel("app", "2.0", requires=["zlib>=3"]), wheel("zlib", "2.0"), wheel("zlib", "3.0")
    )
    lab.test("test_it", lambda v: v["zlib"] == "1.0", "app")
    assert lab.bisect(good, lab.lock(stack("app"))).culprits == (
        Culprit("zlib", "package", "1.0", "2.0"),
    )


def test_jax_takes_jaxlib_along_even_where_build_files_pinned_them(lab):
    lab.index.add(*(wheel(name, f"0.{n}.0") for name in ("jax", "jaxlib") for n in range(4, 9)))
    good = lab.lock(stack("jax==0.4.0", "jaxlib<0.5"))
    bad = lab.lock(stack("jax==0.8.0", "jaxlib>=0.8"))
    lab.test("test_it", lambda v: v["jax"] < "0.6")
    assert lab.bisect(good, bad).culprits == (
        Culprit("jax", "package", "0.5.0", "0.6.0", inseparable=("jaxlib",)),
    )


def test_a_requirement_that_was_added_can_be_the_culprit(lab):
    good, _ = endpoints(lab, ["a"])
    lab.index.add(wheel("plugin"))
    bad = lab.lock(stack("a", "plugin"))
    lab.test("test_it", lambda v: "plugin" not in v)
    assert lab.bisect(good, bad).culprits == (Culprit("plugin", "package", "", "1.0"),)


@pytest.fixture
def sources(lab, tmp_path, monkeypatch):
    """Two upstreams that take turns to commit. Gives the ends, and each one's commits."""
    upstreams = {name: Upstream(tmp_path / name, project(name)) for name in ("one", "two")}
    declared = stack(git_sources=tuple(GitSource(name, name, "main") for name in upstreams))
    good = lab.lock(declared)
    commits = {name: [lab.versions(good)[name]] for name in upstreams}
    for day, name in enumerate([*upstreams] * 5, start=1):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"2030-01-{day:02}T00:00:00Z")
        commits[name].append(upstreams[name].commit({"day": str(day)}))
    return good, lambda: lab.lock(declared), commits, upstreams


def test_the_first_bad_commit_while_two_sources_must_move_in_step(lab, sources):
    good, bad, commits, _ = sources

    def verdict(versions):
        one, two = (commits[name].index(versions[name]) for name in commits)
        return Result(Outcome.NO_RESULT) if abs(one - two) > 1 else two < 4

    lab.test("test_it", verdict)
    assert lab.bisect(good, bad()).culprits == (
        Culprit("two", "git", *commits["two"][3:5], "A change"),
    )


def test_commits_of_two_sources_that_fail_only_together(lab, sources):
    good, bad, commits, _ = sources
    lab.test("test_it", lambda v: v["one"] in commits["one"][:4] or v["two"] in commits["two"][:2])
    found = {each.name: each.first_bad for each in lab.bisect(good, bad()).culprits}
    assert found == {"one": commits["one"][4], "two": commits["two"][2]}


def test_a_merge_is_searched_along_its_branch(lab, sources):
    good, bad, _, upstreams = sources
    one = upstreams["one"]
    one.git("checkout", "-qb", "topic", "HEAD~1")
    branch = [one.commit({"topic": str(number)}) for number in range(3)]
    one.git("checkout", "-q", "main")
    one.git("merge", "-qm", "Merge", "topic")
    lab.test("test_it", lambda v: branch[1] not in one.git("rev-list", v["one"]))
    assert [each.first_bad for each in lab.bisect(good, bad()).culprits] == [branch[1]]


def test_an_interrupted_search_repeats_no_run(lab):
    good, bad = endpoints(lab, list("abcdefgh"))
    interrupts = [KeyboardInterrupt]

    def verdict(versions):
        if len(lab.ran) == 5 and interrupts:
            raise interrupts.pop()
        return versions["f"] == "1.0"

    lab.test("test_it", verdict)
    with pytest.raises(KeyboardInterrupt):
        lab.bisect(good, bad)
    assert lab.bisect(good, bad).culprits[0].name == "f"
    in_two_parts, lab.ran = len(lab.ran), []
    (lab.directory / "journal.json").write_text('{"format": 1, "subj')
    assert lab.bisect(good, bad).culprits[0].name == "f"
    assert len(lab.ran) == in_two_parts


@pytest.mark.parametrize(
    ("verdicts", "error", "message"),
    [
        ([False], EndpointError, "The good end is not good: .* test_it fails.\nboom"),
        ([True], EndpointError, "The bad end is not bad"),
        (
            [Result(Outcome.NOT_RUN, "it needs 1 GPU")],
            EndpointError,
            "was not run.\nit needs 1 GPU",
        ),
        ([True, Result(Outcome.NO_RESULT)], EndpointError, "--bad, test_it could not be built"),
        ([False, True], FlakyError, "flaky"),
        ([True, False], FlakyError, "flaky: with the locks of --bad"),
        ([True, True, False], FlakyError, "flaky: with the locks of --bad"),
        ([True, False, False, False, True], FlakyError, "flaky: with the new a"),
    ],
)
def test_nothing_is_blamed_without_sound_ends_and_a_steady_test(lab, verdicts, error, message):
    good, bad = endpoints(lab, ["a", "b"])
    remaining = itertools.cycle(verdicts)
    lab.test("test_it", lambda v: next(remaining))
    with pytest.raises(error, match=message):
        lab.bisect(good, bad)


def test_retries_see_through_a_flaky_test(lab):
    good, bad = endpoints(lab, list("abcd"))
    luck = itertools.cycle([False, False, True])
    lab.test("test_it", lambda v: next(luck) and v["c"] == "1.0")
    assert lab.bisect(good, bad, retries=2).culprits[0].name == "c"


def test_the_culprit_may_lie_beyond_what_a_sliced_test_imports(lab):
    good, bad = endpoints(lab, ["a", "b"])
    lab.test("test_it", lambda v: v["b"] == "1.0", "a")
    assert lab.bisect(good, bad).culprits[0].name == "b"


def test_equal_locks_are_not_tried(lab):
    good, _ = endpoints(lab, ["a"])
    lab.test("test_it", lambda v: False)
    with pytest.raises(EndpointError, match="Nothing that test_it uses differs"):
        lab.bisect(good, good)
    assert not lab.ran
