import gzip
import hashlib
import tarfile

import pytest

from gusset.errors import GussetError
from gusset.files import walk
from gusset.model.locking import Policy
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.sources import PINS_FILE, Archive, GitPins, SourceTree
from gusset.model.stacks.stack import GitSource, Patch
from gusset.stacks.sources.pinning import pin_source
from gusset.stacks.sources.trees import check_out
from gusset.store.repairs import repairing
from tests.support.locking import lock, pins, stack
from tests.support.projects import MODULE, Upstream, project
from tests.support.stores import context_for
from tests.support.tools import require
from tests.support.wheels import wheel

FIRST = {"module.py": MODULE.replace("FIRST = 1", "FIRST = 2")}
SECOND = {"module.py": MODULE.replace("SECOND = 1", "SECOND = 2")}


@pytest.fixture
def upstream(tmp_path):
    return Upstream(tmp_path / "upstream", project("toy"))


@pytest.fixture
def context(store, tmp_path):
    return context_for(store, build_root=str(tmp_path))


def pin(context, upstream, *patches, ref="main", old=None, **fields):
    declared = tuple(Patch(each, each if each.endswith(".patch") else "") for each in patches)
    source = GitSource("toy", upstream.url, ref, patches=declared, **fields)
    return pin_source(
        context, source, old and old.pin, old.files if old else {}, Policy(keep_pins=True), ["toy"]
    )


def text(context, pinned, name="module.py"):
    with context.store.scratch() as scratch:
        return (check_out(context, pinned.tree, scratch / "tree").project / name).read_text()


def test_a_branch_a_tag_or_a_commit(context, upstream):
    first = upstream.commit({})
    upstream.git("tag", "-am", "A release", "v1")
    second = upstream.commit(FIRST)
    refs = {"main": second, "HEAD": second, "v1": first, first: first, first[:9]: first}
    assert {ref: pin(context, upstream, ref=ref).pin.commit for ref in refs} == refs


@pytest.mark.parametrize("kinds", [["checkouts"], ["git", "checkouts"]])
def test_damaged_copies_in_the_store_are_fetched_again(context, upstream, kinds):
    pinned = pin(context, upstream)
    assert text(context, pinned) == MODULE
    for kind in kinds:
        for path in walk(context.store.root / kind):
            if kind == "git" or ".git" not in path.parts:
                path.unlink()
                path.write_text("damaged")
    assert repairing(context, lambda: text(context, pinned)) == MODULE


def test_an_sdist_past_the_limit_is_not_unpacked(context, tmp_path):
    info = tarfile.TarInfo("toy/zeros")
    info.size = 10**11
    content = gzip.compress(info.tobuf() + bytes(10**6))
    (tmp_path / "sdist").write_bytes(content)
    context.store.adopt(tmp_path / "sdist", sha256 := hashlib.sha256(content).hexdigest())
    with pytest.raises(GussetError, match="over 32,000,000,000 bytes"):
        check_out(context, SourceTree("toy", Archive(sha256)), tmp_path / "tree")


def test_a_pull_request_stacked_on_another(context, upstream):
    upstream.git("checkout", "-q", "--detach")
    for number in (3, 4):
        upstream.git(
            "update-ref", f"refs/pull/{number}/head", upstream.commit({"new": f"{number}"})
        )
    assert text(context, pin(context, upstream, "pull/3/head", "pull/4/head"), "new") == "4"


def test_a_missing_ref_or_repository(context, upstream):
    with pytest.raises(GussetError, match=r"has no ref 'mian'.*Did you mean 'main'"):
        pin(context, upstream, ref="mian")
    upstream.url += "-gone"
    with pytest.raises(GussetError, match=r"(?s)could not fetch.*Check `url`"):
        pin(context, upstream)


def test_files_pull_requests_and_forks_apply_in_order_and_stay_frozen(context, upstream, tmp_path):
    upstream.propose("pull/7/head", FIRST)
    fork = Upstream(tmp_path / "fork", {})
    fork.git("fetch", "-q", upstream.url, "main")
    fork.git("reset", "-q", "--hard", "FETCH_HEAD")
    fork.propose("heads/fix", SECOND)
    (tmp_path / "last.patch").write_text(
        "--- a/module.py\n+++ b/module.py\n@@ -1,2 +1,2 @@\n-FIRST = 2\n+FIRST = 3\n #\n",
        newline="\r\n",
    )
    upstream.commit({"later": "Upstream has moved on since the pull request."})
    patches = ("pull/7/head", f"{fork.url}#fix", "last.patch")
    pinned = pin(context, upstream, *patches)
    assert text(context, pinned) == MODULE.replace("FIRST = 1", "FIRST = 3").replace(
        "D = 1", "D = 2"
    )
    assert list(pinned.files) == [
        f"patches/toy/{n}.patch" for n in ("01-pull-7-head", "02-fix", "03-last")
    ]
    assert str(tmp_path) not in str(pinned.pin) and not pinned.notes

    upstream.propose("pull/7/head", {"module.py": "rewritten"})
    upstream.commit({})
    assert pin(context, upstream, *patches, old=pinned) == pinned


def test_a_conflict_names_the_patch_and_the_file(context, upstream):
    upstream.propose("pull/7/head", FIRST)
    upstream.commit({"module.py": MODULE.replace("FIRST = 1", "FIRST = 9")})
    with pytest.raises(GussetError, match=r"the patch pull/7/head conflicts in module\.py"):
        pin(context, upstream, "pull/7/head")


@pytest.mark.parametrize("content", ["hello\n", "", "--- a/x\n+++ b/x\n@@ -1,5 +1,5 @@\n-a\n"])
def test_a_malformed_patch(context, upstream, tmp_path, content):
    (tmp_path / "bad.patch").write_text(content)
    with pytest.raises(GussetError, match=r"bad\.patch is malformed"):
        pin(context, upstream, "bad.patch")


@pytest.mark.parametrize("how", ["merged", "squashed"])
def test_a_patch_that_upstream_absorbed_is_reported(context, upstream, tmp_path, how):
    (tmp_path / "same.patch").write_text(upstream.propose("pull/7/head", FIRST))
    if how == "merged":
        upstream.git("merge", "-q", "refs/pull/7/head")
    else:
        upstream.commit({**FIRST, "other": ""})
    pinned = pin(context, upstream, "pull/7/head", "same.patch")
    assert len(pinned.notes) == 2 and "absorbed the patch pull/7/head" in pinned.notes[0]
    assert text(context, pinned) == FIRST["module.py"]


def test_subdirectories_submodules_and_large_files(context, upstream, tmp_path):
    require("git-lfs")
    vendored = Upstream(tmp_path / "vendored", {"header.h": "from the submodule"})
    upstream.git("submodule", "-q", "add", vendored.url, "python/vendored")
    upstream.git("lfs", "install", "--local")
    upstream.commit(
        {".gitattributes": "*.bin filter=lfs -text\n", "python/weights.bin": "from LFS"}
    )
    assert "oid sha256" in upstream.git("show", "HEAD:python/weights.bin")
    pinned = pin(context, upstream, subdirectory="python")
    upstream.directory.rename(tmp_path / "offline")
    assert text(context, pinned, "vendored/header.h") == "from the submodule"
    assert text(context, pinned, "weights.bin") == "from LFS"


def test_every_requirement_by_url_is_named_at_once(serve, store, tmp_path):
    by_url = [f"{name} @ git+https://host.test/{name}" for name in ("clu", "flax", "seqio")]
    by_url += ["logger @ git+https://host.test/logger ; extra == 'gpu'"]
    app = GitSource("app", Upstream(tmp_path / "app", project("app", requires=by_url)).url, "main")
    with pytest.raises(GussetError, match="in app: clu, seqio are required by URL"):
        lock(context_for(store, serve().url), stack(git_sources=(app,), overrides=("flax",)))


def test_a_source_that_only_another_requires_by_url(serve, store, tmp_path):
    by_url = ["lib @ git+https://host.test/lib"]
    app = GitSource("app", Upstream(tmp_path / "app", project("app", requires=by_url)).url, "main")
    upstream = Upstream(tmp_path / "lib", project("lib", "9.0", requires=["numpy"]))
    context = context_for(store, serve(wheel("lib"), wheel("numpy")).url)
    with pytest.raises(GussetError, match=r'lib is required by URL.*git_source\(name="lib"'):
        lock(context, stack("app", git_sources=(app,)))

    spec = stack("app", git_sources=(app, GitSource("lib", upstream.url, "main")))
    locked = lock(context, spec)
    assert {
        name: (pin.version, pin.source, pin.via) for name, pin in pins(spec, locked).items()
    } == {
        "app": ("1.0", "app", ("-r requirements",)),
        "lib": ("9.0", "lib", ("app",)),
        "numpy": ("1.0", "", ("lib",)),
    }
    assert not any(str(tmp_path).encode() in content for content in locked.files.values())

    moved = upstream.commit({})
    assert lock(context, spec, locked).files == locked.files
    upgraded = lock(context, spec, locked, upgrade=["lib"])
    assert Lock(spec, upgraded.files).json(PINS_FILE, GitPins).sources[1].commit == moved
    assert f"-> {moved[:12]}" in upgraded.report
