import json
import os
import signal
import time
import uuid

from tests.support.gpus import gpus, nvidia_smi
from tests.support.stores import own_wheels
from tests.support.wheels import wheel

# Notes when it ran and on what.
SLEEPER = """
import json, os, time
def test_it():
    start = time.time()
    time.sleep({seconds})
    record = dict(os.environ, start=start, end=time.time(), name=__name__, pid=os.getpid())
    with open({log!r}, "a") as log:
        log.write(json.dumps(record) + "\\n")
"""


def declare(repo, files, fields="devices=1", requirements=()):
    stack = f'accelerator="cuda13", requirements={list(requirements)}'
    repo.write(
        {
            "toy/BUILD": f"""
                accelerator_stack(name="cuda", {stack}, waive=["runtime"])
                accelerator_tests(stacks=[":cuda"], {fields})
            """,
            **{f"toy/{name}.py": f"{text}\n# {uuid.uuid4()}" for name, text in files.items()},
        }
    )
    repo.lock("cuda")
    return [f"toy/{name}.py@stack=cuda" for name in files]


def records(log):
    return [json.loads(line) for line in log.read_text().splitlines()]


def test_the_key_has_the_model_and_driver_but_not_the_card(repo):
    files = dict.fromkeys(["test_gpu", "test_cpu"], "def test_it(): pass")
    on_gpu, on_cpu = declare(repo, files, 'overrides={"test_gpu.py": {"devices": 1}}')

    def outcomes(cards, **variables):
        repo.program("nvidia-smi", nvidia_smi(cards))
        result = repo.pants("test", "toy:", **variables)
        return result.outcome(on_gpu), result.outcome(on_cpu)

    assert outcomes(gpus("A100")) == ("ran", "ran")
    assert outcomes(gpus("H100")) == ("ran", "cached")
    assert outcomes(gpus("H100", driver="590.1")) == ("ran", "cached")
    assert outcomes(gpus("L4", "H100"), CUDA_VISIBLE_DEVICES="1") == ("cached", "cached")
    assert outcomes([]) == ("not run", "cached")
    assert len((repo.bin / "nvidia-smi.calls").read_text().splitlines()) == 5


def test_two_runs_share_two_gpus(repo, tmp_path):
    log, cards = tmp_path / "log", gpus("H100", "H100", "H100")
    repo.program("nvidia-smi", nvidia_smi(cards))
    sizes = {f"test_{n}": size for n, size in enumerate([0.25, 1, 0.25, 2] * 4)} | {"test_cpu": 0}
    overrides = {f"{name}.py": {"devices": size} for name, size in sizes.items()}
    files = dict.fromkeys(sizes, SLEEPER.format(seconds=0.3, log=str(log)))
    tests = declare(repo, files, f'overrides={overrides}, extra_env_vars=["CUDA_VISIBLE_DEVICES"]')
    # The second has no daemon, since that serves one run at a time.
    runs = [
        repo.start(
            "./pants",
            "--no-pantsd",
            "--process-execution-local-parallelism=8",
            "test",
            *tests[8:],
            CUDA_VISIBLE_DEVICES="2,1",
        )
    ]
    while not log.exists() and runs[0].poll() is None:
        time.sleep(0.05)
    runs.append(repo.start("./pants", "test", *tests[:8], CUDA_VISIBLE_DEVICES="1,2"))
    outputs = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], outputs

    ran = {record["name"].rpartition(".")[2]: record for record in records(log)}
    assert ran.keys() == sizes.keys() and ran.pop("test_cpu")["CUDA_VISIBLE_DEVICES"] == ""
    for name, record in ran.items():
        devices = record["CUDA_VISIBLE_DEVICES"].split(",")
        assert (
            len(set(devices) & {card["uuid"] for card in cards[1:]})
            == len(devices)
            == max(sizes[name], 1)
        )
        assert record.get("XLA_PYTHON_CLIENT_MEM_FRACTION") == (
            "0.225" if sizes[name] < 1 else None
        )
        for device in devices:
            beside = [
                min(sizes[other], 1)
                for other, each in ran.items()
                if device in each["CUDA_VISIBLE_DEVICES"]
                and each["start"] <= record["start"] < each["end"]
            ]
            assert sum(beside) <= 1


def test_waiting_costs_no_timeout_starves_no_cpu_test_and_ends_with_the_holder(repo, tmp_path):
    log, pid = tmp_path / "log", tmp_path / "pid"
    repo.program("nvidia-smi", nvidia_smi(gpus("H100")))
    holder = f"""
import pathlib, subprocess, time
def test_it():
    worker = subprocess.Popen(["sleep", "600"], start_new_session=True)
    pathlib.Path({str(pid)!r}).write_text(str(worker.pid))
    time.sleep(600)
"""
    quick = SLEEPER.format(seconds=0, log=str(log))
    files = {
        "test_holder": holder,
        **dict.fromkeys(["test_a", "test_b", "test_c", "test_z"], quick),
    }
    overrides = {"test_holder.py": {"timeout": 600}, "test_z.py": {"devices": 0, "timeout": 60}}
    holding, *others = declare(repo, files, f"devices=1, timeout=6, overrides={overrides}")
    first = repo.start("./pants", "--no-pantsd", "test", holding)
    try:
        while not pid.exists() and first.poll() is None:
            time.sleep(0.05)
        second = repo.start("./pants", "test", *others)
        while not log.exists() and second.poll() is None:
            time.sleep(0.05)
        time.sleep(6.5)
        assert [record["name"][-6:] for record in records(log)] == ["test_z"]
    finally:
        os.kill(first.pid, signal.SIGKILL)
    output = second.communicate()[0]
    assert second.returncode == 0 and "is waiting for 1 x NVIDIA H100" in output, output
    assert len(records(log)) == 4 and not os.path.exists(f"/proc/{pid.read_text()}/cwd")


def test_a_run_in_which_nothing_ran_is_not_green(repo):
    files = dict.fromkeys(["test_one", "test_hopper"], "def test_it(): pass")
    overrides = {"test_hopper.py": {"min_compute_capability": "9.0", "min_memory_gb": 80}}
    one, hopper = declare(repo, files, f"devices=1, overrides={overrides}")
    assert repo.pants("test", "--shard=0/1", "toy:").outcome(one) == "not run"
    asked = repo.pants("--tag=gpu", "test", "--report", "toy:", fails=True)
    assert asked.outcome(one) == asked.outcome(hopper) == "not run"
    assert "it could run none of the tests that it asked for" in asked.output
    assert [case[0].tag for case in repo.cases()] == ["skipped"] * 2

    repo.program("nvidia-smi", nvidia_smi(gpus("A100")))
    some = repo.pants("--tag=gpu", "test", "toy:")
    assert (some.outcome(one), some.outcome(hopper)) == ("ran", "not run")
    assert (
        "at least 80 GB and compute capability 9.0, but this machine has 1 x NVIDIA A100"
        in some.output
    )
    repo.pants("--tag=gpu", "test", "--shard=0/1", hopper)
    repo.pants("--tag=gpu", "test", hopper, fails=True)
    none = repo.pants("--tag=gpu", "--tag=tpu", "test", "toy:", fails=True)
    assert "--tag=gpu --tag=tpu leaves no test" in none.output
    repo.pants("--tag=tpu", "test", "--shard=0/1", "toy:")
    assert "Name its directory" in repo.pants("--tag=gpu", "test", "toy:toy", fails=True).output
    strict = repo.pants("--gusset-missing-hardware=fail", "test", "toy:", fails=True)
    assert (strict.outcome(one), strict.outcome(hopper)) == ("cached", "failed")


def test_another_backends_test_excuses_an_empty_run_only_if_the_tags_match_it(repo):
    declare(repo, {"test_one": "def test_it(): pass"})
    build = 'python_test(name="it", source="test_it.py", tags=["smoke"])'
    repo.write({"toy/other/BUILD": build, "toy/other/test_it.py": ""})
    repo.pants("--tag=tpu,smoke", "test", "toy:")
    for tags in (["--tag=tpu", "--tag=smoke"], ["--tag=tpu,smoke", "--tag=-smoke"]):
        assert "leaves no test" in repo.pants(*tags, "test", "toy:", fails=True).output


def test_a_gpu_test_that_used_no_gpu_fails(repo):
    repo.program("nvidia-smi", nvidia_smi(gpus("H100")))
    fallback = "import sys\nsys.modules['jax'] = type('J', (), dict(default_backend=lambda: '{}'))"
    skip = "import pytest\ndef test_skip(): pytest.skip()"
    files = {
        "test_skips": skip,
        "test_module": "import pytest\npytest.skip(allow_module_level=True)",
        "test_subtests": f"{skip}\ndef test_it(subtests):\n with subtests.test(): pytest.skip()",
        "test_cpu": f"{fallback.format('cpu')}\ndef test_it(): pass",
        "test_gpu": f"{fallback.format('gpu')}\n{skip}\ndef test_it(): pass",
    }
    tests = declare(repo, files)
    for last in ("ran", "cached"):
        result = repo.pants("test", "--report", "toy:", fails=True)
        assert list(map(result.outcome, tests)) == ["failed"] * 4 + [last]
    assert sorted(
        error.get("message") for case in repo.cases() for error in case.iter("error")
    ) == [
        "this is a GPU test, but JAX fell back to the CPU.",
        "this is a GPU test, but every case in toy/test_module.py skipped.",
        "this is a GPU test, but every case in toy/test_skips.py skipped.",
        "this is a GPU test, but every case in toy/test_subtests.py skipped.",
    ]


def test_a_fallback_in_a_worker_or_a_subprocess_fails_too(repo, index):
    repo.program("nvidia-smi", nvidia_smi(gpus("H100")))
    cuda = "class cuda:\n    is_available = is_initialized = staticmethod(lambda: False)"
    index.add(wheel("torch", files={"torch.py": cuda}), *own_wheels("pytest-xdist"))
    files = {
        "test_worker": "import torch\ndef test_it(): pass",
        "test_launcher": "def test_it(): pass\ndef in_a_subprocess(): import torch",
    }
    declare(repo, files, requirements=["torch", "pytest-xdist"])
    output = repo.pants("test", "toy:", "--", "-n1", fails=True).output
    assert "cannot use CUDA and fell back" in output and "any process that imported it" in output


def test_an_old_driver_fails_before_any_download_and_doctor_says_why(repo, index):
    index.add(big := wheel("big", files={"big.py": f"# {uuid.uuid4()}"}))
    (test,) = declare(repo, {"test_it": "import big"}, requirements=["big"])
    repo.program("nvidia-smi", nvidia_smi(gpus("H100", driver="550.54.15")))
    index.requests.clear()
    result = repo.pants("test", "toy:", fails=True)
    assert result.outcome(test) == "failed" and big.filename not in index.downloads()
    problem = "CUDA 13 needs NVIDIA driver 580 or later, and this machine has 550.54.15"
    assert f"toy:cuda: {problem}" in result.output

    report = json.loads(repo.gusset("doctor", "--json", fails=True).stdout)
    assert [device["compute_capability"] for device in report["devices"]] == ["9.0"]
    checks = {check["check"]: check for check in report["checks"]}
    assert checks.keys() >= {"driver", "shm", "disk", "container runtime", "remote cache"}
    assert checks["stack toy:cuda"]["detail"] == problem
    assert all(check["fix"] for check in report["checks"] if check["status"] != "ok")
