import itertools
import re

from gusset.model.platforms import ARM64
from gusset.model.stacks.inheritance import check_pins, inherit
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.stack import GitSource, Patch, Stack
from gusset.model.tests.results import Outcome
from gusset.upgrades import description
from gusset.upgrades.trials import Result
from tests.support.locking import stack
from tests.support.projects import MODULE, Upstream, project
from tests.support.wheels import wheel


def two_releases(lab, *names):
    lab.index.add(*map(wheel, names))
    old = lab.lock(stack(*names))
    lab.index.add(*(wheel(name, "2.0") for name in names))
    return old


def upgraded(lab, done, name="toy"):
    old, new = lab.versions(done.old, name), lab.versions(done.new, name)
    return {key for key in new if new[key] != old.get(key)}


def test_it_keeps_what_passes_and_names_the_test_that_holds_the_rest(lab):
    lab.index.add(*map(wheel, ["a", "b", "c", "d", "idle"]))
    old = lab.lock(stack("a", "b", "c", "d", "idle"))
    lab.index.add(wheel("a", "2.0", {"a.py": "#" * 50_000}, compression=0, requires=["extra"]))
    lab.index.add(wheel("extra"), wheel("b", "2.0"), wheel("d", "2.0"))
    lab.index.add(wheel("c", "1.5"), wheel("c", "2.0", requires=["b>=2", "dragged"]))
    lab.index.add(wheel("dragged"))
    lab.test("test_a", lambda v: True, "a")
    lab.test("test_b", lambda v: v["b"] == "1.0", "b", "c")
    lab.test("test_idle", lambda v: True, "idle")
    done = lab.bump(old)

    assert upgraded(lab, done) == {"a", "extra", "d"}
    assert "test_idle" not in [batch.name for batch in done.results]
    assert lab.ran.count("test_idle") == 1
    assert lab.ran.count("test_a") == 1
    assert done.unverified == {"d": "no test uses it"}
    text = description.describe(lab.context, [done])
    assert text.startswith("Upgrades: 2 verified, 1 unverified, 2 held back.")
    assert "`b 1.0 -> 2.0` breaks:\n- `test_b`: `test_it`" in text
    assert "`c 1.0 -> 2.0`, which needs `b`, breaks:" in text
    assert "| `a` | `1.0` | `2.0` |" in text
    assert re.search(r"\| `toy` \| linux/amd64 \| \+50\.\d kB \|", text)


def test_a_package_that_must_move_back_is_called_that(lab):
    lab.index.add(wheel("a"), wheel("b", "1.0"), wheel("b", "2.0"))
    old = lab.lock(stack("a", "b"))
    lab.index.add(wheel("a", "2.0", requires=["b<2"]))
    lab.test("test_a", lambda v: True)
    assert "or another package: `b`." in description.describe(lab.context, [lab.bump(old)])


def test_nothing_new_means_no_test_and_the_same_locks(lab):
    lab.index.add(wheel("a"))
    old = lab.lock(stack("a"))
    lab.test("test_a", lambda v: True)
    done = lab.bump(old)
    assert (done.new, lab.ran) == (old, [])
    assert description.describe(lab.context, [done]).startswith("Nothing moved")


def test_jax_and_its_plugins_move_together_though_their_metadata_does_not_ask(lab):
    old = two_releases(lab, "jax", "jaxlib", "jax-cuda12-plugin", "other")
    lab.test("test_it", lambda v: v["jaxlib"] == "1.0")
    done = lab.bump(old)
    assert upgraded(lab, done) == {"other"}
    assert [held.names for held in done.held] == [("jax", "jax-cuda12-plugin", "jaxlib")]


def test_of_two_pairs_that_fail_together_the_shared_package_is_held(lab):
    old = two_releases(lab, "a", "b", "c")
    lab.test("test_it", lambda v: v["a"] == "1.0" or v["b"] == v["c"] == "1.0")
    done = lab.bump(old)
    assert upgraded(lab, done) == {"b", "c"}
    assert "`a 1.0 -> 2.0`, together with the new `b`" in description.describe(lab.context, [done])


def test_an_old_failure_blames_nothing_and_hides_no_new_one(lab):
    old = two_releases(lab, "a", "b", "c")
    lab.test("test_a", lambda v: False, "a")
    cases = {"1.0": ("test_old",), "2.0": ("test_new", "test_old")}
    lab.test("test_b", lambda v: Result(Outcome.FAILED, "", cases[v["b"]], passed=1), "b")
    lab.test("test_c", lambda v: True, "c")
    done = lab.bump(old)
    assert upgraded(lab, done) == {"a", "c"}
    assert done.unverified == {"a": "none of its tests passes, before or after"}
    assert "no upgrade is blamed:\n- `test_a`" in description.describe(lab.context, [done])


def test_a_pass_on_the_cpu_does_not_verify_what_a_gpu_test_uses(lab):
    old = two_releases(lab, "a", "b")
    lab.test("test_cpu", lambda v: True)
    lab.test("test_gpu", lambda v: Result(Outcome.NOT_RUN, "Not run: it needs 1 GPU."), "a")
    text = description.describe(lab.context, [lab.bump(old)])
    verified, unverified = text.split("### Unverified")
    assert "`a`" not in verified and "`b`" in verified
    assert "| `a` | `1.0` | `2.0` | 1 of its 2 tests could not run |" in unverified
    assert "- `test_gpu`: `Not run: it needs 1 GPU.`" in unverified


def test_a_flaky_test_holds_nothing_back(lab):
    old = two_releases(lab, "a", "b")
    verdicts = itertools.cycle([False, False, True])
    lab.test("test_it", lambda v: v["a"] == v["b"] == "1.0" or next(verdicts))
    done = lab.bump(old)
    assert upgraded(lab, done) == {"a", "b"}
    assert [batch.name for batch in done.flaky] == ["test_it"]


def test_what_cannot_be_built_is_held(lab):
    old = two_releases(lab, "a", "b")
    lab.test("test_it", lambda v: v["b"] == "1.0" or Result(Outcome.NO_RESULT, "gcc: error"))
    done = lab.bump(old)
    assert upgraded(lab, done) == {"a"}
    assert "its environment could not be built" in description.describe(lab.context, [done])


def test_upgrade_and_hold_choose_what_moves(lab):
    old = two_releases(lab, "a", "b", "jax", "jaxlib")
    assert upgraded(lab, lab.bump(old, only=["jax"])) == {"jax", "jaxlib"}
    assert upgraded(lab, lab.bump(old, hold=["jax", "b"])) == {"a"}


def test_what_breaks_a_child_is_held_in_its_parent_on_every_platform(lab):
    lab.index.add(*map(wheel, ["a", "b", "own"]))
    parent = stack("a", "b", platforms=("linux/amd64", "linux/arm64"))
    child = inherit(parent, Stack("3rdparty", "child", "", "", ("own",), (), test_runner=()))
    old = lab.lock(parent, child)
    lab.index.add(wheel("a", "2.0"), wheel("b", "2.0"), wheel("own", "2.0", requires=["a>=2"]))
    lab.test("test_child", lambda v: v["b"] == "1.0", stack="child")
    done = lab.bump(old)
    assert (upgraded(lab, done), upgraded(lab, done, "child")) == ({"a"}, {"a", "own"})
    assert lab.versions(done.new, "child", ARM64) == lab.versions(done.new, "child")
    check_pins(
        child, *(Lock(each, done.new[each.name]).packages(ARM64) for each in (child, parent))
    )


def test_git_sources_move_or_stay_one_by_one(lab, tmp_path):
    lab.index.add(wheel("dep"))
    fine, broken = (
        Upstream(tmp_path / n, project(n, requires=["dep"])) for n in ("fine", "broken")
    )
    old = lab.lock(stack(git_sources=tuple(GitSource(n, n, "main") for n in ("broken", "fine"))))
    before = lab.versions(old)
    lab.index.add(wheel("dep", "2.0"))
    broken.commit({"module.py": ""})
    fine.commit(project("fine", requires=["dep>=2"]))
    fine.git("commit", "--allow-empty", "-qm", "Thank @someone for <b>#1</b> `x`")
    lab.test("test_it", lambda v: v["broken"] == before["broken"])
    done = lab.bump(old)
    assert upgraded(lab, done) == {"fine", "dep"}
    text = description.describe(lab.context, [done])
    tip = lab.versions(done.new)["fine"][:12]
    assert f"`fine` `{before['fine'][:12]}..{tip}`: 2 commits." in text
    assert f"- `` {tip} Thank @someone for <b>#1</b> `x` ``" in text


def test_a_patch_that_no_longer_applies_holds_only_its_source(lab, tmp_path):
    lab.index.add(wheel("a"))
    upstream = Upstream(tmp_path / "lib", project("lib"))
    change = {"module.py": MODULE.replace("FIRST = 1", "FIRST = 2")}
    (tmp_path / "fix.patch").write_text(upstream.propose("pull/1/head", change))
    source = GitSource("lib", "lib", "main", patches=(Patch("fix.patch", "fix.patch"),))
    old = lab.lock(stack("a", git_sources=(source,)))
    upstream.commit({"module.py": MODULE.replace("FIRST = 1", "FIRST = 3")})
    lab.index.add(wheel("a", "2.0"))
    done = lab.bump(old)
    assert upgraded(lab, done) == {"a"}
    assert done.held[0].names == ("lib",) and "fix.patch" in done.held[0].lock_error


def test_a_test_that_could_not_be_built_before_was_not_already_failing(lab):
    old = two_releases(lab, "a")
    lab.test("test_a", lambda v: Result(Outcome.NO_RESULT) if v["a"] == "1.0" else False)
    text = description.describe(lab.context, [lab.bump(old)])
    assert "not be built with the old locks, so nothing is blamed:\n- `test_a`" in text
    assert "already failing" not in text.lower()
