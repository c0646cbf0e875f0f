"""What people type, and what their settings say, means what it does to pytest."""

import json
import re
import shutil

from tests.support.gpus import gpus, nvidia_smi
from tests.support.stores import own_wheels
from tests.support.wheels import wheel

PASSES, FAILS = "def test_good(): pass\n", "def test_bad(): assert 0\n"


def unrun_cases(repo):
    repo.gusset("report")
    status = json.loads((repo.root / "dist/report/status.json").read_text())
    return {each["case"].removeprefix("toy/"): each["reason"] for each in status["cases_not_run"]}


def test_node_ids_and_k_over_a_directory(repo):
    ids = "import pytest\n@pytest.mark.parametrize('x', ['a::b@c', ''])\ndef test_x(x): assert x\n"
    repo.project({"t/test_a.py": ids + FAILS, "t/test_b.py": PASSES})
    repo.pants("test", "toy/t/test_a.py::test_x[a::b@c]", "toy/t/test_b.py@stack=cpu::test_good")
    assert set(repo.outcomes().values()) == {"passed"}
    assert "not found" in repo.pants("test", "toy/t/test_b.py::test_typo", fails=True).output
    assert "which is no file" in repo.pants("test", "toy/t/test_c.py::test", fails=True).output

    assert "not run" not in repo.pants("test", "toy/t::", "--", "-k", "good").output
    assert repo.outcomes() == {"t/test_a.py": "no cases", "t/test_b.py": "passed"}
    assert "leave no case" in repo.pants("test", "toy/t::", "--", "-k", "typo", fails=True).output
    repo.gusset("report", "--check", fails=True)  # None of these was a whole run.
    repo.pants("test", "toy", "--", "-k", "good")
    assert repo.outcomes() == {"t/test_a.py": "no cases", "t/test_b.py": "passed"}


def test_workers_paths_and_arguments(repo, index):
    worker = "import os\ndef test_it(): assert ('PYTEST_XDIST_WORKER' in os.environ) == {}\n"
    files = {
        "pytest.ini": "[pytest]\naddopts = -n 2 --dist=loadfile toy/tests",
        "tests/test_a.py": worker.format(False),
        "tests/test_long.py": worker.format(True) + FAILS,
        "elsewhere/test_b.py": FAILS,
    }
    index.add(*own_wheels("pytest-xdist"))
    own = "overrides={'tests/test_long.py': {'args': ['-n', '2', '-k', 'not bad']}}"
    repo.project(files, own, ["pytest-xdist"])
    assert "2 passed" not in repo.pants("test", "--output=all", "toy::").output
    assert repo.outcomes() == {
        "tests/test_a.py": "passed",
        "tests/test_long.py": "passed",
        "elsewhere/test_b.py": "no cases",
    }
    assert unrun_cases(repo) == {"tests/test_long.py::test_bad": "deselected"}


def test_the_coverage_gate_is_for_the_whole_suite(repo, index):
    module = "def f():\n    a = 1\n    b = 2\n    return a + b\n"
    files = {
        "pytest.ini": "[pytest]\naddopts = --cov=lab --cov-fail-under=90 --cov-report=term "
        "--cov-report=xml --cov-report=json:toy/out/all.json -n 2",
        "lab/__init__.py": "",
        **{f"lab/{name}.py": module for name in "ab"},
        **{f"tests/test_{n}.py": f"from lab.{n} import f\ndef test_it(): assert f()" for n in "ab"},
    }
    index.add(*own_wheels("pytest-xdist"), *own_wheels("pytest-cov"))
    repo.project(files, requirements=["pytest-xdist", "pytest-cov"])
    for _ in ("cold", "warm"):
        output = repo.pants("test", "toy::").output
        assert "90% reached. Total coverage: 100.00%" in output and "toy/lab/b.py" in output
        assert "Needed files" not in output
        (repo.root / "dist/coverage/toy/coverage.xml").unlink()
        (repo.root / "toy/out/all.json").unlink()
    assert "This part of it covers 50.00%" in repo.pants("test", "toy/tests/test_a.py").output

    repo.write({"toy/lab/untested.py": module})
    output = repo.pants("test", "toy::", fails=True).output
    assert "not reached. Total coverage: 66.67%" in output
    assert re.search(r"whole-suite.* - failed", output), output
    assert set(repo.outcomes().values()) == {"passed"}

    repo.write({"toy/pytest.ini": "[pytest]"})
    assert "toy/lab/a.py" in repo.pants("test", "toy::", "--", "--cov").output


def test_coverage_is_reported_with_the_plugins_of_the_stack(repo, index):
    plugin = """
import coverage
class Lenient(coverage.CoveragePlugin):
    def configure(self, config): config.set_option("report:exclude_lines", ["def unused"])
def coverage_init(registry, options): registry.add_configurer(Lenient())
"""
    files = {
        "pytest.ini": "[pytest]\naddopts = --cov=lab --cov-config=toy/.coveragerc",
        ".coveragerc": "[run]\nplugins = lenient\n[report]\nfail_under = 100",
        "lab/__init__.py": "A = 1\ndef unused():\n    return A\n",
        "test_a.py": "import lab\n" + PASSES,
    }
    index.add(*own_wheels("pytest-cov"), wheel("lenient", files={"lenient.py": plugin}))
    repo.project(files, requirements=["pytest-cov", "lenient"])
    assert "100% reached" in repo.pants("test", "toy::").output


def test_the_report_judges_the_coverage_of_all_lanes(repo, index):
    test = "from lab.signs import sign\ndef test_it(): assert sign({0}) == {0}\n"
    files = {
        "pytest.ini": "[pytest]\naddopts = --cov=lab --cov-branch --cov-fail-under=90",
        "lab/__init__.py": "",
        "lab/signs.py": "def sign(x):\n    if x > 0:\n        return 1\n    return -1\n",
        "test_down.py": test.format(-1),
        "test_idle.py": PASSES,
        "test_up.py": test.format(1),
    }
    index.add(*own_wheels("pytest-cov"))
    repo.project(files, requirements=["pytest-cov"])
    repo.pants("test", "toy::")
    repo.pants("tailor", "toy::")  # coverage.py looks for `lab` even where a test does not.
    repo.commit()

    def report(*targets, fails=False, shard_size="1"):
        shutil.rmtree(repo.root / "dist", ignore_errors=True)
        matrix = repo.gusset("matrix", *targets, PANTS_GUSSET_CI_SHARD_SIZE=shard_size).stdout
        for lane in json.loads(matrix)["include"]:
            assert "This lane covers" in repo.gusset("lane", json.dumps(lane)).output
        return repo.gusset("report", "--check", fails=fails).output

    assert "cover 100.00% of lab in toy, which reaches" in report("toy::")
    assert "cover 66.67% of lab in toy. The required 90% is for a run" in report("toy/test_up.py")

    repo.write({"toy/lab/untested.py": "def f(x):\n    if x:\n        return 1\n"})
    output = report("toy::", fails=True)
    assert "cover 54.55% of lab in toy, and 90% is required" in output
    assert "Failed: 3 passed, too little coverage" in output
    assert "3 passed, too little coverage" in report("toy::", fails=True, shard_size="3")
    assert "Total coverage: 54.55%" in repo.pants("test", "toy::", fails=True).output


def test_writes_are_discarded_or_kept(repo):
    test = """
        import os, pathlib
        def test_it():
            here = pathlib.Path(__file__).parent
            (here / "snapshots/old.txt").unlink(missing_ok=True)
            (here / "snapshots/kept.txt").write_text("new")
            (here / "snapshots/added.txt").write_text(os.environ["GUSSET_STACK"])
            (here / "ignored.log").write_text("the test's")
    """
    before = {"snapshots/old.txt": "old", "snapshots/kept.txt": "old", "ignored.log": "mine"}
    files = {f"t/{name}": text for name, text in {**before, "test_a.py": test}.items()}
    repo.project({**files, ".gitignore": "*.log"}, stacks=["cpu", "cuda"])

    def now():
        paths = [*repo.root.glob("toy/t/snapshots/*"), repo.root / "toy/t/ignored.log"]
        return {str(path.relative_to(repo.root / "toy/t")): path.read_text() for path in paths}

    output = repo.pants("test", "toy/t/test_a.py@stack=cpu").output
    assert "writes were discarded" in output and "--gusset-keep-writes" in output
    assert now() == before and "ignored.log" not in output

    output = repo.pants("--gusset-keep-writes", "test", "toy/t/test_a.py", fails=True).output
    assert "tests disagree" in output and now() == {
        "snapshots/kept.txt": "new",
        "ignored.log": "mine",
    }
    repo.pants("--gusset-keep-writes", "test", "toy/t/test_a.py@stack=cpu")
    assert now()["snapshots/added.txt"] == "cpu"
    assert "discarded" not in repo.pants("test", "toy/t/test_a.py@stack=cpu").output


COLLECTOR = """
import pytest
class Sum(pytest.Item):
    def runtest(self): assert eval(self.path.read_text())
class File(pytest.File):
    def collect(self): yield Sum.from_parent(self, name="sum")
def pytest_collect_file(file_path, parent):
    if file_path.suffix == ".sum": return File.from_parent(parent, path=file_path)
"""


def test_cases_in_other_files(repo):
    wrong = ">>> from lab.maths import ANSWER\n>>> ANSWER\n41\n"
    files = {
        "lab/maths.py": f'"""\n{wrong}"""\nANSWER = 42',
        "lab/plain.py": "",
        "docs/test_usage.txt": wrong,
        "docs/guide.rst": wrong.replace("41", "42"),
        "test-requirements.txt": "pytest",
        "sums/conftest.py": COLLECTOR,
        "sums/deep/right.sum": "1 + 1 == 2",
        "sums/test_own.py": FAILS,
    }
    repo.project(files)
    assert "Needed files" not in repo.pants("test", "toy::", fails=True).output
    usual = {"docs/test_usage.txt": "failed", "sums/test_own.py": "failed"}
    assert repo.outcomes() == {**usual, "sums/conftest.py": "passed"}
    repo.commit()
    repo.write({"toy/sums/new/wrong.sum": "1 + 1 == 3"})
    repo.pants("--changed-since=HEAD", "test", fails=True)
    assert repo.outcomes()["sums/conftest.py"] == "failed"
    repo.pants("test", "toy/sums/deep")
    assert repo.outcomes() == {"sums/conftest.py": "passed"}
    repo.pants("test", "toy/sums/new::", fails=True)

    repo.pants(
        "test", "toy/lab/maths.py", "toy/docs/guide.rst", "--", "--doctest-modules", fails=True
    )
    assert repo.outcomes() == {"lab/maths.py": "failed", "docs/guide.rst": "passed"}
    repo.write({"toy/pytest.ini": "[pytest]\naddopts = --doctest-modules --doctest-glob=*.rst"})
    repo.pants("test", "toy/lab::", "toy/docs::", fails=True)
    assert repo.outcomes() == {"lab/maths.py": "failed", "docs/guide.rst": "passed"}
    (repo.root / "toy/conftest.py").unlink()  # It brought the other files along as its data.
    repo.write({"toy/docs/alone.rst": ">>> 1\n1\n"})
    assert "Needed files" not in repo.pants("test", "toy/docs/alone.rst").output


def test_device_marker(repo, tmp_path):
    header = "import os, pytest\nHAS_GPU = bool(os.environ.get('CUDA_VISIBLE_DEVICES'))\n"
    on_cpu, on_gpu = "def test_cpu(): assert not HAS_GPU\n", "def test_gpu(): assert HAS_GPU\n"
    mark = "@pytest.mark.gpu\n"
    files = {
        "pytest.ini": "[pytest]\nmarkers = gpu: needs one\naddopts = -m 'not (gpu or slow)'",
        "conftest.py": "def pytest_collection_modifyitems(items):\n"
        "    [item.add_marker('gpu') for item in items if 'hooked' in item.nodeid]",
        "test_both.py": f"{header}{on_cpu}{mark}{on_gpu}def test_skips(): pytest.skip('never')",
        "test_cpu.py": f"{header}assert not HAS_GPU\n{on_cpu}",
        "test_hooked.py": header + on_gpu,
        "test_hidden.py": f"{header}{on_cpu}if HAS_GPU:\n    {mark}    {on_gpu}",
    }
    repo.project(files, "device_marker='gpu'", stacks=["cuda"])

    def outcomes(using):
        found = repo.outcomes()
        names = ("both", "cpu", "hooked", "hidden")
        return [found[f"test_{name}.py@stack=cuda,using={using}"] for name in names]

    output = repo.pants("test", "toy::").output
    assert "Skipped cases: 1 of 4" in output and "1 skipped: never" in output
    assert outcomes("cpu") == ["passed", "passed", "no cases", "passed"]
    assert outcomes("gpu") == ["not run", "no cases", "not run", "not run"]
    unrun = unrun_cases(repo)
    assert unrun.pop("test_both.py::test_skips") == "never"
    assert list(unrun) == ["test_both.py::test_gpu", "test_hooked.py::test_gpu"]
    assert all("needs 1 GPU" in reason for reason in unrun.values())

    assert "leave no case" in repo.pants("test", "toy::", "--", "-k", "typo", fails=True).output

    repo.program("nvidia-smi", nvidia_smi(gpus("H100")))
    assert "leave no case" in repo.pants("--tag=gpu", "test", "toy/test_cpu.py", fails=True).output
    repo.pants("--tag=gpu", "test", "toy::")
    assert outcomes("gpu") == ["passed", "no cases", "passed", "passed"]
    assert list(unrun_cases(repo)) == ["test_both.py::test_skips"]
    repo.gusset("report", "--check")

    build = repo.root / "toy/BUILD"
    build.write_text(build.read_text().replace("'gpu'", "'gpuu'"))
    assert "Did you mean 'gpu'?" in repo.pants("test", "toy::", fails=True).output


def test_half_of_a_marked_suite_has_no_gate_and_an_unmarked_file_no_gpu_lane(repo, index):
    marked = "import pytest\n@pytest.mark.gpu\ndef test_gpu(): import lab.kernel\n"
    files = {
        "pytest.ini": "[pytest]\naddopts = --cov=lab --cov-fail-under=90",
        "lab/kernel.py": "A = 1",
        "test_both.py": marked + PASSES,
        "test_cpu.py": PASSES,
    }
    index.add(*own_wheels("pytest-cov"))
    repo.project(files, "device_marker='gpu'", ["pytest-cov"], stacks=["cuda"])
    assert "This part of it covers 0.00%" in repo.pants("--tag=cpu", "test", "toy::").output
    _, on_a_gpu = json.loads(repo.gusset("matrix", "toy::").stdout)["include"]
    assert [address.partition(":")[0] for address in on_a_gpu["targets"]] == ["toy/test_both.py"]


def test_any_program_of_a_stack(repo):
    repo.project({"lab/maths.py": "ANSWER = 42", "test_a.py": PASSES})
    show = "import sys, lab.maths; print(lab.maths.ANSWER, sys.argv[1]); sys.exit(3)"
    result = repo.pants("run", "toy:cpu", "--", "python", "-c", show, "a $b", fails=True)
    assert (result.status, result.stdout) == (3, "42 a $b\n")
    assert "pytest 9" in repo.pants("run", "toy:cpu", "--", "pytest", "--version").output
    assert (
        "Did you mean 'pytest'?" in repo.pants("run", "toy:cpu", "--", "pytset", fails=True).output
    )
    assert "Name a program" in repo.pants("run", "toy:cpu", fails=True).output
