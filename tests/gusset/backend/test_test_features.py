import json
import shutil
import uuid

from tests.support.projects import Upstream, project, sdist
from tests.support.wheels import wheel

A = "toy/test_a.py@stack=cpu"


def declare(repo, files, fields="", stack="", targets=""):
    repo.write(
        {
            "toy/BUILD": f"""
                python_sources(name="library", sources=["*.py", "!test_*.py"])
                accelerator_stack(name="cpu", accelerator="cpu", {stack})
                accelerator_tests(stacks=[":cpu"], {fields})
                {targets}
            """,
            **{f"toy/{name}": f"{text}\n# {uuid.uuid4()}" for name, text in files.items()},
        }
    )
    repo.lock("cpu")


def test_a_secret_reaches_the_test_and_nothing_else(repo):
    secret = f"hf_{uuid.uuid4().hex}<&>{uuid.uuid4().hex}"
    test = f"""
import os, pathlib, subprocess
def test_it():
    token = os.environ["TOKEN"]
    assert len(token) == {len(secret)}
    subprocess.run("echo printed $TOKEN; echo $TOKEN >&2; env >extra-output/env", shell=True)
def test_failure():
    assert os.environ["TOKEN"] == "another value that is long enough for pytest to cut both short"
"""
    declare(repo, {"test_a.py": test}, 'secrets=["TOKEN"], extra_env_vars=["TOKEN"]')
    missing = repo.pants("test", A, fails=True, TOKEN="")
    assert missing.outcome(A) == "failed" and "needs the secret TOKEN" in missing.output
    result = repo.pants("test", "--report", A, "--", "-s", fails=True, TOKEN=secret)
    assert "printed ***" in result.output and "1 failed, 1 passed" in result.output
    kept = [path.read_text() for path in (repo.root / "dist").rglob("*") if path.is_file()]
    assert len(repo.cases()) == 2 and any("TOKEN=***" in text for text in kept)
    assert not [
        text for text in (result.output, *kept) if secret[3:11] in text or secret[-8:] in text
    ]

    passing = ("test", A, "--", "-k", "test_it")
    assert repo.pants(*passing, TOKEN=secret).outcome(A) == "ran"
    assert repo.pants(*passing, TOKEN="rotated").outcome(A) == "cached"


def test_a_pass_on_retry_is_reported_as_flaky(repo, tmp_path):
    def fails_until(attempt):
        counter = tmp_path / uuid.uuid4().hex
        count = f"with open({str(counter)!r}, 'a') as f: f.write('.')"
        return f"def test_it():\n    {count}; assert f.tell() >= {attempt}"

    declare(repo, {"test_a.py": fails_until(3), "test_b.py": fails_until(4)}, "retries=2")
    assert "flaky" not in repo.pants("test", "toy/test_b.py", fails=True).output
    for outcome in ("ran", "cached"):
        result = repo.pants("test", "--report", A)
        assert (
            f"✓ {A}" in result.output and f"- {A} is flaky: it passed on attempt 3" in result.output
        )
        assert ("(memoized)" in result.output or "(cached" in result.output) == (
            outcome == "cached"
        )
    assert [[child.tag for child in case] for case in repo.cases()] == [["flakyFailure"] * 2]


def test_coverage_is_merged_over_tests(repo):
    library = "def a():\n    return 1\ndef b():\n    return 2\ndef c():\n    return 3"
    calls = {f"test_{f}.py": f"from toy.lib import {f}\ndef test_it(): assert {f}()" for f in "ab"}
    declare(repo, {"lib.py": library, **calls})
    flags = ("--coverage-py-report=['console', 'json', 'html']", "test", "--use-coverage", "toy:")
    assert "toy/lib.py" in repo.pants(*flags).output
    report = json.loads((repo.root / "dist/coverage/python/coverage.json").read_text())
    assert {name: file["missing_lines"] for name, file in report["files"].items()} == {
        "toy/lib.py": [6],
        "toy/test_a.py": [],
        "toy/test_b.py": [],
    }
    assert (repo.root / "dist/coverage/python/htmlcov/index.html").exists()
    strict = repo.pants("--coverage-py-fail-under=95", *flags, fails=True)
    assert strict.outcome(A) == "cached" and "insufficient coverage" in strict.output


def test_nightly_tests_run_only_when_asked_for(repo):
    files = {
        "test_a.py": "def check_it(cache): pass",
        "pytest.toml": "[pytest]\npython_functions = ['check_*']",
    }
    declare(repo, files, 'tags=["nightly"]')
    output = repo.pants("test", "toy:").output
    assert "Left out as nightly (1)" in output and "succeeded" not in output
    assert repo.pants("--gusset-nightly", "test", "toy:").outcome(A) == "ran"
    assert repo.pants("--tag=nightly", "test", "toy:").outcome(A) == "cached"


def test_a_packages_own_tests_run_against_its_build(repo, index, tmp_path):
    tests = {
        "tests/__init__.py": "",
        "tests/conftest.py": "import pytest, plain\n@pytest.fixture\ndef answer(): return 1",
        "tests/test_good.py": "import {0}\ndef test_it(answer): assert {0}.FIRST == answer",
        "tests/test_bad.py": f"def test_it(): assert False  # {uuid.uuid4()}",
    }

    def source(name):
        files = {path: text.format(name) for path, text in tests.items()}
        return {**project(name), **files, f"{name}/__init__.py": "raise SystemExit('unbuilt')"}

    index.add(sdist("released", files=source("released")), wheel("plain"))
    upstream = Upstream(tmp_path / "upstream", source("followed"))
    files = ["tests/test_good.py", "tests/test_bad.py", "tests/test_god.py"]
    targets = "; ".join(
        f'downstream_tests(name="{name}", stacks=[":cpu"], package="{name}", files={files})'
        for name in ("released", "followed", "plain")
    )
    stack = 'requirements=["released", "followed", "plain"], git_sources=[":source"]'
    declare(
        repo,
        {},
        "sources=[]",
        stack,
        f'{targets}; git_source(name="source", url={upstream.url!r}, ref="main")',
    )
    for good in ("ran", "cached"):
        result = repo.pants("test", "toy:released", "toy:followed", fails=True)
        for name in ("released", "followed"):
            outcomes = [result.outcome(f"toy:{name}#{file}@stack=cpu") for file in files]
            assert outcomes == [good, "failed", "failed"], result.output
    assert "Did you mean 'tests/test_good.py'?" in result.output
    assert 'Add builds={"plain": {}}' in repo.pants("test", "toy:plain", fails=True).output


def test_a_fetched_stack_needs_no_network_and_a_deleted_store_comes_back(repo, index):
    unique = f"# {uuid.uuid4()}"
    index.add(wheel("app", files={"app.py": unique}), sdist("ext", setup=unique))
    files = {f"test_{name}.py": "import app, ext\ndef test_it(): pass" for name in "abcdefgh"}
    declare(repo, files, stack='requirements=["app", "ext"]')
    assert "Did you mean 'cpu'?" in repo.gusset("cache", "fetch", "cpv", fails=True).output
    repo.gusset("cache", "fetch", "toy:cpu")
    index.requests.clear()
    assert repo.pants("test", A).outcome(A) == "ran" and not index.requests

    def sizes():
        return json.loads(repo.gusset("cache", "info", "--json").stdout)["kinds"]

    assert sizes()["wheels"]["entries"] >= 2
    for kind in ("envs", "wheels", "bytecode"):  # Under the living daemon.
        shutil.rmtree(repo.store.root / kind)
    assert repo.pants("test", "toy:").output.count("succeeded in") == 8
    assert "is no size" in repo.gusset("cache", "gc", "--max-size=lots", fails=True).output
    assert "Deleted 0 entries" in repo.gusset("cache", "gc", "--max-size=1TB").stdout
