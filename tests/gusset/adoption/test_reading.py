"""What `gusset init` takes from the files that a project has."""

import os

import pytest
import tomllib

from gusset.adoption import project
from tests.support.adoption import declared, targets
from tests.support.stores import own_wheels, seeded_store
from tests.support.wheels import wheel

HATCH = '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
SETUP = """
from setuptools import setup
extras = {"test": ["hypothesis", "old; python_version < '3'"], "docs": ["sphinx"]}
setup(
    name="My_Lab", version="1", packages=["my_lab"], package_dir={"": "lib"},
    python_requires="<3.12",
    install_requires=[f"{name}>=1" for name in ("numpy", "rich")], extras_require=extras,
)
"""


@pytest.fixture
def stack(tmp_path):
    return lambda: targets(tmp_path / "3rdparty/BUILD")["accelerator_stack"]


@pytest.fixture
def setuptools(serve, monkeypatch, tmp_path_factory):
    store = seeded_store(tmp_path_factory.mktemp("store"))
    monkeypatch.setenv("GUSSET_CACHE", str(store.root.parent))
    monkeypatch.setenv("PANTS_GUSSET_INDEX_URL", serve(*own_wheels("setuptools")).url)


@pytest.fixture
def stacks(tmp_path):
    return lambda: {fields["name"]: fields for _, fields in declared(tmp_path / "3rdparty/BUILD")}


def settings(root):
    return tomllib.loads((root / "pants.toml").read_text())


def test_on_arm64_stacks_serve_both_platforms_and_images_that_one(
    init, stack, tmp_path, monkeypatch
):
    uname = os.uname_result((*os.uname()[:4], "aarch64"))
    monkeypatch.setattr(os, "uname", lambda: uname)
    init()
    images, both = targets(tmp_path / "images/BUILD"), ["linux/amd64", "linux/arm64"]
    assert stack()["platforms"] == images["debian_base"]["platforms"] == both
    assert images["accelerator_image"]["platforms"] == ["linux/arm64"]


def test_a_uv_workspace_has_a_stack_and_an_image_for_each_accelerator(init, stacks, tmp_path):
    top = """
        [project]
        name = "lab"
        dependencies = ["core[fast]", "torch"]
        optional-dependencies = { gpu = ["triton"], test = ["lab[plots]"], plots = ["matplotlib"] }
        [dependency-groups]
        dev = ["ruff"]
        docs = ["sphinx"]
        [tool.uv]
        workspace = { members = ["libs/*"], exclude = ["libs/old"] }
        index = [
            { name = "cpu", url = "https://me:CANARY@team.test/whl/cpu", explicit = true },
            { name = "cuda", url = "https://team.test/whl/cu128", explicit = true },
        ]
        [tool.uv.sources]
        core = { workspace = true }
        torch = [{ index = "cpu", marker = "os_name != 'nt'" }, { index = "cuda", extra = "gpu" }]
    """
    core = (
        '[project]\nname = "core"\ndependencies = ["rich"]\noptional-dependencies.fast = ["numba"]'
    )
    output = init(
        {
            "pyproject.toml": top,
            "uv.lock": "version = 1",
            "train.py": "",
            "libs/core/pyproject.toml": HATCH + core,
            "libs/core/src/core/__init__.py": "",
            "libs/core/tests/test_core.py": "@pytest.mark.requires_cuda\ndef test_it(): ...",
            "libs/core/requirements-test.txt": "-e .\nhypothesis",
            "libs/old/pyproject.toml": '[project]\nname = "old"',
        }
    )
    projects = ["//:lab", "libs/core:core"]
    shared = {"python": "3.12", "projects": projects, "test_groups": ["test", "dev"]}
    shared["test_requirement_files"] = ["../libs/core/requirements-test.txt"]
    assert stacks() == {
        "cpu": {"name": "cpu", "accelerator": "cpu", **shared},
        "gpu": {"name": "gpu", "accelerator": "cuda12", "extras": ["gpu"], **shared},
    }
    assert targets(tmp_path / "BUILD") == {
        "python_project": {"name": "lab", "build": False},
        "accelerator_tests": {
            "name": "tests",
            "stacks": ["3rdparty:cpu", "3rdparty:gpu"],
            "devices": 1,
            "device_marker": "requires_cuda",
        },
    }
    assert targets(tmp_path / "libs/core/BUILD") == {"python_project": {"name": "core"}}
    assert len(list(tmp_path.rglob("BUILD"))) == 4
    _, *images = (fields for _, fields in declared(tmp_path / "images/BUILD"))
    assert [(image["name"], image["stack"], image["dependencies"]) for image in images] == [
        ("app", "3rdparty:cpu", projects),
        ("app-gpu", "3rdparty:gpu", projects),
    ]
    assert settings(tmp_path)["gusset"] == {"default_stack": "cpu"}
    assert settings(tmp_path)["gusset-ruff"] == {"stack": "cpu"}
    left = output.partition("Left out:")[2]
    assert "docs, fast, plots" in left and "libs/old/" in left and "CANARY" not in output


@pytest.mark.parametrize(
    ("extra", "requirement", "accelerator"),
    [
        ("cu128", "rich", "cuda12"),
        ("cu118", "rich", "cuda11"),
        ("gpu", "jax[cuda13]", "cuda13"),
        ("cuda", "jax[cuda]", "cuda12"),
        ("tpu", "jax[tpu]", "tpu"),
    ],
)
def test_an_extras_accelerator(init, stacks, extra, requirement, accelerator):
    table = f'dependencies = ["jax"]\noptional-dependencies.{extra} = ["{requirement}"]'
    init({"pyproject.toml": f'[project]\nname = "lab"\n{table}'})
    assert {name: stack["accelerator"] for name, stack in stacks().items()} == {
        "cpu": "cpu",
        extra: accelerator,
    }


@pytest.mark.parametrize(
    ("requirement", "projects"),
    [
        ("rich", {"cpu": ["a:a", "b:b"]}),
        ("numpy>=2", {"a-cpu": ["a:a"], "b-cpu": ["b:b"]}),
    ],
)
def test_projects_with_no_workspace_share_a_stack_unless_they_conflict(
    init, stacks, tmp_path, requirement, projects
):
    files = {"examples/c/pyproject.toml": '[project]\nname = "c"'}
    for name, needed in {"a": "numpy<2", "b": requirement}.items():
        table = f'[project]\nname = "{name}"\ndependencies = ["{needed}"]'
        files |= {f"{name}/pyproject.toml": HATCH + table, f"{name}/{name}/__init__.py": ""}
    output = init(files)
    below = {name: [p for p in s["projects"] if p[0] != "/"] for name, s in stacks().items()}
    assert below == projects
    assert settings(tmp_path)["gusset-ruff"] == {"skip": True} and "does not use ruff" in output


@pytest.mark.parametrize(("required", "accelerator"), [("rich", "cpu"), ("trainer", "cuda12")])
def test_only_what_is_required_of_a_uv_lock_chooses_the_accelerator(
    init, stack, required, accelerator
):
    needs = {
        "rich": "",
        "trainer": "torch",
        "torch": "nvidia-cublas-cu12",
        "nvidia-cublas-cu12": "",
    }
    locked = "".join(
        f'[[package]]\nname = "{name}"\nversion = "2.4"\nsource.registry = "https://host.test"\n'
        + (f'dependencies = [{{ name = "{needed}" }}]\n' if needed else "")
        for name, needed in needs.items()
    )
    pyproject = f'[project]\nname = "lab"\ndependencies = ["{required}"]'
    init({"pyproject.toml": pyproject, "uv.lock": f"version = 1\n{locked}"})
    assert stack()["accelerator"] == accelerator


def test_a_poetry_project_gets_a_torch_stack_from_its_lock(init, stack):
    pyproject = """
        [tool.poetry]
        name = "lab"
        dependencies = { python = ">=3.9,<3.12", torch = "^2.1" }
        group.test.dependencies = { hypothesis = "~6.1" }
        group.docs.dependencies = { sphinx = "*" }
    """
    pins = (("torch", "2.4.0"), ("nvidia-cublas-cu12", "12.1"))
    locked = "".join(f'[[package]]\nname = "{name}"\nversion = "{v}"\n' for name, v in pins)
    init({"pyproject.toml": pyproject, "poetry.lock": f'{locked}[metadata]\nlock-version = "2.0"'})
    assert stack() == {
        "name": "cuda12",
        "accelerator": "cuda12",
        "python": "3.11",
        "projects": ["//:lab"],
        "test_groups": ["test"],
        "pins_from": "../poetry.lock",
    }


def test_a_setup_py_is_asked_through_its_backend(init, stack, setuptools, tmp_path):
    output = init({"setup.py": SETUP, "lib/my_lab/__init__.py": ""})
    assert (stack()["projects"], stack()["test_groups"]) == (["//:my-lab"], ["test"])
    assert "requirements" not in stack()
    assert targets(tmp_path / "BUILD")["python_project"] == {"name": "my-lab", "python": "3.11"}
    assert settings(tmp_path)["source"]["root_patterns"] == {"add": ["/lib"]}
    assert "The extras and groups docs." in output
    assert not list(tmp_path.rglob("*.egg-info"))


def test_a_setup_py_that_imports_torch_gets_it_unasked(init, stack, setuptools, serve, monkeypatch):
    torch = wheel("torch", files={"torch/utils/cpp_extension.py": ""})
    monkeypatch.setenv("PANTS_GUSSET_INDEX_URL", serve(*own_wheels("setuptools"), torch).url)
    script = "import setuptools, torch.utils.cpp_extension\nsetuptools.setup(name='lab')"
    init({"setup.py": script, "lab/__init__.py": "", "lab/op.cpp": ""})
    assert (stack()["projects"], stack()["requirements"]) == (["//:lab"], ["torch"])


def test_a_setup_py_that_fails_stops_it(init, stack, setuptools):
    files = {
        "setup.py": "import setuptools\nraise SystemExit('No CUDA')",
        "requirements.txt": "rich",
    }
    output = init(files, status=1)
    assert all(each in output for each in ("setup.py", "No CUDA", "--no-build", "Nothing was wri"))
    init({}, "--no-build")
    assert stack()["requirement_files"] == ["../requirements.txt"]


@pytest.mark.parametrize(
    "files",
    [
        {"requirements-dev.txt": "-r requirements.txt\nhypothesis"},
        {"requirements/test.in": "hypothesis", "requirements/test.txt": "hypothesis==1"},
        {"tests/requirements.txt": "pytest\nhypothesis"},
        {
            "tox.ini": "[testenv]\ndeps =\n  -r{toxinidir}/r.txt\n  lint: flake8",
            "r.txt": "hypothesis",
        },
        {"pyproject.toml": '[tool.hatch.envs.default]\ndependencies = ["hypothesis"]'},
        {"pyproject.toml": '[tool.pdm.dev-dependencies]\ntest = ["hypothesis"]'},
        {"pyproject.toml": '[tool.uv]\ndev-dependencies = ["hypothesis"]'},
        {
            "pyproject.toml": 'dependency-groups = { test = ["hypothesis"], dev = ["later"] }\n'
            'tool.uv.dependency-groups.dev.requires-python = ">=3.15"'
        },
    ],
)
def test_test_requirements_are_found_where_projects_keep_them(init, tmp_path, files):
    init({"requirements.txt": "rich", **files})
    (stack,) = project.inspect(tmp_path, project.Choices()).units[0].stacks
    assert {line for line in stack.test_requirements if line[0] != "-"} - {"pytest"} == {
        "hypothesis"
    }


@pytest.mark.parametrize(
    "files",
    [{"pyproject.toml": '[project]\nname = "lab"'}, {"environment.yml": "dependencies: [a]"}],
)
def test_no_project_is_given_jax(init, stack, files):
    assert "no requirements" in init(files)
    assert "requirements" not in stack()


CONFLICTING = """
    [project]
    name = "lab"
    optional-dependencies = { cpu = ["a"], gpu = ["b"], test = ["c==1.*"], dev = ["c>2"] }
    [tool.uv]
    conflicts = [[{ extra = "cpu" }, { extra = "gpu" }]]
"""


def test_conflicting_extras_get_a_stack_each_unless_both_are_asked_for(init, stacks):
    output = init(
        {"pyproject.toml": CONFLICTING}, "--test-group=test", "--test-group=dev", status=1
    )
    assert "c>2 in `dev` conflicts with c==1.* in `test`" in output
    assert "'cpu' and 'gpu' conflict" in init({}, "--extra=gpu", "--extra=cpu", status=1)
    assert "Did you mean 'gpu'" in init({}, "--extra=gpus", status=1)
    assert "dev, since" in init().partition("Left out:")[2]
    chosen = {name: (stack["extras"], stack["test_groups"]) for name, stack in stacks().items()}
    assert chosen == {"cpu": (["cpu"], ["test"]), "gpu": (["gpu"], ["test"])}


def test_a_lock_of_a_newer_format_stops_it(init):
    assert "version 2 of its format" in init({"uv.lock": "version = 2"}, status=1)


def test_a_package_named_src_keeps_its_name(init, tmp_path):
    init({"requirements.txt": "rich", "src/__init__.py": "", "src/model.py": ""})
    assert settings(tmp_path)["source"]["root_patterns"] == ["/"]


def test_odd_sources_are_left_to_uv_and_no_password_is_copied(init, tmp_path):
    pyproject = """
        project = { name = "lab", dependencies = ["a", "b @ git+ssh://me:CANARY@git.test/b"] }
        tool.uv = { workspace.members = ["a/**b"], sources.a.index = ["odd"] }
    """
    output = init({"pyproject.toml": pyproject})
    assert "CANARY" not in output + (tmp_path / "3rdparty/BUILD").read_text()
