import json
import time
import uuid

from tests.support.tools import free_port
from tests.support.wheels import wheel

A, B = "toy/test_a.py@stack=cpu", "toy/test_b.py@stack=cpu"


def declare(repo, files, fields="", requirements=("app", "other"), names=("app", "other")):
    # Pants's cache outlives a test, so make each test's sources its own.
    unique = {name: f"{text}\n# {uuid.uuid4()}\n" for name, text in files.items()}
    repo.write(
        {
            "toy/BUILD": f"""
                python_requirements(name="imports")
                python_sources(name="library", sources=["*.py", "!test_*.py"])
                files(name="data", sources=["*.txt"])
                accelerator_stack(name="cpu", accelerator="cpu", requirements={list(requirements)})
                accelerator_tests(stacks=[":cpu"], {fields})
            """,
            "toy/requirements.txt": "\n".join([*names, "pytest"]),
            "toy/library.py": "",
            **{f"toy/{name}": text for name, text in unique.items()},
        }
    )
    repo.lock("cpu")


def test_slices_caching_and_selection(repo, index):
    index.add(wheel("app", requires=["lib"]), wheel("lib"), wheel("other"))
    own = "import toy.library\ndef test_a(): pass"
    other = "import other\ndef test_b(): assert other.VERSION"
    declare(
        repo, {"library.py": "import app", "test_a.py": own, "test_b.py": other}, "slice_stack=True"
    )

    def outcomes(*arguments):
        result = repo.pants(*arguments)
        return result.outcome(A), result.outcome(B)

    assert outcomes("test", "toy:") == ("ran", "ran")
    assert outcomes("test", "toy:") == ("cached", "cached")
    assert outcomes("test", "--force", A) == ("ran", None)
    shards = [outcomes("test", f"--shard={number}/2", "toy:") for number in (0, 1)]
    assert [column.count("cached") for column in zip(*shards)] == [1, 1]

    repo.commit()
    assert outcomes("--changed-since=HEAD", "test") == (None, None)
    repo.write({"toy/library.py": f"import app  # {uuid.uuid4()}"})
    assert outcomes("--changed-since=HEAD", "test") == ("ran", None)

    repo.commit()
    index.add(wheel("other", "2.0"))
    repo.pants("generate-lockfiles", "--resolve=cpu", "--gusset-upgrade=other")
    assert outcomes("--changed-since=HEAD", "test") == ("cached", "ran")


def test_what_pants_users_expect_of_pytest(repo, index):
    index.add(wheel("app"), wheel("other"))
    test = """
import os, pathlib
def check_everything(answer):
    assert answer == "1.0"
    assert pathlib.Path("toy/data.txt").read_text().startswith("data")
    assert (os.environ["SET"], os.environ["COPIED"], os.environ["GLOBAL"]) == ("a $b", "c", "d")
    assert "PRIVATE" not in os.environ
    pathlib.Path("extra-output/note").write_text("kept")
    os.write(1, b"\\xff")
def check_failure(): assert 1 == 2
"""
    files = {
        "test_a.py": test,
        "conftest.py": "import app, pytest\n@pytest.fixture\ndef answer(): return app.VERSION",
        "pytest.ini": "[pytest]\npython_functions = check_*",
        "data.txt": "data",
    }
    declare(repo, files, 'dependencies=[":data"], extra_env_vars=["SET=a $b", "COPIED"]')
    command = ("test", "--report", "--extra-env-vars=GLOBAL=d", "toy:")
    result = repo.pants(*command, fails=True, COPIED="c", PRIVATE="x")
    assert result.outcome(A) == "failed" and "1 failed, 1 passed" in result.output
    assert {case.get("name"): len(case) for case in repo.cases()} == {
        "check_everything": 0,
        "check_failure": 1,
    }
    assert repo.pants(*command, "--", "-sk", "everything", COPIED="c").outcome(A) == "ran"
    assert [path.read_text() for path in repo.root.glob("dist/test/*/note")] == ["kept"]


def test_debug_gives_the_test_the_terminal(repo):
    declare(repo, {"test_a.py": "def test_a(): assert input() == 'typed'"}, requirements=[])
    assert "1 passed" in repo.pants("test", "--debug", A, "--", "-s", stdin="typed\n").output


def test_the_timeout_covers_the_test_and_not_its_set_up(repo, index):
    slow = wheel("app", files={"app.py": f"# {uuid.uuid4()}"})
    index.add(slow, wheel("other"))
    files = {
        "test_a.py": "import app, time\ndef test_a(): time.sleep(1)",
        "test_b.py": "import time\ndef test_stuck_here(): time.sleep(600)",
    }
    declare(repo, files, "timeout=5")
    index.before_reply = lambda path: path == index.path_of(slow) and time.sleep(6)
    result = repo.pants("test", "--report", "toy:", fails=True)
    assert (result.outcome(A), result.outcome(B)) == ("ran", "failed")
    assert "Timed out after 5 s" in result.output and "in test_stuck_here" in result.output
    assert "Preparing an environment" in result.output
    assert sorted(len(case.findall("error")) for case in repo.cases()) == [0, 1]


def test_a_test_that_exits_early_does_not_pass(repo):
    declare(repo, {"test_a.py": "import os\ndef test_a(): os._exit(0)"}, requirements=[])
    assert "no report" in repo.pants("test", A, fails=True).output


def test_an_import_that_the_stack_lacks(repo, index):
    index.add(wheel("app"))
    guarded = "try:\n    import other\nexcept ImportError:\n    other = None\n"
    files = {
        "library.py": "\nimport other",
        "test_a.py": "import toy.library",
        "test_b.py": f"{guarded}def test_b(): assert other is None",
        "test_c.py": "import unheard_of",
    }
    declare(repo, files, requirements=["app"])
    output = repo.pants("test", A, fails=True).output
    assert "toy/library.py:2 imports other, but the stack toy:cpu does not provide other" in output
    assert "./pants generate-lockfiles --resolve=cpu" in output
    assert repo.pants("test", B).outcome(B) == "ran"
    output = repo.pants("test", "toy/test_c.py", fails=True).output
    assert "toy/test_c.py:1 imports unheard_of, but the stack toy:cpu does not provide" in output


def test_imports_that_pants_alone_would_miss(repo, index):
    index.add(wheel("app", requires=["lib"]), wheel("lib"), wheel("other"), wheel("unused"))
    test = """
import importlib.util, app, pytest
import lib  # In the lock, but not in requirements.txt.
other = pytest.importorskip("other")
try:
    import os, absent
except ImportError:
    pass
# import os, unused
def test_a(): pass
"""
    names = ("app", "other", "unused")
    declare(
        repo,
        {"test_a.py": test, "test_b.py": "import lib\ndef test_b(): pass"},
        "slice_stack=True",
        names,
        (*names, "absent"),
    )
    output = repo.pants("test", "--report", "--output=all", "toy:").output
    assert output.count("1 passed") == 2 and "whole stack" not in output
    record, _ = json.loads(max(repo.root.glob("dist/results/*")).read_text())["tests"]
    assert set(record["slice"]) & {*names} == {"app", "other"}


def test_tags_and_tests_whose_hardware_is_missing(repo):
    repo.write(
        {
            "toy/BUILD": """
                accelerator_stack(name="cpu", accelerator="cpu")
                accelerator_stack(name="cuda", accelerator="cuda13")
                accelerator_tests(
                    stacks=[":cpu", ":cuda"],
                    tags=["mine"],
                    overrides={"test_a.py": {"devices": 3}},
                )
            """,
            "toy/test_a.py": "import os\ndef test_a(): assert os.getenv('CPU_NUM_DEVICES') == '3'",
            "toy/test_b.py": "import os\ndef test_b(): assert os.environ['JAX_PLATFORMS'] == 'cpu'",
        }
    )
    repo.lock("cpu", "cuda")
    on_gpu, b_on_cuda = "toy/test_a.py@stack=cuda", "toy/test_b.py@stack=cuda"
    assert repo.pants("--tag=gpu", "list", "toy:").stdout.split() == [on_gpu]
    assert set(repo.pants("--tag=cpu", "--tag=mine", "list", "toy:").stdout.split()) == {
        A,
        B,
        b_on_cuda,
    }
    assert repo.pants("--tag=-gpu", "test", "toy:").outcome(on_gpu) is None
    for _ in ("cold", "warm"):
        result = repo.pants("test", "--report", "toy:")
        assert [result.outcome(each) for each in (A, b_on_cuda, on_gpu)] == [
            "cached",
            "cached",
            "not run",
        ]
        assert "needs 3 GPUs" in result.output and "No devices were found" in result.output
    assert [case.get("name") for case in repo.cases() if case.findall("skipped")] == [on_gpu]


def test_remote_execution_is_refused_unless_it_is_for_other_targets(repo):
    targets = "accelerator_tests(stacks=[':cpu'])\nremote_environment(name='far')"
    repo.declare({"test_it.py": "def test_it(): pass"}, targets=targets)
    remote = ["--remote-execution"]
    remote += (
        f"--remote-{use}-address=grpc://127.0.0.1:{free_port()}" for use in ("store", "execution")
    )
    test = ("test", "toy/test_it.py")
    for daemon in ("--pantsd", "--no-pantsd"):
        output = repo.pants(daemon, *remote, *test, fails=True).output
        assert "`remote_execution` would send" in output and "File " not in output
    repo.pants("--no-pantsd", *remote, "--environments-preview-names={'far': 'toy:far'}", *test)
