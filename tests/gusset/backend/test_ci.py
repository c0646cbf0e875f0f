"""Results files, lanes and tailor, with real Pants and a scripted nvidia-smi."""

import json
import re
import uuid

from tests.support.gpus import gpus, nvidia_smi

BUILD = """
    accelerator_stack(name="cpu", accelerator="cpu")
    accelerator_stack(name="cuda", accelerator="cuda13", waive=["runtime"])
    accelerator_tests(
        stacks=[":cuda"],
        overrides={"test_gpu.py": {"devices": 2}, "test_late.py": {"tags": ["nightly"]}},
    )
"""
GPU, CPU, LATE = (f"toy/test_{name}.py@stack=cuda" for name in ("gpu", "cpu", "late"))


def declare(repo):
    test = f"import time\ndef test_it(): time.sleep(0.1)\n# {uuid.uuid4()}\n"
    files = {f"toy/test_{name}.py": test for name in ("gpu", "cpu", "late")}
    repo.write({"toy/BUILD": BUILD, **files})
    repo.lock("cuda")


def report(repo, *flags, **options):
    output = repo.gusset("report", *flags, **options).output
    status = json.loads((repo.root / "dist/report/status.json").read_text())
    tests = {t["target"]: (t["outcome"], t["hardware"], t["cache"]) for t in status["tests"]}
    return status, tests, output


def test_each_run_is_recorded_whether_it_is_cold_warm_or_cut_short(repo):
    declare(repo)
    repo.pants("test", "toy:")
    status, tests, output = report(repo, "--check", fails=True)
    assert tests == {CPU: ("passed", "CPU", ""), GPU: ("not run", "GPU", "")}
    assert status["state"] == "incomplete" and "Left out as nightly, and not counted: 1" in output

    repo.program("nvidia-smi", nvidia_smi(gpus("L4", "L4")))
    for cache in ("", "local"):
        repo.pants("test", "toy:")
        status, tests, _ = report(repo, "--check")
        assert tests == {CPU: ("passed", "CPU", "local"), GPU: ("passed", "NVIDIA L4", cache)}
    assert 0.2 <= status["device_seconds_saved"] < 10

    repo.write({"toy/test_cpu.py": "def test_it(): assert '<b>' == ''"})
    repo.pants("test", CPU, fails=True)
    assert report(repo)[0]["state"] == "failed"
    assert "&lt;b&gt;" in (repo.root / "dist/report/index.html").read_text()

    (repo.root / "toy/locks/cuda/linux-amd64.txt").unlink()
    repo.pants("test", CPU, fails=True)
    status, tests, _ = report(repo)
    assert (status["state"], tests[CPU][0]) == ("failed", "no result")


def test_a_change_starts_only_the_lanes_that_it_needs(repo, tmp_path):
    declare(repo)
    repo.commit()

    def lanes(*flags):
        text = repo.gusset("matrix", *flags).stdout
        (tmp_path / "lanes.json").write_text(text)
        return {lane["name"]: lane for lane in json.loads(text)["include"]}

    repo.write({"toy/README.md": "Words"})
    assert lanes("--changed-since=HEAD", "--") == {}
    assert lanes("--nightly", "--tag=-gpu", "toy:")["cpu"]["targets"] == [CPU, LATE]
    assert "selects no test" in repo.gusset("matrix", "--with-image", "toy:", fails=True).output
    everything = {"PANTS_GUSSET_CI_GLOBAL_INPUTS": "['toy/*.md']"}
    repo.git("add", "toy/README.md")
    assert GPU in repo.gusset("matrix", "--changed-since=HEAD", **everything).stdout
    repo.write({"toy/pytest.ini": "[pytest]"})
    repo.git("add", "toy/pytest.ini")
    assert "gpu" in lanes("--changed-since=HEAD")
    repo.write({"toy/gone.py": ""})
    repo.commit()
    repo.git("rm", "-q", "toy/gone.py")
    assert "gpu" in lanes("--changed-since=HEAD")
    repo.commit()
    assert "fetch-depth" in repo.gusset("matrix", "--changed-since=nowhere", fails=True).output

    repo.write({"toy/test_gpu.py": "def test_it(): pass"})
    assert lanes("--declared-runners", "--changed-since=HEAD").keys() == {"cpu"}
    (lane,) = lanes("--changed-since=HEAD").values()
    assert (lane["runner"], lane["targets"]) == (["self-hosted", "gpu"], [GPU])
    expected = f"--lanes={tmp_path / 'lanes.json'}"
    assert "The lane gpu never reported" in report(repo, expected, "--check", fails=True)[2]
    assert "needs 2 GPUs" in repo.gusset("lane", json.dumps(lane), fails=True).output
    repo.program("nvidia-smi", nvidia_smi(gpus("L4", "L4")))
    repo.gusset("lane", json.dumps(lane), "--test-force")
    assert report(repo, expected, "--check")[1] == {GPU: ("passed", "NVIDIA L4", "")}


def test_a_file_that_requirements_include_selects_every_test(repo):
    declare(repo)
    stack = 'accelerator_stack(name="more", accelerator="cpu", requirement_files=["top.in"])'
    files = {"top.in": "-r deep/a.lst", "deep/a.lst": "-c ../b.lst", "b.lst": "", "BUILD": stack}
    repo.write({f"toy/more/{name}": text for name, text in files.items()})
    repo.commit()
    repo.write({"toy/more/b.lst": "numpy<3"})
    result = repo.gusset("matrix", "--changed-since=HEAD")
    assert "toy/more/b.lst changed" in result.output and GPU in result.stdout


def test_a_workload_s_metrics_reach_the_page_from_the_cache_too(repo):
    workload = """
        workload_test(
            name="train", stack=":cpu", nodes=2, steps=3,
            metrics={"loss": {"better": "lower", "pattern": "step {step} loss {number}"}},
            command=["python", "-c", "for n in 0, 1, 2: print('step', n, 'loss', 3 - n)"],
        )
    """
    repo.write(
        {"toy/BUILD": f'accelerator_stack(name="cpu", accelerator="cpu")\n{workload.strip()}'}
    )
    repo.lock("cpu")
    for _ in range(2):
        repo.pants("test", "toy:train")
    assert list(report(repo, "--check")[1].values()) == [("passed", "CPU", "local")]
    assert "step 2: 1<" in (repo.root / "dist/report/index.html").read_text()


def test_tailor_proposes_sources_and_tests_on_the_nearest_stacks(repo):
    names = ("lib/code.py", "empty/__init__.py", "more/test_x.py", "more/conftest.py")
    tests = {f"toy/test_{name}.py": "" for name in ("gpu", "late")}
    repo.write({"toy/BUILD": BUILD, **tests, **{f"toy/{name}": "" for name in names}})
    repo.pants("tailor", "toy/more:")
    assert "accelerator_tests" not in (repo.root / "toy/more/BUILD").read_text()  # toy/ has them.
    (repo.root / "toy/more/BUILD").unlink()
    only_its_own = BUILD.replace("accelerator_tests(", 'accelerator_tests(sources=["test_*.py"], ')
    repo.write({"toy/BUILD": only_its_own})
    repo.pants("tailor", "toy::")
    written = {path.parent.name: path.read_text() for path in repo.root.glob("toy/*/BUILD")}
    assert {name: re.sub(r"\s", "", text) for name, text in written.items()} == {
        "lib": "python_sources()",
        "more": 'python_test_utils(name="test_utils",)'
        'accelerator_tests(name="tests",stacks=["toy:cuda",],)',
    }
    repo.pants("tailor", "--check", "toy::")


def test_help_teaches_every_target_field_option_and_goal(repo):
    known = json.loads(repo.pants("help-all").stdout)
    targets = [t for t in known["name_to_target_type_info"].values() if "gusset" in t["provider"]]
    scopes = [s for s in known["scope_to_help_info"].values() if "gusset" in s["provider"]]
    assert len(targets) >= 9 and len(scopes) >= 4
    texts = {each.get("alias") or each["scope"]: each["description"] for each in targets + scopes}
    texts |= {(t["alias"], f["alias"]): f["description"] for t in targets for f in t["fields"]}
    texts |= {o["env_var"]: o["help"] for s in scopes for o in s["basic"] + s["advanced"]}
    assert [name for name, text in texts.items() if len(text) < 15] == []
