"""Stacks of several projects, with real setuptools."""

import json

import pytest

from tests.support.repo import BASE
from tests.support.stores import own_wheels
from tests.support.wheels import wheel

BUILD = f"""
    {BASE}
    PROJECTS = ["toy/a", "toy/b"]
    accelerator_stack(name="cpu", accelerator="cpu", projects=PROJECTS)
    python_project(name="top", build=False)
    accelerator_tests(name="tests", stacks=[":cpu"])
    accelerator_image(name="app", stack=":cpu", base=":base", dependencies=PROJECTS)
"""
TEST = """
    from importlib import metadata
    import ns.a, ns.b

    def test_it():
        assert (ns.a.NAME, ns.b.NAME, metadata.version("b")) == ("a", "b", "1")
"""


def declare(name, packages, requires=()):
    return {
        f"toy/{name}/BUILD": "python_project()",
        f"toy/{name}/pyproject.toml": f"""
            build-system = {{ requires = ["setuptools"], build-backend = "setuptools.build_meta" }}
            project = {{ name = "{name}", version = "1", dependencies = {list(requires)} }}
            tool.setuptools = {{ {packages} }}
        """,
    }


@pytest.fixture
def monorepo(repo, index):
    index.add(*own_wheels("setuptools"), wheel("six"), wheel("rich"))
    repo.copy_base_lock()
    repo.write({"toy/BUILD": BUILD, "toy/pyproject.toml": "", "toy/tests/test_both.py": TEST})
    yield
    repo.forget_projects()


def passes_and_ships(repo):
    repo.lock("cpu")
    repo.commit()
    repo.pants("test", "toy::")
    assert repo.outcomes() == {"tests/test_both.py": "passed"}
    repo.pants("package", "toy:app")
    return json.loads((repo.root / "dist/toy/app.json").read_text())


def test_a_shared_namespace_and_then_a_shared_module(repo, monorepo):
    for name in "ab":
        repo.write(declare(name, f'packages = ["ns.{name}"]', ["b"] if name == "a" else ["six"]))
        repo.write({f"toy/{name}/ns/__init__.py": f"# Only for editors of {name}.\nONLY = 1"})
        repo.write({f"toy/{name}/ns/{name}/__init__.py": f"NAME = {name!r}"})
    passes_and_ships(repo)

    repo.write(declare("a", 'packages = ["ns.a", "ns.b"]', ["b"]))
    repo.write({"toy/a/ns/b/__init__.py": "NAME = 'another'"})
    repo.write({"toy/tests/test_one.py": "import ns.a\ndef test_it(): assert ns.a.NAME"})
    repo.commit()
    for command in (
        ("test", "toy/tests/test_one.py"),
        ("package", "toy:app"),
        ("generate-lockfiles", "--resolve=cpu"),
    ):
        assert "install the module ns.b" in repo.pants(*command, fails=True).output
    assert not repo.run("git", "status", "--porcelain").stdout


def test_projects_that_reach_their_code_through_links(repo, monorepo):
    for name in "ab":
        repo.write(declare(name, f'packages = ["ns.{name}"], package-dir = {{ "" = "src" }}'))
        repo.write({f"toy/src/ns/{name}/__init__.py": f"NAME = {name!r}"})
        (repo.root / f"toy/{name}/src").symlink_to("../src")
    passes_and_ships(repo)
    modules = repo.pants("dependencies", "--transitive", "toy/tests/test_both.py").stdout.split()
    assert [path for path in modules if "ns/a" in path] == ["toy/src/ns/a/__init__.py"]


def test_what_setup_py_requires_is_followed(repo, monorepo):
    script = "import setuptools\nsetuptools.setup(name='b', version='1', packages=['ns.b'], {})"
    repo.write(declare("a", 'packages = ["ns.a"]'))
    repo.write({f"toy/{name}/ns/{name}/__init__.py": f"NAME = {name!r}" for name in "ab"})
    repo.write({"toy/b/BUILD": "python_project()", "toy/b/pyproject.toml": ""})
    repo.write({"toy/b/setup.py": script.format("install_requires=open('needs').readlines()")})
    repo.write({"toy/b/needs": "six"})
    repo.lock("cpu")
    repo.commit()
    repo.pants("test", "toy::")

    repo.write({"toy/b/needs": "six\nrich"})
    assert "generate-lockfiles" in repo.pants("test", "toy::", fails=True).output
    repo.lock("cpu")
    assert "rich==" in (repo.root / "toy/locks/cpu/linux-amd64.txt").read_text()
    repo.pants("test", "toy::")


def test_a_tpu_stack_without_a_lock_blocks_nothing(repo):
    images = (
        f"accelerator_image(name='app-{name}', stack=':{name}', base=':base')\n"
        for name in ("cpu", "tpu")
    )
    tpu = "accelerator_stack(name='tpu', accelerator='tpu', requirements=['refused'])\n"
    repo.adopt({}, tpu + "".join(images))
    assert "no lock:\n- toy:app-tpu" in repo.pants("package", "toy::").output
    assert [path.name for path in repo.root.glob("dist/toy/*.oci")] == ["app-cpu.oci"]
    assert "generate-lockfiles" in repo.pants("package", "toy:app-tpu", fails=True).output
