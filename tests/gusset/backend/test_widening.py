"""A test starts narrow and widens on a miss, and `tailor` writes down what it needed."""

import json
import time
import uuid

import pytest

from gusset.model import limits
from tests.support.wheels import wheel

A = "toy/tests/test_a.py@stack=cpu"
# No guess can follow a reversed name.
START = "import importlib, os, pathlib, time, pytest\nROOT = pathlib.Path(__file__).parents[1]\n"


@pytest.fixture
def attempts(tmp_path):
    """A line with which a test counts its attempts, and a function that reads the count."""
    (log := tmp_path / "attempts").touch()
    return f"{START}open({str(log)!r}, 'a').write('.')\n", lambda: len(log.read_text())


def selected(repo):
    return A in repo.pants("--changed-since=HEAD", "list").stdout


def test_a_miss_stops_the_attempt_and_the_next_run_goes_to_the_result(repo, attempts):
    start, count = attempts
    test = f"""{start}
def test_a():
    found = [path.read_text() for path in (ROOT / "sgifnoc"[::-1]).glob("*.json")]
    time.sleep(0 if found else 600)
    assert set(found) == {{"sound"}}
"""
    files = {"tests/test_a.py": test, "configs/a.json": "sound", "other/b.json": ""}
    repo.declare(files, targets="")
    repo.commit()
    began, result = time.monotonic(), repo.pants("test", A)
    assert (result.outcome(A), count()) == ("ran", 2) and time.monotonic() - began < 500
    assert f"- {A} needs toy/configs/*.json" in result.output and "tailor ::" in result.output
    repo.write({"toy/other/b.json": "edited"})
    assert (repo.pants("--no-pantsd", "test", A).outcome(A), count()) == ("cached", 2)

    for strict in ("--gusset-ci-lane=cpu", "--changed-since=HEAD"):
        repo.write({"toy/tests/new.txt": ""} if "changed" in strict else {})
        result = repo.pants(strict, "test", *([] if "changed" in strict else [A]), fails=True)
        assert result.outcome(A) == "failed" and "run ./pants tailor ::" in result.output
    repo.pants("tailor", "--check", "toy::", fails=True)
    assert "test_needs" in repo.pants("tailor", "toy::").output
    repo.pants("tailor", "--check", "toy::")
    repo.commit()
    before, result = count(), repo.pants("--gusset-ci-lane=cpu", "test", A)
    assert (result.outcome(A), count()) == ("cached", before) and "needs" not in result.output

    repo.write({"toy/other/b.json": "again"})
    assert not selected(repo)
    repo.write({"toy/configs/b.json": "corrupt"})
    assert repo.pants("--changed-since=HEAD", "test", fails=True).outcome(A) == "failed"


def test_a_chain_takes_three_attempts_and_only_its_links_are_written_down(repo, attempts):
    start, count = attempts
    test = f"""{start}
def test_a():
    name = "trats/a"[::-1]
    while (ROOT / name).exists():
        name = (ROOT / name).read_text()
    assert importlib.import_module(name).VALUE == 1
"""
    files = {"a/start": "b/next", "b/next": "c/last", "c/last": "app.hidden", "d/unread": ""}
    files |= {"src/app/hidden.py": "from app.deep import VALUE", "src/app/deep.py": "VALUE = 1"}
    files |= {"src/app/__init__.py": "pass", "src/app/unused.py": ""}
    repo.declare({"tests/test_a.py": f"import app\n{test}", **files}, targets="")
    for outcome in ("ran", "cached"):
        assert (repo.pants("test", A).outcome(A), count()) == (outcome, 3)
    repo.pants("tailor", "toy::")
    written = (repo.root / "toy/tests/BUILD").read_text()
    assert "toy/c/last" in written and "hidden.py" in written
    assert not any(name in written for name in ("toy/d", "deep", "unused"))
    assert (repo.pants("test", A).outcome(A), count()) == ("ran", 4)
    repo.commit()
    repo.write({"toy/src/app/unused.py": "pass", "toy/d/unread": "edited"})
    assert not selected(repo)
    repo.write({"toy/src/app/deep.py": "VALUE = 2"})
    assert selected(repo)


def test_a_file_that_has_gone_and_one_that_has_come(repo):
    test = f"{START}def test_a(): assert not (ROOT / 'kram.'[::-1]).exists()"
    failing = f"{START}def test_b(): (ROOT / 'kram.'[::-1]).exists(); time.sleep(3)"
    repo.declare({"tests/test_a.py": test, "tests/test_b.py": failing, ".mark": ""}, targets="")
    assert repo.pants("test", "toy::", fails=True).outcome(A) == "failed"
    (repo.root / "toy/.mark").unlink()
    assert "needs" not in repo.pants("test", "toy::").output
    repo.write({"toy/.mark": "", "toy/.gitignore": ".mark"})
    assert repo.pants("test", A).outcome(A) == "cached"
    repo.write({"toy/.gitignore": ""})
    assert repo.pants("test", A, fails=True).outcome(A) == "failed"


def test_the_last_attempt_has_large_files_and_a_glob_without_matches_is_written_down(repo):
    deep = f"""{START}
def sizes(path):
    return sum(map(sizes, getattr(path, "iter" + "dir")())) if path.is_dir() else path.stat().st_size
def test_a(): assert sizes(ROOT / "gib"[::-1]) < 1000
"""
    far = f"{START}def test_b(): assert not list(ROOT.glob('dab.*/*'[::-1]))"
    repo.declare({"tests/test_a.py": deep, "tests/test_b.py": far, "big/a/b/c/w": ""}, targets="")
    with (repo.root / "toy/big/a/b/c/w").open("wb") as large:
        large.truncate(limits.DATA_FILE.value + 1)
    result = repo.pants("test", "toy::", fails=True)
    assert result.outcome(A) == "failed" and "assert 10000001 < 1000" in result.output
    assert "test_b.py@stack=cpu needs toy/*/*.bad" in result.output


def test_the_files_of_a_batch_share_a_process_whatever_their_names(repo):
    files = {"test_a.py": "import os\nos.seen = 1\ndef test_a(): pass"}
    files["test_b.py"] = "import os\ndef test_b(): assert os.seen"
    files["template/{{name}}/a.py"] = ""
    repo.declare(files, targets="accelerator_tests(stacks=[':cpu'], batch_compatibility_tag='x')")
    assert "and 1 other files succeeded" in repo.pants("test", "--batch-size=1", "toy:").output


def test_what_a_test_does_without(repo):
    test = f"{START}def test_a(): assert os.listdir(ROOT / 'tsal'[::-1]) == ['kept']"
    files = {"tests/test_a.py": test, "last/kept": "", "last/.env": "", "last/weights.ckpt": ""}
    files["tests/BUILD"] = "accelerator_tests(stacks=['toy:cpu'], exclude_data=['*.ckpt'])"
    repo.declare(files, targets="")
    assert repo.pants("test", A).outcome(A) == "ran"


def test_a_workload_widens_too(repo):
    main = f"import glob  # {uuid.uuid4()}\nexit(len(glob.glob('dab.*/sgifnoc/yot'[::-1])))"
    targets = "workload_test(name='w', stack=':cpu', entry_point='app.main')"
    files = {"src/app/main.py": main, "configs/a.bad": ""}
    repo.declare(files, targets=targets)
    assert "needs toy/configs/*.bad" in repo.pants("test", "toy:w", fails=True).output


def test_a_test_file_without_a_target_fails_the_run_and_the_report(repo):
    repo.declare({"tests/test_a.py": "def test_a(): pass"}, targets="")
    repo.pants("test", "toy::")
    repo.commit()
    repo.write({"toy/new/test_new.py": "def test_new(): assert 0", "toy/new/helper.py": ""})
    repo.pants("test", "toy/tests::")
    for arguments in (["test", "toy::"], ["--changed-since=HEAD", "test"]):
        assert "would run toy/new/test_new.py, but" in repo.pants(*arguments, fails=True).output
    repo.gusset("report", "--check", fails=True)
    repo.write({"toy/pytest.ini": "[pytest]\nnorecursedirs = new"})
    repo.pants("test", "toy::")


def test_what_pytest_comes_to_collect_is_not_left_to_python_sources(repo):
    failing = "def test_a(): assert 0"
    files = {"pytest.ini": "[pytest]\nnorecursedirs = later", "later/test_a.py": failing}
    repo.declare(files | {"lab/BUILD": "python_sources()", "lab/plain.py": ""}, targets="")
    others = ["template/setup.py", "{{name}}/test_a.py", "env/pyvenv.cfg", "env/lib/test_a.py"]
    repo.write({f"toy/{path}": "" for path in (*others, "docs/tests.py")})
    repo.write({"toy/template/pyproject.toml": "{% if x %}", "toy/lab/check_a.py": failing})
    repo.write({"toy/lab/documented.py": "'''\n>>> 1\n2\n'''"})
    repo.pants("test", "toy::")

    settings = "[pytest]\npython_files = test_*.py check_*.py\naddopts = --doctest-modules"
    repo.write({"toy/pytest.ini": settings})
    tests = ["toy/lab/check_a.py", "toy/lab/documented.py", "toy/later/test_a.py"]
    output = repo.pants("test", "toy::", fails=True).output
    assert f"would run {', '.join(tests)}, but" in output
    repo.pants("tailor", "toy/lab:", "toy/later:")
    repo.pants("tailor", "--check", "toy/lab:", "toy/later:")
    output = repo.pants("test", "toy::", fails=True).output
    assert all(f"✕ {path}" in output for path in tests)


def test_a_skip_whose_reason_names_a_file_does_not_count(repo):
    test = f"""{START}
def test_a():
    os.environ["IT"] = str(ROOT / "5h.a/raf"[::-1])
    if os.system('test -e "$IT"'): pytest.skip(f"no {{os.environ['IT']}}")
"""
    repo.declare({"tests/test_a.py": test, "far/a.h5": ""}, targets="")
    assert repo.pants("test", A).outcome(A) == "ran"


def test_a_test_with_the_network_is_not_cached_unless_it_asks(repo):
    targets = (
        "accelerator_tests(stacks=[':cpu'], network=True, overrides={'test_b.py': {'cache': True}})"
    )
    repo.declare({f"test_{name}.py": "def test_it(): pass" for name in "ab"}, targets=targets)
    repo.pants("test", "toy:")
    result = repo.pants("test", "toy:")
    assert [result.outcome(f"toy/test_{name}.py@stack=cpu") for name in "ab"] == ["ran", "cached"]


def test_a_credential_in_extra_env_vars_is_a_secret(repo):
    test = """
        import os
        def test_a():
            print(os.environ["HF_TOKEN"])
            assert os.environ["HF_TOKEN"] not in open(".gusset/request.json").read()
    """
    targets = "accelerator_tests(stacks=[':cpu'], extra_env_vars=['HF_TOKEN'])"
    repo.declare({"test_a.py": test}, targets=targets)
    for token, outcome in (("the-first-token", "ran"), ("another-token", "cached")):
        result = repo.pants("test", "--output=all", "toy:", "--", "-s", HF_TOKEN=token)
        assert result.outcome("toy/test_a.py@stack=cpu") == outcome
        assert "first-token" not in result.output


def test_a_conftest_gets_the_same_advice_as_a_test(repo, index):
    index.add(wheel("other"))
    files = {"tests/test_a.py": "def test_a(): pass", "tests/conftest.py": "import absent"}
    repo.declare(files, ["other"], targets="")
    output = repo.pants("test", A, fails=True).output
    assert "\ntoy/tests/conftest.py:1 imports absent, but the stack toy:cpu does not" in output


def test_prose_is_no_dependency_and_newer_syntax_is_read(repo):
    test = """
        '''See app.heavy.'''
        import importlib
        def get(split="train", help="Like app.heavy"):
            match split:
                case _: return importlib.import_module("app.named")
    """
    files = {f"src/app/{name}.py": "" for name in ("heavy", "named", "configured")}
    files |= {"tests/test_a.py": test, "train.py": "", "pytest.ini": "[pytest]\n# app.heavy"}
    files["tests/a.json"] = json.dumps(["app.configured.Net", "Unlike app.heavy"])
    repo.declare(files, targets="")
    found = repo.pants("dependencies", "--transitive", A).stdout.split()
    assert [each for each in found if ".py" in each] == [
        f"toy/src/app/{name}.py" for name in ("configured", "named")
    ]
