import json
import signal
import time

import pytest

from tests.support.gpus import gpus, nvidia_smi
from tests.support.stores import OUTER
from tests.support.tools import wait_for
from tests.support.workloads import (
    ONE_MISBEHAVES,
    SECRET,
    check_probe,
    directory_of,
    probe_row,
    python,
    run_name,
    sleepers,
)


def declare(repo, matrix, accelerator="cpu", **fields):
    settings = "".join(f"{name}={value!r}, " for name, value in fields.items())
    stack = f'accelerator_stack(name="s", accelerator="{accelerator}", waive=["runtime"])'
    workload = f'workload_test(name="w", stack=":s", {settings} matrix={matrix!r})'
    repo.write({"toy/BUILD": f"python_sources()\n{stack}\n{workload}", "toy/__init__.py": ""})
    repo.lock("s")


def test_ranks_get_their_variables_and_a_pass_is_cached(repo, tmp_path):
    declare(repo, {"a": probe_row(), "b": probe_row(), "one": {"entry_point": "toy.main"}})
    repo.write({"toy/main.py": f"import toy.library  # {tmp_path}", "toy/library.py": ""})
    assert repo.pants(
        "--tag=multinode", "--tag=workload", "--tag=cpu", "list", "toy:"
    ).stdout.split() == ["toy:w#a", "toy:w#b"]
    results = set(repo.root.glob("dist/results/*"))
    dry = repo.pants("--gusset-dry-run", "test", "toy:w#a")
    assert set(repo.root.glob("dist/results/*")) == results
    assert dry.stdout.count("TOKEN=***") == 2 and not directory_of(repo, "a").exists()
    for outcome in ("ran", "cached"):
        result = repo.pants("test", "--report", "toy:", TOKEN=SECRET)
        assert {result.outcome(f"toy:w#{row}") for row in ("a", "b", "one")} == {outcome}
    first, second = (check_probe(directory_of(repo, row))[0] for row in "ab")
    assert first["MASTER_PORT"] != second["MASTER_PORT"] and first["JAX_NUM_CPU_DEVICES"] == "1"
    assert [len(case) for case in repo.cases()] == [0, 0, 0]
    repo.commit()
    repo.write({"toy/library.py": "# An edit"})
    assert "toy:w#a" not in repo.pants("--changed-since=HEAD", "test").output


def test_nodes_split_the_leased_gpus(repo):
    declare(repo, {"a": probe_row(), "big": probe_row(nodes=4, artifacts={})}, "cuda13")
    cards = gpus(*["H100"] * 4)
    repo.program("nvidia-smi", nvidia_smi(cards))
    result = repo.pants("--tag=gpu", "test", "toy:", TOKEN=SECRET)
    assert (result.outcome("toy:w#a"), result.outcome("toy:w#big")) == ("ran", "not run")
    seen = [record["CUDA_VISIBLE_DEVICES"] for record in check_probe(directory_of(repo, "a"))]
    assert seen[::2] == seen[1::2] and ",".join(seen[::2]) == ",".join(c["uuid"] for c in cards)


@pytest.mark.parametrize(
    ("misdeed", "per_device", "cause"),
    [
        ("os.kill(os.getpid(), 9)", False, "Rank 1 (on node 1) was killed by SIGKILL"),
        ("sys.exit(3)", True, "Rank 3 (on node 1) exited with code 3"),
        ("sys.exit(0)", True, "with ranks 0, 1, 2 still running; rank 3 had exited with 0"),
    ],
)
def test_one_rank_ends_the_run_and_is_named(repo, misdeed, per_device, cause):
    stale, notes = (directory_of(repo, "a") / name for name in ("rank-9.log", "NOTES.md"))
    notes.parent.mkdir(parents=True, exist_ok=True)
    for path in (stale, notes):
        path.touch()
    row = {"command": python(ONE_MISBEHAVES, misdeed), "process_per_device": per_device}
    declare(repo, {"a": row}, nodes=2, devices=2, timeout=6 if "still" in cause else 600)
    output = repo.pants("test", "toy:w", fails=True).output
    assert cause in output and not sleepers(run_name(output))
    assert (directory_of(repo, "a") / "rank-0.log").read_text().startswith("started 0")
    assert notes.exists() and not stale.exists()


def test_logs_are_live_and_ctrl_c_leaves_no_process(repo):
    declare(
        repo,
        {"a": {"command": python(ONE_MISBEHAVES, "print('name', os.environ['GUSSET_RUN'])")}},
        nodes=2,
    )
    pants, log = repo.start("./pants", "test", "toy:w"), directory_of(repo, "a") / "rank-1.log"
    wait_for(lambda: log.exists() and "name" in log.read_text(), "the log")
    name = run_name(log.read_text())
    assert len(sleepers(name)) == 6
    time.sleep(1.5)
    pants.send_signal(signal.SIGINT)
    assert "logs to dist/workloads/toy.w@a/rank-{0..1}.log" in pants.communicate()[0]
    wait_for(lambda: not sleepers(name), "the ranks to die", 20)


def test_a_baseline_is_made_held_to_and_kept_for_each_hardware(repo, tmp_path):
    (speed := tmp_path / "speed").write_text("100")
    program = f"print('rate', open({str(speed)!r}).read())"
    metric = {"pattern": "rate {number}", "better": "higher", "unit": "GB/s", "baseline": "bounds"}
    declare(
        repo, {"a": {"command": python(program)}}, "cuda13", devices=1, metrics={"rate": metric}
    )
    for model in ("A100", "H100"):
        repo.program("nvidia-smi", nvidia_smi(gpus(model)))
        assert "Run ./gusset baseline 'toy:w#a'" in repo.pants("test", "toy:w", fails=True).output
        assert (
            "rate: 100 GB/s (from 98.5 to 101.5)"
            in repo.gusset("baseline", "--runs=2", "toy:w#a").stdout
        )
    assert repo.pants("test", "toy:w").outcome("toy:w#a") == "ran"
    stored = repo.root / "toy/baselines/w.a.json"
    text = stored.read_text()
    assert [each["hardware"][:17] for each in json.loads(text)["baselines"]] == [
        "1 x 1 NVIDIA A100",
        "1 x 1 NVIDIA H100",
    ]

    speed.write_text("90")
    assert (
        "expected at least 98.5 GB/s" in repo.pants("test", "--force", "toy:w", fails=True).output
    )
    once = str(directory_of(repo, "a") / "result.json")
    assert (
        "need 2 different runs" in repo.gusset("baseline", "--from", once, once, fails=True).output
    )
    speed.write_text("nan")
    assert "no baseline was changed" in repo.gusset("baseline", "toy:w#a", fails=True).output
    assert stored.read_text() == text
    stored.write_text(text[:-20])
    assert "toy/baselines/w.a.json is damaged" in repo.pants("test", "toy:w", fails=True).output


def test_outputs_are_copied_to_the_artifact_url(repo, tmp_path):
    declare(repo, {"a": probe_row()})
    # fsspec comes from the machine's index, into the store that outlasts this test.
    real = {"GUSSET_CACHE": str(OUTER.root.parent), "PANTS_GUSSET_INDEX_URL": "", "TOKEN": SECRET}
    assert (
        "Did you mean 'gs://'"
        in repo.pants("--gusset-artifact-url=gcs://a", "test", "toy:w", fails=True, **real).output
    )
    repo.pants(f"--gusset-artifact-url=file://{tmp_path}/bucket", "test", "toy:w", **real)
    (run,) = (tmp_path / "bucket").iterdir()
    assert check_probe(run)[0]["GUSSET_RUN"] == run.name


@pytest.mark.parametrize(
    ("row", "flags", "message"),
    [
        ({"devices": 8, "mesh": {"fsdp": 3}}, (), "toy:w#a: `mesh`: fsdp 3 is 3, which does not"),
        ({"tpu_type": "v6e-12"}, (), "`tpu_type`: 'v6e-12' is no TPU type. Did you mean"),
        ({"nodez": 2}, (), "nodez"),
        ({"command": ["no-such-program"]}, (), "cannot run no-such-program"),
        ({}, ("--gusset-cluster=eks",), "--gusset-cluster names 'eks', which is not one"),
    ],
)
def test_bad_input(repo, row, flags, message):
    declare(repo, {"a": {}})
    build = repo.root / "toy/BUILD"
    build.write_text(build.read_text().replace("{}", repr({"command": ["true"], **row})))
    assert message in repo.pants(*flags, "test", "toy:w", fails=True).output


def test_a_workload_that_may_be_timed_has_no_compilation_cache(repo):
    code = "import os; print('cache =', int('GUSSET_COMPILATION_CACHE' in os.environ))"
    bounded = {"time": {"pattern": "cache = {number}", "better": "lower", "max": 5}}
    rows = {
        "plain": ({}, 1),
        "off": ({"compilation_cache": False}, 0),
        "timed": ({"metrics": bounded}, 0),
        "on": ({"metrics": bounded, "compilation_cache": True}, 1),
    }
    matrix = {name: {**own, "require_logs": [f"cache = {n}"]} for name, (own, n) in rows.items()}
    declare(repo, matrix, command=["python", "-c", code])
    result = repo.pants("test", "--force", "toy:")
    assert {result.outcome(f"toy:w#{name}") for name in rows} == {"ran"}
