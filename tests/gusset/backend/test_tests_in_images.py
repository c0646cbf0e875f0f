import signal
import uuid

import pytest

from tests.support import engines
from tests.support.registries import Registry
from tests.support.tools import wait_for
from tests.support.wheels import wheel

INSIDE = "toy/test_inside.py@stack=cpu"
TEST = """
import app, os, shutil, sys, toy.library
def test_it():
    print("app", app.VERSION, "token", os.environ["TOKEN"])
    assert os.environ["OWN"] and os.environ["CPU_NUM_DEVICES"] == "2"
    assert shutil.disk_usage("/dev/shm").total > 2**30 and not os.path.exists("/usr/bin/git")
    open("extra-output/note", "w").close()
"""


@pytest.fixture(scope="module")
def podman():
    with engines.engine("podman") as engine:
        yield engine


def declare(repo, index, version, test=TEST, fields='image=":image"'):
    index.add(wheel("app", version))
    repo.write(
        {
            "toy/BUILD": f"""
                python_sources()
                python_requirement(name="imports", requirements=["app"])
                debian_base(name="base", platforms=["linux/amd64", "linux/arm64"])
                accelerator_stack(name="cpu", accelerator="cpu", requirements=["app=={version}"])
                accelerator_image(name="image", stack=":cpu", base=":base", env={{"OWN": "1"}})
                accelerator_tests(name="tests", devices=2, secrets=["TOKEN"], {fields})
            """,
            "toy/library.py": "",
            "toy/test_inside.py": test,
        }
    )
    repo.lock("cpu")


def test_ours_then_an_outside_image_whose_tag_moves(repo, index, podman, tmp_path):
    repo.copy_base_lock()
    environ, text = {**podman.variables, "TOKEN": uuid.uuid4().hex}, f"{TEST}# {uuid.uuid4()}"

    def run(*flags):
        result = repo.pants(
            *flags, "test", "--output=all", "--use-coverage", "toy:tests", "--", "-s", **environ
        )
        assert "token ***" in result.output and "toy/test_inside.py" in result.output
        return result.outcome(INSIDE.replace("@", ":tests@")), result.output.split("app ")[-1][:3]

    with Registry(tmp_path / "registry") as registry:
        publish = (f"--gusset-registry={registry.address}", "publish", "toy:image")
        outside = f"--gusset-test-image={registry.address}/image:latest"
        declare(repo, index, "1.0", text)
        assert [run(), run()] == [("ran", "1.0"), ("cached", "1.0")]
        assert list(repo.root.glob("dist/test/*/note"))
        repo.pants(*publish)
        declare(repo, index, "2.0", text)
        assert [run(outside), run(outside)] == [("ran", "1.0"), ("cached", "1.0")]
        repo.pants(*publish)
        assert run(outside) == ("ran", "2.0")


def test_neither_a_timeout_nor_ctrl_c_leaves_a_container(repo, index, podman):
    repo.copy_base_lock()
    environ = {**podman.variables, "TOKEN": "unused"}
    declare(
        repo,
        index,
        "1.0",
        "import time\ndef test_stuck(): time.sleep(600)",
        'image=":image", timeout=600',
    )
    output = repo.pants("test", "--timeout-maximum=8", "toy:tests", fails=True, **environ).output
    assert "Timed out after 8 s" in output
    wait_for(lambda: not podman.call("ps", "--all", "--quiet"), "the container to go", 20)
    pants = repo.start("./pants", "test", "toy:tests", **environ)
    wait_for(lambda: podman.call("ps", "--quiet"), "the container")
    pants.send_signal(signal.SIGINT)
    pants.communicate()
    wait_for(lambda: not podman.call("ps", "--all", "--quiet"), "the container to go", 60)


def test_an_image_with_zstd_runs_in_a_docker_of_any_age(repo, index):
    repo.copy_base_lock()
    declare(repo, index, "1.0", f"def test_it(): import app  # {uuid.uuid4()}")
    build = repo.root / "toy/BUILD"
    build.write_text(build.read_text().replace('base=":base"', 'base=":base", compression="zstd"'))
    with engines.engine("docker") as docker:
        result = repo.pants("test", "toy:tests", **docker.variables, TOKEN="unused")
    assert result.outcome(INSIDE.replace("@", ":tests@")) == "ran"
