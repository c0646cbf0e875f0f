"""A test gets the packages that its image would have."""

import os
import uuid

import pytest

from tests.support.tools import require_namespaces
from tests.support.wheels import wheel

A, B = "toy/test_a.py@stack=cpu", "toy/test_b.py@stack=cpu"
SLICED = "accelerator_tests(stacks=[':cpu'], slice_stack=True)"
PLUGIN = "import pytest\n@pytest.fixture\ndef snapshot(): return 7"


def unique(name, files, **options):
    return wheel(name, files={**files, f"{name}-{uuid.uuid4()}.txt": ""}, **options)


def test_a_test_gets_the_whole_stack_with_no_list_of_names(repo, index):
    index.add(
        wheel("toyopt"),
        wheel("odd-name", files={"hydra/__init__.py": ""}),
        wheel("snap", files={"snap.py": PLUGIN}, entry_points="[pytest11]\nsnap = snap\n"),
    )
    optional = """
        import importlib.util, pytest
        @pytest.mark.skipif(importlib.util.find_spec("toy" + "opt") is None, reason="absent")
        def test_a(): assert False
    """
    installed = """
        import hydra, importlib.metadata
        def test_b(snapshot):
            names = {each.name for each in importlib.metadata.distributions()}
            assert names >= {"toyopt", "odd-name"} and not any("gusset" in each for each in names)
    """
    repo.declare({"test_a.py": optional, "test_b.py": installed}, ["toyopt", "odd-name", "snap"])
    before = set(repo.store.root.glob("envs/*"))
    result = repo.pants("test", "toy:", fails=True)
    assert (result.outcome(A), result.outcome(B)) == ("failed", "ran")
    assert "infer owners" not in result.output
    assert len(set(repo.store.root.glob("envs/*")) - before) == 1


LOOKUPS = {
    "find_spec": "assert importlib.util.find_spec('exo' + 'tic')",
    "path_finder": "assert importlib.machinery.PathFinder.find_spec('exo' + 'tic')",
    "a_skip": "pytest.importorskip('exo' + 'tic')",
    "namespace": "importlib.import_module('space.' + 'far')",
    "listing": "import space; assert len(list(pkgutil.iter_modules(space.__path__))) == 2",
    "version": "assert importlib.metadata.version('Far_Away') == '1.0'",
    "group": "assert importlib.metadata.entry_points(group='toy.backends')",
    "everything": "assert 'far-away' in [each.name for each in importlib.metadata.distributions()]",
    "child": "subprocess.run([sys.executable, '-Ic', 'import exo' + 'tic'], env={}, check=True)",
    "script": "assert subprocess.check_output('far-tool', shell=True) == b'ran\\n'",
}


def test_a_slice_gives_way_when_the_test_looks_beyond_it(repo, index):
    files = {"exotic.py": "def main(): print('ran')", "space/far.py": ""}
    far = {"scripts": {"far-tool": "exotic:main"}, "entry_points": "[toy.backends]\na = exotic\n"}
    index.add(
        wheel("near", files={"space/near.py": ""}),
        wheel("far-away", files=files, **far),
        wheel("snap", files={"snap.py": PLUGIN}, entry_points="[pytest11]\nsnap = snap\n"),
    )
    header = "import importlib.metadata, importlib.util, pkgutil, subprocess, sys, pytest\n"
    tests = {
        f"test_{name}.py": f"{header}import space.near\ndef test_it(): {code}"
        for name, code in LOOKUPS.items()
    }
    tests["test_listing.py"] = tests["test_listing.py"].replace("import space;", "")
    within = "assert not importlib.metadata.entry_points(group='other') and snapshot == 7"
    tests["test_a.py"] = f"{header}import space.near\ndef test_it(snapshot): {within}"
    repo.declare(tests, ["near", "far-away", "snap"], SLICED)

    def outcomes():
        result = repo.pants("test", "toy:")
        widened = {name for name in LOOKUPS if f"test_{name}.py@stack=cpu looked" in result.output}
        assert widened == set(LOOKUPS) and f"{A} looked" not in result.output
        return result.outcome(A), {result.outcome(f"toy/test_{n}.py@stack=cpu") for n in LOOKUPS}

    assert outcomes() == ("ran", {"ran"})
    index.requests.clear()
    assert outcomes() == ("cached", {"cached"}) and not index.requests
    repo.commit()
    index.add(wheel("far-away", "1.0.0.post1", files=files, **far))
    repo.write({"toy/test_version.py": tests["test_version.py"].replace("== '1.0'", "")})
    repo.pants("generate-lockfiles", "--resolve=cpu", "--gusset-upgrade=far-away")
    assert repo.pants("--changed-since=HEAD", "list").stdout.count("@stack=cpu") == len(tests)
    assert outcomes() == ("cached", {"ran"})


def test_a_failure_on_a_slice_is_tried_again_in_the_next_run(repo, index, tmp_path):
    index.add(wheel("other"))
    test = f"import os\ndef test_a(): assert os.path.exists({str(tmp_path / 'flag')!r})"
    repo.declare({"test_a.py": test}, ["other"], SLICED)
    for _ in range(2):
        assert repo.pants("test", A, fails=True).outcome(A) == "failed"
    (tmp_path / "flag").touch()
    assert [repo.pants("test", A).outcome(A) for _ in range(2)] == ["ran", "cached"]


@pytest.mark.parametrize("ranges", [True, False])
def test_modules_are_read_from_wheels_and_the_lock_is_left_alone(repo, index, ranges):
    big = wheel("big", files={"heavy/__init__.py": "", "heavy/pad": os.urandom(3_000_000)})
    index.add(big, unique("odd", {"light.py": ""}))
    index.ranges = ranges
    repo.declare({"test_a.py": "import light\ndef test_a(): pass"}, ["big", "odd"], SLICED)
    lock = (repo.root / "toy/locks/cpu/linux-amd64.txt").read_bytes()
    assert "looked" not in repo.pants("test", A).output
    assert (repo.store.root / "blobs" / big.pin().sha256).exists() != ranges
    assert (repo.root / "toy/locks/cpu/linux-amd64.txt").read_bytes() == lock


def test_a_clash_that_locking_could_not_see_fails_every_test(repo, index):
    index.ranges = False  # So locking cannot list the larger wheel.
    index.add(
        wheel("cv", files={"cv2.py": "KIND = 'full'", "cv/pad": os.urandom(2_000_000)}),
        wheel("cv-headless", files={"cv2.py": "KIND = 'headless'"}),
    )
    repo.declare({"test_a.py": "def test_a(): pass"}, ["cv", "cv-headless"])
    result = repo.pants("test", A, fails=True)
    assert result.outcome(A) == "failed" and "different files at the same path" in result.output


def test_no_test_runs_on_part_of_a_stack(repo, index):
    index.add(wheel("new", tag="py3-none-manylinux_2_40_x86_64"))
    declared = (
        "accelerator_stack(name='new', accelerator='cpu', requirements=['new'], glibc='2.40')"
    )
    repo.write({"toy/BUILD": f"{declared}\naccelerator_tests(stacks=[':new'])"})
    repo.write({"toy/test_a.py": "def test_a(): pass"})
    repo.lock("new")
    require_namespaces()  # The sandbox has an older glibc, whatever this machine has.
    result = repo.pants("--gusset-sandbox=strict", "test", "toy:", fails=True)
    assert result.outcome("toy/test_a.py@stack=new") == "failed" and "glibc" in result.output


@pytest.mark.parametrize(
    "change",
    [
        "(package / 'new.py').touch()",
        "(package / 'new.py').touch(); (package / 'new.py').unlink()",
        "(package / '__init__.py').chmod(0o644); (package / '__init__.py').write_text('VERSION = 0')",
    ],
)
def test_a_change_to_the_environment_is_mended_and_spoils_the_cache(repo, index, change):
    index.add(unique("app", {"app/__init__.py": "VERSION = '1.0'"}))
    start = "import app, pathlib\npackage = pathlib.Path(app.__file__).parent\n"
    clean = "assert app.VERSION == '1.0' and not (package / 'new.py').exists()"
    files = {
        "test_a.py": f"{start}def test_a(): {change}",
        "test_b.py": f"{start}def test_b(): {clean}",
    }
    repo.declare(files, ["app"])
    for _ in range(2):
        result = repo.pants("test", A)
        assert result.outcome(A) == "ran" and "site-packages/app" in result.output
    assert [repo.pants("test", B).outcome(B) for _ in range(2)] == ["ran", "cached"]


@pytest.mark.parametrize(("wanted", "outcome"), [("1.0", "ran"), ("0", "failed")])
def test_a_run_in_a_damaged_environment_leaves_nothing_behind(repo, index, wanted, outcome):
    name = f"app_{uuid.uuid4().hex}"
    index.add(unique("app", {f"{name}.py": "VERSION = '1.0'"}))
    remembers = f"""
        import pathlib, {name}
        def test_a():
            if not (kept := pathlib.Path("kept")).exists():
                kept.write_text({name}.VERSION)
            assert kept.read_text() == "{wanted}"
    """
    repo.declare({"test_a.py": remembers, "test_b.py": "def test_b(): pass"}, ["app"])
    repo.pants("test", B)
    (module,) = repo.store.root.glob(f"envs/*/lib/*/site-packages/{name}.py")
    module.unlink()
    module.write_text("VERSION = '0'")
    assert repo.pants("test", A, fails=outcome == "failed").outcome(A) == outcome


def test_a_pass_beside_a_test_that_changes_the_environment_is_not_cached(repo, index, tmp_path):
    index.add(unique("app", {"app/__init__.py": ""}))
    start = f"""
import app, pathlib, time
new, seen = pathlib.Path(app.__file__).with_name("new.py"), pathlib.Path({str(tmp_path / "seen")!r})
def wait(path, seconds):
    end = time.time() + seconds
    while not path.exists() and time.time() < end: time.sleep(0.05)
    return path.exists()
"""
    files = {
        "test_a.py": f"{start}def test_a(): time.sleep(1); new.touch(); wait(seen, 60); new.unlink()",
        "test_b.py": f"{start}def test_b(): assert wait(new, 0 if seen.exists() else 60); seen.touch()",
    }
    repo.declare(files, ["app"])
    assert repo.pants("test", "toy:").outcome(B) == "ran"
    assert repo.pants("test", B, fails=True).outcome(B) == "failed"


def test_variables_as_a_dictionary_and_no_number_of_devices_unasked(repo):
    test = """
        import os
        def test_a():
            assert os.environ["RUN_SLOW"] == "a=1"
            assert not {"JAX_NUM_CPU_DEVICES", "CPU_NUM_DEVICES"} & os.environ.keys()
    """
    declared = "accelerator_tests(stacks=[':cpu'], extra_env_vars={'RUN_SLOW': 'a=1'})"
    repo.declare({"test_a.py": test}, [], declared)
    assert repo.pants("test", A).outcome(A) == "ran"
    repo.write({"toy/BUILD": "accelerator_stack(accelerator='cpu', requirements={'jax': '1'})"})
    assert "`requirements` is a dictionary" in repo.pants("list", "toy:", fails=True).output
