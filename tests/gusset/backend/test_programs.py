"""`run FILE` and `repl`."""

import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.gpus import gpus, nvidia_smi
from tests.support.repo import OTHER_PANTS
from tests.support.wheels import wheel

ONLY_OUR_LAUNCHER = "Only ./pants hands its place to the program."
REPORT = """
import json, os, subprocess, sys
import alpha, lab.parts
print(json.dumps({
    "arguments": sys.argv[1:], "input": sys.stdin.read(), "cwd": os.getcwd(), "prefix": sys.prefix,
    "alpha": alpha.VERSION, "parts": lab.parts.__file__, "data": lab.parts.DATA,
    "script": subprocess.getoutput("alpha"), "platforms": os.environ.get("JAX_PLATFORMS"),
}))
"""
LAB = {
    "src/lab/__init__.py": "",
    "src/lab/parts.py": """
        from pathlib import Path
        DATA = Path(__file__).with_name("table.txt").read_text()
    """,
    "src/lab/table.txt": "a table",
}
WAITS = """
import os, signal, sys
signal.signal(signal.SIGTERM, lambda *_: sys.exit(42))
print("on", os.environ.get("CUDA_VISIBLE_DEVICES"), os.environ.get("JAX_PLATFORMS"), flush=True)
sys.stdin.read()
"""


def alpha(version):
    files = {"alpha.py": f"VERSION = {version!r}\ndef main(): print('a script')"}
    return wheel("alpha", version, files, scripts={"alpha": "alpha:main"})


@pytest.fixture(autouse=True)
def served(index):
    index.add(alpha("1.0"), alpha("2.0"))


@pytest.fixture
def start(repo):
    """Starts ./pants with an open standard input, and ends what is left after the test."""
    started = []

    def start(*arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        command = ["./pants", *arguments]
        started.append(subprocess.Popen(command, cwd=repo.root, env=repo.environ, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def line_with(process, text):
    return next(line for line in map(bytes.decode, process.stdout) if text in line).strip()


def test_a_file_runs_in_the_workspace_on_the_virtualenv_of_the_tests(repo, tmp_path):
    test = f"import sys\ndef test_it(): open({str(tmp_path / 'prefix')!r}, 'w').write(sys.prefix)"
    files = {**LAB, "report.py": REPORT, "test_it.py": test}
    targets = "accelerator_tests(stacks=[':cpu'])\npython_sources(name='code')"
    repo.declare(files, ["alpha==1.0"], targets)
    repo.pants("test", "toy:")
    arguments = ["a b", "", "$HOME", "{chroot}", "--help", "line\nbreak"]
    result = repo.pants("run", "toy/report.py", "--", *arguments, stdin="piped", PYTHONPATH="/none")
    assert json.loads(result.stdout) == {
        "arguments": arguments,
        "input": "piped",
        "cwd": str(repo.root),
        "prefix": (tmp_path / "prefix").read_text(),
        "alpha": "1.0",
        "parts": str(repo.root / "toy/src/lab/parts.py"),
        "data": "a table",
        "script": "a script",
        "platforms": "cpu",
    }

    # Pants itself runs it from a copy, and when it is named by an address.
    sandboxed = "python_source(name='code', source='report.py', run_goal_use_sandbox=True)"
    repo.declare(files, ["alpha==1.0"], f"accelerator_tests(stacks=[':cpu'])\n{sandboxed}")
    for spec in ("toy/report.py", "toy:code"):
        seen = json.loads(repo.pants("run", spec, "--", "a b", stdin="piped").stdout)
        assert (seen["arguments"], seen["input"], seen["data"]) == (["a b"], "piped", "a table")
        assert seen["parts"] != str(repo.root / "toy/src/lab/parts.py")


def test_a_part_of_a_package_runs_as_a_module_and_own_code_comes_first(repo):
    files = {
        **LAB,
        "src/lab/random.py": "raise SystemExit('It hid the standard library.')",
        "src/lab/main.py": "import random, alpha\nfrom . import parts\nprint(alpha.VERSION)",
        "src/alpha.py": "VERSION = 'ours'",
        "scripts/helper.py": "",
        "scripts/my-tool.py": "import helper\nraise SystemExit(7)",
    }
    repo.declare(files, ["alpha"], "")
    assert repo.pants("run", "toy/src/lab/main.py").stdout == "ours\n"
    assert repo.pants("run", "toy/scripts/my-tool.py", fails=True).status == 7


def test_the_stack_is_the_targets_or_the_default(repo):
    show = "import alpha; print(alpha.VERSION)"
    repo.write(
        {
            "toy/BUILD": """
                accelerator_stack(name="one", accelerator="cpu", requirements=["alpha==1.0"])
                accelerator_stack(name="two", accelerator="cpu", requirements=["alpha==2.0"])
                python_sources(overrides={"second.py": {"stack": ":two"}})
            """,
            "toy/plain.py": show,
            "toy/second.py": show,
        }
    )
    repo.lock("one", "two")
    assert "[gusset].default_stack" in repo.pants("run", "toy/plain.py", fails=True).output
    assert "several stacks: toy:one, toy:two" in repo.pants("repl", "toy:", fails=True).output
    default = "--gusset-default-stack=toy:one"
    assert repo.pants(default, "run", "toy/plain.py").stdout == "1.0\n"
    assert repo.pants(default, "run", "toy/second.py").stdout == "2.0\n"
    assert repo.pants(default, "repl", stdin="import toy.plain").stdout == "1.0\n"
    assert repo.pants("repl", "toy/second.py", stdin=show).stdout == "2.0\n"
    assert repo.pants("repl", "toy:one", stdin="import toy.second").stdout == "1.0\n"
    output = repo.pants(default, "repl", "--shell=ipython", fails=True).output
    assert "needs IPython, which toy:one lacks" in output


def test_pex_can_have_both_goals_back(repo, index):
    repo.write({"toy/BUILD": "python_sources()", "toy/a.py": ""})
    assert "this repository has none" in repo.pants("run", "toy/a.py", fails=True).output
    flags = ("--gusset-run-with-pex", f"--pex-cli-url-template={index.origin}/pex")
    for goal in ("run", "repl"):
        assert "Pants downloads Pex" in repo.pants(*flags, goal, "toy/a.py", fails=True).output


def test_devices_are_leased_until_the_program_ends_and_signals_reach_it(repo, index, start):
    index.add(wheel("huge"))
    stack = 'accelerator_stack(name="cuda", accelerator="cuda13", requirements=["huge"])'
    repo.write({"toy/BUILD": f"{stack}\npython_sources()", "toy/waits.py": WAITS})
    repo.lock("cuda")
    store, installed = Path(repo.environ["GUSSET_CACHE"]), "v1/envs/*/lib/*/site-packages/huge*"
    output = repo.pants("--gusset-devices=1", "run", "toy/waits.py", fails=True).output
    assert "needs 1 GPU" in output and not any(store.glob(installed))
    output = repo.pants("run", "toy/waits.py").output
    assert any(store.glob(installed))
    assert "no GPU, so toy/waits.py runs on the CPU" in output and "on None cpu" in output

    (card,) = cards = gpus("H100")
    repo.program("nvidia-smi", nvidia_smi(cards))
    assert repo.pants("run", "toy/waits.py").stdout == "on None None\n"
    assert repo.pants("--gusset-devices=0", "run", "toy/waits.py").stdout == "on  cpu\n"
    for count, error in (("2", "needs 2 GPUs, but this machine has 1"), ("-1", "a whole number")):
        result = repo.pants(f"--gusset-devices={count}", "run", "toy/waits.py", fails=True)
        assert error in result.output

    if OTHER_PANTS:
        assert card["uuid"] in repo.pants("--gusset-devices=1", "run", "toy/waits.py").stdout
        pytest.skip(ONLY_OUR_LAUNCHER)
    first = start("--gusset-devices=1", "run", "toy/waits.py")
    assert card["uuid"] in line_with(first, "on GPU")
    # The daemon is free, or this could not even start to wait.
    second = start("--gusset-devices=1", "run", "toy/waits.py")
    line_with(second, "toy/waits.py is waiting for 1 x NVIDIA H100")
    first.terminate()
    assert first.wait() == 42
    assert card["uuid"] in line_with(second, "on GPU")
    second.send_signal(signal.SIGUSR1)
    assert second.wait() == -signal.SIGUSR1


@pytest.mark.skipif(bool(OTHER_PANTS), reason=ONLY_OUR_LAUNCHER)
def test_the_repl_has_the_terminal_and_outlives_ctrl_c(repo):
    repo.declare(LAB, targets="")
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    command = ["setsid", "--ctty", "./pants", "repl"]
    repl = subprocess.Popen(command, cwd=repo.root, env=repo.environ, **streams)
    os.close(theirs)

    def answer(keys, expected):
        os.write(ours, keys)
        seen = b""
        while expected not in seen:
            seen += os.read(ours, 4096)

    try:
        answer(b"", b">>> ")
        answer(b"import lab.parts, time; print(lab.parts.DATA); time.sleep(600)\n", b"a table")
        answer(b"\x03", b"KeyboardInterrupt")
        os.write(ours, b"raise SystemExit(len(lab.parts.DATA))\n")
        assert repl.wait() == 7
    finally:
        repl.kill()
        os.close(ours)
