"""Shards, the order and number of running tests, and the processes that start them."""

import json
import os
import re
import signal
from contextlib import suppress
from pathlib import Path

from tests.support.gpus import gpus, nvidia_smi
from tests.support.tools import wait_for

# Notes when each case ran, in the file that LOG names.
LOGGING = """
import json, os, time, pytest
@pytest.fixture(autouse=True)
def log(request):
    start = time.time()
    yield
    with open(os.environ["LOG"], "a") as file:
        file.write(json.dumps([start, time.time(), request.node.nodeid]) + "\\n")
"""
ONE_AT_A_TIME = "--process-execution-local-parallelism=1"


def project(repo, log, files, fields="", **options):
    fields = f"extra_env_vars=['LOG={log}'], {fields}"
    repo.project({"conftest.py": LOGGING, **files}, fields, **options)


def ran(log):
    """The cases since the last call, in the order of their starts."""
    cases = sorted(map(json.loads, log.read_text().splitlines()))
    log.unlink()
    return cases


def sleeping(seconds):
    return f"import time\ndef test(): time.sleep({seconds})\n"


def most_at_once(cases):
    return max(sum(s <= start < e for s, e, _ in cases) for start, _, _ in cases)


def test_shards_run_each_case_once_in_any_order_and_are_cached_apart(repo, tmp_path):
    shuffling = "\nimport random\ndef pytest_collection_modifyitems(items): random.shuffle(items)"
    files = {
        "conftest.py": LOGGING + shuffling,
        "test_long.py": """
            import pytest
            @pytest.mark.parametrize("case", [(letter,) for letter in set("abcdefg")])
            def test(case, request):
                open(request.config.getoption("junitprefix"), "a").write(case[0])
                assert case[0] != "a"
        """,
        "test_short.py": "def test(): pass",
    }
    seen = tmp_path / "seen"
    project(repo, tmp_path / "log", files, f"shards=3, args=['--junit-prefix={seen}']")
    result = repo.pants("test", "toy::", fails=True)
    assert sorted(seen.read_text()) == list("abcdefg") and "different cases" not in result.output
    outcomes = [repo.outcomes()[f"test_long.py@shard={n},stack=cpu"] for n in (1, 2, 3)]
    assert sorted(outcomes) == ["failed", "passed", "passed"]
    outcomes = [repo.outcomes()[f"test_short.py@shard={n},stack=cpu"] for n in (1, 2, 3)]
    assert outcomes == ["passed", "no cases", "no cases"]
    seen.unlink()
    repo.pants("test", "toy/test_long.py@stack=cpu", fails=True)
    assert "a" in seen.read_text() and len(seen.read_text()) <= 3


def test_shards_that_collect_different_cases_fail_the_run_and_the_report(repo, tmp_path):
    code = """
        import pytest, uuid
        @pytest.mark.parametrize("name", [uuid.uuid4().hex for _ in range(4)])
        def test(name): pass
    """
    project(repo, tmp_path / "log", {"test_it.py": code}, "shards=2")
    assert "collected different cases" in repo.pants("test", "toy::", fails=True).output
    for result in repo.root.glob("dist/results/*"):
        result.unlink()
    for n in (1, 2):
        repo.pants(f"--gusset-ci-lane=cpu.{n}", "test", f"toy/test_it.py@shard={n}")
    assert "collected different cases" in repo.gusset("report", "--check", fails=True).output


def test_a_shard_that_only_skips_does_not_fail_the_report_of_a_file_that_passes(repo, tmp_path):
    code = "import pytest\ndef test_a(): pytest.skip()\ndef test_b(): {}"
    files = {"test_some.py": code.format("pass"), "test_none.py": code.format("pytest.skip()")}
    project(repo, tmp_path / "log", files, "shards=2")
    repo.pants("test", "toy/test_some.py")
    repo.gusset("report", "--check")
    repo.pants("test", "toy::")
    assert "2 not run" in repo.gusset("report", "--check", fails=True).output


def test_a_case_is_found_by_its_shards_address_and_is_debugged_once(repo, tmp_path):
    log, code = tmp_path / "log", "def test_a(): pass\ndef test_b(): pass"
    project(repo, log, {"test_it.py": code}, "shards=3")
    for arguments in (
        ["toy/test_it.py::test_b"],
        ["toy/test_it.py@shard=2::test_b"],
        ["toy/test_it.py@shard=2", "--", "-k", "test_b"],
        ["--debug", "toy/test_it.py", "--", "-k", "test_b"],
    ):
        repo.pants("test", "--force", *arguments)
        assert [name for _, _, name in ran(log)] == ["test_it.py::test_b"]


def test_a_sharded_gpu_file_fails_only_if_all_of_it_skips(repo, tmp_path):
    code = "import pytest\ndef test_a(): pytest.skip()\ndef test_b(): {}"
    files = {"test_some.py": code.format("pass"), "test_none.py": code.format("pytest.skip()")}
    project(repo, tmp_path / "log", files, "shards=2, devices=1", stacks=["cuda"])
    repo.program("nvidia-smi", nvidia_smi(gpus("H100")))
    repo.pants("test", "toy/test_some.py")
    assert "no shard ran a case" in repo.pants("test", "toy/test_none.py", fails=True).output


def test_a_wrong_number_of_shards_is_refused(repo, tmp_path):
    project(repo, tmp_path / "log", {"test_it.py": ""})
    build = repo.root / "toy/BUILD"
    build.write_text(build.read_text().replace("extra_env_vars", "shards=0, extra_env_vars"))
    assert "Give 1 to 256" in repo.pants("test", "toy::", fails=True).output


def test_the_last_failure_and_the_longest_start_early_and_no_key_changes(repo, tmp_path):
    log, files = tmp_path / "log", {f"test_{n}.py": sleeping(0) for n in range(22)}
    project(repo, log, {**files, "test_long.py": sleeping(2), "test_red.py": "def test(): 1 / 0"})
    repo.pants("test", "toy::", fails=True)
    ran(log)
    repo.pants("test", "toy::", fails=True)
    assert [name for _, _, name in ran(log)] == ["test_red.py::test"]
    repo.write({"toy/conftest.py": f"{LOGGING}\n# {tmp_path}"})
    repo.pants(ONE_AT_A_TIME, "test", "toy::", fails=True)
    # Pants may swap neighbours.
    assert {"test_red.py::test", "test_long.py::test"} < {name for _, _, name in ran(log)[:6]}


def test_devices_get_process_slots_of_their_own(repo, tmp_path):
    log, cores = tmp_path / "log", len(os.sched_getaffinity(0))
    # Each of these ends only once all have started.
    meeting = f"""
        import os, time
        def test():
            os.makedirs("{tmp_path}/here/" + __name__)
            while len(os.listdir("{tmp_path}/here")) < {cores + 1}:
                time.sleep(0.05)
    """
    on_gpus = {f"test_gpu{n}.py": meeting for n in range(cores + 1)}
    on_cpus = {f"test_cpu{n}.py": sleeping(0.7) for n in range(cores + 2)}
    fields = "timeout=120, overrides={'test_gpu*': {'devices': 1}}"
    project(repo, log, on_gpus | on_cpus, fields, stacks=["cuda"])
    repo.program("nvidia-smi", nvidia_smi(gpus(*["H100"] * (cores + 1))))
    repo.pants("--no-pantsd", "test", "toy::")
    assert most_at_once([case for case in ran(log) if "cpu" in case[2]]) <= cores


def test_n_in_the_settings_limits_how_many_files_run_at_once(repo, tmp_path):
    option = "\ndef pytest_addoption(parser): parser.addoption('--numprocesses', dest='unused')"
    files = {f"test_{n}.py": sleeping(0.5) for n in range(3)}
    files["pytest.ini"] = "[pytest]\naddopts = --numprocesses=1"
    project(repo, tmp_path / "log", {**files, "conftest.py": LOGGING + option})
    repo.pants("test", "toy::")
    assert most_at_once(ran(tmp_path / "log")) == 1


def test_the_compilation_cache_is_in_the_store_and_has_a_field(repo, tmp_path):
    code = "import os\ndef test(): assert ('GUSSET_COMPILATION_CACHE' in os.environ) is {}"
    files = {"test_on.py": code.format(True), "test_off.py": code.format(False)}
    project(
        repo, tmp_path / "log", files, "overrides={'test_off.py': {'compilation_cache': False}}"
    )
    repo.pants("test", "toy::")
    assert json.loads(repo.gusset("cache", "info", "--json").stdout)["kinds"]["compiled"]["bytes"]


def test_the_fork_server_is_restarted_and_does_not_outlive_pants(repo, tmp_path):
    def servers():
        found = set()
        for file in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                if re.search(rf"{repo.home}.*fork_server.py\0\d+\0".encode(), file.read_bytes()):
                    found.add(os.getsid(int(file.parent.name)))  # Its forks are in its session.
        return found

    project(repo, tmp_path / "log", {"test_it.py": sleeping(0)})
    repo.pants("test", "toy::")
    (server,) = servers()
    os.kill(server, signal.SIGKILL)
    repo.pants("test", "--force", "toy::")
    (restarted,) = servers()
    assert restarted != server
    repo.pants("--no-pantsd", "test", "--force", "toy::")
    wait_for(lambda: servers() == {restarted}, "the server of a Pants that has ended")


def test_a_cancelled_test_leaves_no_temporary_files(repo, tmp_path):
    note = tmp_path / "home"
    text = f"import os, time\ndef test():\n    os.symlink(os.environ['HOME'], {str(note)!r})\n"
    project(repo, tmp_path / "log", {"test_it.py": f"{text}    time.sleep(600)\n"})
    pants = repo.start("./pants", "test", "toy::")
    wait_for(note.exists, "the test")
    pants.send_signal(signal.SIGINT)
    pants.communicate()
    wait_for(lambda: not note.exists(), "its home to go", 20)
