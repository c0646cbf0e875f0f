"""Gusset's outcome for each case, held against bare pytest's.

A run takes the suites that once went wrong and a seeded sample of the others.
GUSSET_EXAMPLES multiplies the sample, and GUSSET_SEED chooses it.
"""

import json
import os
import random
import re
import shutil
import subprocess
import textwrap
from xml.etree import ElementTree

import pytest

from tests.support.stores import own_wheels
from tests.support.tools import require_namespaces

PASSED, FAILED, NOT_RUN = "passed", "failed", "not run"
FAILS, PASSES = "def test_bad(): assert 0\n", "def test_good(): pass\n"
SKIPS = "def test_skip(): pytest.skip('not today')\n"
EXIT = "def pytest_unconfigure(): os._exit(0)"
HEADER = "import atexit, multiprocessing, os, signal, subprocess, sys, unittest, warnings, pytest\n"
XDIST = {"pytest.ini": "[pytest]\naddopts = -n 2"}

# For each: the verdict on the file, its text, and its neighbours.
ALWAYS = {
    "exit_in_atexit": (FAILED, f"atexit.register(os._exit, 0)\n{FAILS}", {}),
    "exit_in_a_hook": (FAILED, FAILS, {"conftest.py": EXIT}),
    "status_reset": (
        FAILED,
        FAILS,
        {"conftest.py": "def pytest_sessionfinish(session): session.exitstatus = 0"},
    ),
    "ends_early": (FAILED, f"{PASSES}def test_z(): pytest.exit('', returncode=0)\n{FAILS}", {}),
    "loop_skipped": (FAILED, FAILS, {"conftest.py": "def pytest_runtestloop(): return True"}),
    "crash_at_exit": (FAILED, f"atexit.register(os._exit, 3)\n{PASSES}", {}),
    "all_skip": (NOT_RUN, SKIPS, {}),
    "module_skips": (NOT_RUN, f"pytest.importorskip('absent')\n{FAILS}", {}),
    "no_cases": (NOT_RUN, "", {}),
    "pool": (
        PASSED,
        "def test_pool():\n    with multiprocessing.get_context('fork').Pool(2) as pool:\n        pool.map(abs, [1])",
        {},
    ),
    "record_property": (
        PASSED,
        "def test_it(record_property): record_property('a', 1)",
        {"pytest.ini": "[pytest]\nfilterwarnings = error"},
    ),
    "globs_data": (
        FAILED,
        "@pytest.mark.parametrize('name', os.listdir(os.path.dirname(__file__) + '/in'))\ndef test_it(name): assert name != 'bad.yaml'",
        {"in/bad.yaml": "", "in/good.yaml": ""},
    ),
    "xdist": (FAILED, f"{PASSES}{FAILS}{SKIPS}", {**XDIST, "conftest.py": EXIT}),
}
SAMPLED = {
    "mocks_os": (
        PASSED,
        "def test_it():\n    from unittest import mock\n    with mock.patch('os.path.join') as join:\n        os.listdir('.')\n    assert not join.called",
        {},
    ),
    "exit_while_collecting": (
        FAILED,
        FAILS,
        {"conftest.py": "def pytest_collect_file(): pytest.exit('', returncode=0)"},
    ),
    "wide_space": (
        FAILED,
        "def test_it(): assert '学\\u3000習.json' not in os.listdir(os.path.dirname(__file__))",
        {"学\u3000習.json": ""},
    ),
    "python_fixtures": (
        FAILED,
        "def test_it(): assert not os.listdir(os.path.join(os.path.dirname(__file__), 'cases')).count('bad.py')",
        {"cases/bad.py": ""},
    ),
    "script_named_like_a_test": (
        PASSED,
        "def test_it(): subprocess.run([sys.executable, os.path.join(os.path.dirname(__file__), 'bin/test_script.py')], check=True)",
        {"bin/test_script.py": ""},
    ),
    "shell_script": (
        PASSED,
        "def test_it(): subprocess.run(['sh', 'run.sh', sys.executable], cwd=os.path.dirname(__file__), check=True)",
        {"run.sh": "PATH=${1%/*}; python worker.py", "worker.py": ""},
    ),
    "package_as_a_program": (
        PASSED,
        "def test_it(): subprocess.run([sys.executable, '-m', 'tool'], cwd=os.path.dirname(__file__), check=True)",
        {"tool/__init__.py": "", "tool/__main__.py": ""},
    ),
    "waived_import": (
        FAILED,
        f"try:\n    import toy.waived_import.heavy  # pants: no-infer-dep\nexcept ImportError:\n    pass\nelse:\n    {FAILS}{PASSES}",
        {"heavy.py": ""},
    ),
    "exit_after_a_pass": (PASSED, PASSES, {"conftest.py": EXIT}),
    "exit_in_a_case": (FAILED, f"{PASSES}def test_z(): os._exit(0)", {}),
    "system_exit": (FAILED, "def test_it(): sys.exit(0)", {}),
    "interrupt": (FAILED, f"{PASSES}def test_z(): raise KeyboardInterrupt", {}),
    "xfail_only": (NOT_RUN, f"@pytest.mark.xfail\n{FAILS}", {}),
    "xpass": (PASSED, f"@pytest.mark.xfail\n{PASSES}", {}),
    "strict_xpass": (FAILED, f"@pytest.mark.xfail(strict=True)\n{PASSES}", {}),
    "some_skip": (PASSED, PASSES + SKIPS, {}),
    "no_parameters": (NOT_RUN, "@pytest.mark.parametrize('x', [])\ndef test_it(x): pass", {}),
    "deselected": (NOT_RUN, FAILS, {"pytest.ini": "[pytest]\naddopts = -k 'not bad'"}),
    "part_deselected": (PASSED, PASSES + FAILS, {"pytest.ini": "[pytest]\naddopts = -k good"}),
    "teardown_fails": (
        FAILED,
        "@pytest.fixture\ndef it():\n    yield\n    assert 0\ndef test_it(it): pass",
        {},
    ),
    "syntax_error": (FAILED, "def test_it(:", {}),
    "unittest": (
        PASSED,
        "class T(unittest.TestCase):\n    def test_a(self): pass\n    @unittest.skip('no')\n    def test_b(self): pass",
        {},
    ),
    "subtest_fails": (
        FAILED,
        "class T(unittest.TestCase):\n    def test_a(self):\n        with self.subTest(1): self.fail()",
        {},
    ),
    "subtests_pass": (
        PASSED,
        "class T(unittest.TestCase):\n    def test_a(self):\n        with self.subTest(1): pass",
        {},
    ),
    "odd_ids": (
        PASSED,
        "@pytest.mark.parametrize('x', ['é::', 'a b', '<&>', 'a b'])\ndef test_it(x): pass",
        {},
    ),
    "sibling": (PASSED, f"import helper\n{PASSES}", {"helper.py": ""}),
    "ini_pythonpath": (
        PASSED,
        f"import far_helper\n{PASSES}",
        {"lib/far_helper.py": "", "pytest.ini": "[pytest]\npythonpath = lib"},
    ),
    "spawn": (
        PASSED,
        "def test_it():\n    with multiprocessing.get_context('spawn').Pool(1) as pool:\n        pool.map(abs, [1])",
        {},
    ),
    "sigterm": (
        PASSED,
        "def test_it():\n    assert signal.signal(signal.SIGTERM, lambda *_: None) == signal.SIG_DFL\n    os.kill(os.getpid(), signal.SIGTERM)",
        {},
    ),
    "chdir": (PASSED, "def test_it(tmp_path): os.chdir(tmp_path)", {}),
    "doctest": (
        FAILED,
        f"def f():\n    '''\n    >>> 1\n    2\n    '''\n{PASSES}",
        {"pytest.ini": "[pytest]\naddopts = --doctest-modules"},
    ),
    "first_failure": (FAILED, FAILS + PASSES, {"pytest.ini": "[pytest]\naddopts = -x"}),
    "xdist_passes": (PASSED, PASSES + SKIPS, XDIST),
    "xdist_skips": (NOT_RUN, SKIPS, XDIST),
    "xdist_worker_dies": (FAILED, f"{PASSES}def test_z(): os._exit(0)", XDIST),
}
# The judge sees each report as it is made, since some of these runs leave no JUnit file.
WITNESS = """
import json, os
def pytest_runtest_logreport(report):
    if "PYTEST_XDIST_WORKER" not in os.environ and (report.when == "call" or not report.passed):
        with open(os.environ["WITNESS"], "a") as file:
            print(json.dumps([report.nodeid.partition(".py::")[2], report.outcome]), file=file)
"""
WORST_LAST = ["passed", "skipped", "failed"]


def worst(pairs):
    return dict(sorted(pairs, key=lambda pair: WORST_LAST.index(pair[1])))


def bare(repo, directory, name, test="test_it.py"):
    (directory / "witness.py").write_text(WITNESS)
    (log := directory / name).write_text("")
    python = repo.root / "dist/export/python/virtualenvs/cpu/bin/python"
    command = [
        python,
        "-B",
        "-m",
        "pytest",
        "-pwitness",
        "-pno:cacheprovider",
        f"toy/{name}/{test}",
    ]
    environ = {"PATH": os.defpath, "PYTHONPATH": str(directory), "WITNESS": str(log)}
    subprocess.run(command, cwd=repo.root, env=environ, capture_output=True)
    pairs = map(json.loads, log.read_text().splitlines())
    return worst((case.removeprefix("T::"), outcome) for case, outcome in pairs)


def outcome_of(case):
    tags = {each.tag for each in case}
    return "failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"


def recorded(repo):
    newest = max(repo.root.glob("dist/results/*.json"), key=lambda path: path.stat().st_mtime_ns)
    return {each["target"]: each["outcome"] for each in json.loads(newest.read_text())["tests"]}


@pytest.fixture
def sandbox(repo, monkeypatch):
    require_namespaces()
    monkeypatch.setitem(repo.environ, "PANTS_GUSSET_SANDBOX", "strict")


def test_each_case_ends_as_under_bare_pytest(repo, index, tmp_path, sandbox):
    count = min(len(SAMPLED), 6 * int(os.environ.get("GUSSET_EXAMPLES", 1)))
    sample = random.Random(os.environ.get("GUSSET_SEED", "0")).sample(sorted(SAMPLED), count)
    suites = {**ALWAYS, **{name: SAMPLED[name] for name in sample}}
    files = {}
    for name, (_, text, others) in suites.items():
        files[f"{name}/BUILD"] = "accelerator_tests(stacks=['toy:cpu'])"
        for file, content in {"test_it.py": text, **others}.items():
            files[f"{name}/{file}"] = HEADER * file.endswith(".py") + textwrap.dedent(content)
    index.add(*own_wheels("pytest-xdist"))
    repo.declare(files, ["pytest-xdist"], targets="")
    repo.pants("export", "--resolve=cpu")
    result = repo.start("./pants", "test", "--report", "--output=all", "toy::")
    output = result.communicate()[0]
    records = recorded(repo)
    assert "most recent call first" not in output

    for name, (verdict, _, _) in suites.items():
        address = f"toy/{name}/test_it.py@stack=cpu"
        (report,) = repo.root.glob(f"dist/test/reports/toy.{name}.test_it.py*.xml")
        cases = [
            (each.get("name"), outcome_of(each))
            for each in ElementTree.parse(report).iter("testcase")
        ]
        outcomes = {outcome for _, outcome in cases}
        in_junit = FAILED if "failed" in outcomes else PASSED if "passed" in outcomes else NOT_RUN
        on_console = [
            said
            for said, start in (
                (PASSED, f"✓ {address} "),
                (FAILED, f"✕ {address} "),
                (NOT_RUN, f"- {address} not run"),
            )
            if start in output
        ]
        assert (on_console, in_junit, records[address]) == ([verdict], verdict, verdict), name
        if name != "exit_in_a_case":  # It leaves no report of the cases before.
            # JUnit also has cases for a file that cannot be collected, and for Gusset's own errors.
            ours = worst(
                each for each in cases if re.fullmatch(r"test_\w+(\[.*\])?|.*\.f", str(each[0]))
            )
            assert ours == bare(repo, tmp_path, name), name


# Each yields the texts that it finds far from its test. N spells a name that no guess can follow.
REACHES = {
    "open": ("far/a.txt", "[open(ROOT / N('far/a.txt')).read()] if os.path.exists(ROOT / N('far')) else []"),
    "readme": ("README.md", "[p.read_text() for p in [ROOT / N('README.md')] if p.exists()]"),
    "dotfile": (".project-root", "[p.read_text() for p in ROOT.glob(N('.project-root'))]"),
    "spaces": ("eval configs/é.json", "[p.read_text() for p in ROOT.joinpath(N('eval configs')).glob(N('*.json'))]"),
    "wildcard": ("far/a.json", "[p.read_text() for p in ROOT.glob(N('*/*.json'))]"),
    "recursive": ("a/.b/c.lock", "[p.read_text() for p in ROOT.rglob(N('*.lock'))]"),
    "glob": ("far/a.json", "[open(p).read() for p in glob.glob(str(ROOT) + N('/**/*.json'), recursive=True)]"),
    "walk": ("far/b/c", "[open(f'{d}/{n}').read() for d, _, names in os.walk(ROOT / N('far')) for n in names]"),
    "descent": ("a/b/c/d", "descend(ROOT, N('a/b/c/d').split('/'))"),
    "copy": ("far/a", "[p.read_text() for p in shutil.copytree(ROOT / N('far'), tmp_path / 'x').iterdir()]"),
    "archive": ("far/a", "[zipfile.ZipFile(shutil.make_archive(tmp_path / 'x', 'zip', ROOT / N('far'))).read('a').decode()]"),
    "child": ("far/a", "[output(sys.executable, '-Ic', f'print(open({str(ROOT / N(\"far/a\"))!r}).read())')]"),
    "program": ("far/a", "[output('cat', ROOT / N('far/a'))]"),
    "shell": ("far/a", "[output('sh', '-c', N('cat far/*'), cwd=ROOT)]"),
    "native": ("far/a", "[subprocess.run('cat \"$A\"', shell=True, env={'A': ROOT / N('far/a')}, check=True, stdout=-1, text=True).stdout]"),
    "sys_path": ("far/value.py", "sys.path.insert(0, str(ROOT / N('far'))) or [m.loader.get_source(m.name) for m in [importlib.util.find_spec(N('value'))] if m]"),
    "plugins": ("far/value.py", "[m.module_finder.find_spec(m.name).loader.get_source(m.name) for m in pkgutil.iter_modules([str(ROOT / N('far'))])]"),
}  # fmt: skip
REACHING = """
import glob, importlib.util, os, pathlib, pkgutil, shutil, subprocess, sys, zipfile
ROOT = pathlib.Path(__file__).parents[1]
def N(name): return bytes.fromhex(name).decode()
def output(*command, **options): return subprocess.run(command, stdout=-1, text=True, **options).stdout
def descend(path, parts):
    return descend(path / parts[0], parts[1:]) if parts and parts[0] in os.listdir(path) else [] if parts else [path.read_text()]
def test_it(tmp_path): assert "corrupt" not in "".join({})
"""


def test_no_run_is_green_where_bare_pytest_is_red(repo, tmp_path, sandbox):
    files = {}
    for name, (path, code) in REACHES.items():
        hidden = re.sub(
            r"""N\((['"])(.*?)\1\)""", lambda m: f"N({m[1]}{m[2].encode().hex()}{m[1]})", code
        )
        files |= {f"{name}/tests/test_it.py": REACHING.format(hidden), f"{name}/{path}": "'sound'"}
    repo.declare(files, targets="")
    repo.commit()
    repo.pants("export", "--resolve=cpu")

    def compare(text, *arguments):
        repo.write({f"toy/{name}/{path}": text for name, (path, _) in REACHES.items()})
        repo.start("./pants", *arguments).communicate()
        ours = {target.split("/")[1]: outcome for target, outcome in recorded(repo).items()}
        assert ours == {n: bare(repo, tmp_path, n, "tests/test_it.py")["test_it"] for n in REACHES}
        return set(ours.values())

    assert compare("'sound'", "test", "toy::") == {PASSED}
    assert compare("'corrupt'", "test", "toy::") == {FAILED}
    repo.pants("tailor", "toy::")
    repo.commit()
    assert compare("'mended'", "--changed-since=HEAD", "test") == {PASSED}


def test_files_of_a_batch_that_run_no_case(repo):
    files = {"test_a.py": f"import pytest\n{SKIPS}", "test_b.py": PASSES, "test_c.py": ""}
    repo.declare(files, targets="accelerator_tests(stacks=[':cpu'], batch_compatibility_tag='x')")
    for passed in ("ran", "cached"):
        result = repo.pants("test", "--report", "toy:")
        addresses = [f"toy/{name}@stack=cpu" for name in files]
        assert list(map(result.outcome, addresses)) == [NOT_RUN, passed, NOT_RUN]
        assert list(map(recorded(repo).get, addresses)) == [NOT_RUN, PASSED, NOT_RUN]
    assert "every case skipped (not today)" in result.output
    assert sorted(map(outcome_of, repo.cases())) == ["passed", "skipped", "skipped"]


def test_a_partial_run_replaces_no_result(repo):
    repo.declare({"test_a.py": PASSES + FAILS})

    def is_green():
        return repo.start("./gusset", "report", "--check", "--allow-not-run").wait() == 0

    repo.pants("test", "toy:", "--", "-k", "good")
    assert not is_green()
    repo.pants("test", "toy:", fails=True)
    repo.pants("test", "toy:", PANTS_PYTEST_ARGS="-k good")
    repo.pants("test", "--extra-env-vars=PYTEST_ADDOPTS", "toy:", PYTEST_ADDOPTS="-k good")
    repo.pants("test", "toy:", "--", "-o", "python_functions=test_good")
    assert "test_bad" in repo.pants("test", "--output=all", "toy:", "--", "--co").output
    assert not is_green()

    repo.write({"toy/test_a.py": PASSES})
    repo.pants("test", "toy:", "--", "-vx", "--tb=short")
    assert "leave no case" in repo.pants("test", "toy:", "--", "-k", "typo", fails=True).output
    assert is_green()
    repo.write({"toy/test_a.py": PASSES + FAILS})
    repo.pants("test", "toy:", "--", "-k", "bad", fails=True)
    assert not is_green()


def test_arguments_that_the_repository_declares_are_no_alteration(repo):
    repo.declare({"test_a.py": PASSES + FAILS})
    repo.write({"toy/ci.toml": "[pytest]\nargs = ['-k', 'not bad', '-v']"})

    def is_partial(*arguments):
        shutil.rmtree(repo.root / "dist/results", ignore_errors=True)
        repo.start(
            "./pants", "--pants-config-files=toy/ci.toml", "test", "toy:", *arguments
        ).communicate()
        (results,) = repo.root.glob("dist/results/*.json")
        return json.loads(results.read_text())["tests"][0]["partial"]

    assert not is_partial() and not is_partial("--", "-s")
    assert is_partial("--", "-k", "not not not bad")
