"""What `gusset init` takes from the files that a project has."""

import pytest
import tomllib

from tests.support.adoption import targets
from tests.support.stores import own_wheels, seeded_store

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


def settings(root):
    return tomllib.loads((root / "pants.toml").read_text())


def test_a_uv_workspace(init, stack, tmp_path):
    top = """
        [project]
        name = "lab"
        dependencies = ["core[fast]", "torch", "t5x", "model", "vendored"]
        optional-dependencies = { gpu = ["triton"], test = ["lab[plots]"], plots = ["matplotlib"] }
        [dependency-groups]
        dev = ["ruff", { include-group = "typing" }, { include-group = "docs" }]
        typing = ["mypy"]
        docs = ["sphinx"]
        [tool.uv]
        workspace = { members = ["libs/*"], exclude = ["libs/old"] }
        override-dependencies = ["numpy>=2"]
        index = [
            { name = "cpu", url = "https://me:CANARY@team.test/whl/cpu", explicit = true },
            { name = "cuda", url = "https://team.test/whl/cu128", explicit = true },
            { name = "team", url = "https://team.test/simple" },
        ]
        [tool.uv.sources]
        core = { workspace = true }
        torch = [{ index = "cuda", extra = "gpu" }, { index = "cpu", marker = "os_name != 'nt'" }]
        t5x = { git = "https://git.test/t5x.git", tag = "v1", subdirectory = "py" }
        model = { url = "https://files.test/model-1-py3-none-any.whl" }
        vendored = { path = "../elsewhere" }
    """
    core = (
        '[project]\nname = "core"\ndependencies = ["rich"]\noptional-dependencies.fast = ["numba"]'
    )
    locked = (
        '[[package]]\nname = "rich"\nversion = "1"\nsource.registry = "https://team.test/simple"'
    )
    output = init(
        {
            "pyproject.toml": top,
            "uv.lock": f"version = 1\n{locked}",
            "train.py": "",
            "libs/core/pyproject.toml": HATCH + core,
            "libs/core/src/core/__init__.py": "",
            "libs/core/requirements-test.txt": "-e .\nhypothesis",
            "libs/old/pyproject.toml": '[project]\nname = "old"',
        }
    )
    assert stack() == {
        "name": "cpu",
        "accelerator": "cpu",
        "python": "3.12",
        "requirement_files": ["../pyproject.toml", "../libs/core/pyproject.toml"],
        "requirements": ["model @ https://files.test/model-1-py3-none-any.whl"],
        "test_requirements": ["hypothesis", "matplotlib", "mypy", "ruff"],
        "overrides": ["numpy>=2"],
        "excludes": ["vendored"],
        "package_indexes": {"torch": "cpu", "rich": "team"},
        "git_sources": [":t5x"],
        "pins_from": "../uv.lock",
    }
    assert targets(tmp_path / "3rdparty/BUILD")["git_source"] == {
        "name": "t5x",
        "url": "https://git.test/t5x.git",
        "ref": "v1",
        "subdirectory": "py",
    }
    assert settings(tmp_path)["gusset"]["indexes"] == {
        "cpu": "https://team.test/whl/cpu",
        "team": "https://team.test/simple",
    }
    assert settings(tmp_path)["gusset-ruff"] == {"stack": "cpu"}
    assert targets(tmp_path / "BUILD")["python_project"] == {"name": "lab", "build": False}
    assert targets(tmp_path / "libs/core/BUILD")["python_project"] == {"name": "core"}
    image = targets(tmp_path / "images/BUILD")["accelerator_image"]
    assert image["dependencies"] == ["//:lab", "libs/core:core"]
    left = output.partition("Left out:")[2]
    assert all(each in left for each in ("docs, gpu", "vendored", "libs/old/", "~/.netrc"))
    assert "CANARY" not in output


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
        "requirement_files": ["../pyproject.toml"],
        "test_requirements": ["hypothesis<6.2,>=6.1"],
        "pins_from": "../poetry.lock",
    }


def test_a_setup_py_is_asked_through_its_backend(init, stack, setuptools, tmp_path):
    output = init({"setup.py": SETUP, "lib/my_lab/__init__.py": ""})
    assert stack()["requirements"] == ["numpy>=1", "rich>=1"]
    assert stack()["test_requirements"] == ["hypothesis", 'old; python_version < "3"']
    assert targets(tmp_path / "BUILD")["python_project"] == {"name": "my-lab", "python": "3.11"}
    assert settings(tmp_path)["source"]["root_patterns"] == {"add": ["/lib"]}
    assert "In setup.py: docs" in output
    assert not list(tmp_path.rglob("*.egg-info"))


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
def test_test_requirements_are_found_where_projects_keep_them(init, stack, files):
    init({"requirements.txt": "rich", **files})
    assert stack()["test_requirements"] == ["hypothesis"]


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


def test_conflicting_extras_stop_it_until_one_is_chosen(init, stack):
    output = init({"pyproject.toml": CONFLICTING}, status=1)
    assert "c>2 in pyproject.toml[dev] conflicts with c==1.* in pyproject.toml[test]" in output
    flags = ("--test-group=test", "--extra=gpu")
    assert "'cpu' and 'gpu' conflict" in init({}, *flags, "--extra=cpu", status=1)
    assert "Did you mean 'gpu'" in init({}, "--extra=gpus", status=1)
    init({}, *flags)
    assert stack()["requirement_files"] == ["../pyproject.toml[gpu]"]
    assert stack()["test_requirements"] == ["c==1.*"]


def test_a_lock_of_a_newer_format_stops_it(init):
    assert "version 2 of its format" in init({"uv.lock": "version = 2"}, status=1)


def test_a_package_named_src_keeps_its_name(init, tmp_path):
    init({"requirements.txt": "rich", "src/__init__.py": "", "src/model.py": ""})
    assert settings(tmp_path)["source"]["root_patterns"] == ["/"]


def test_odd_sources_are_left_and_no_password_is_copied(init, tmp_path):
    pyproject = """
        project = { name = "lab", dependencies = ["a", "b @ git+ssh://me:CANARY@git.test/b"] }
        tool.uv = { workspace.members = ["a/**b"], sources.a.index = ["odd"] }
    """
    output = init({"pyproject.toml": pyproject})
    assert "b is required by URL" in output
    assert "CANARY" not in output + (tmp_path / "3rdparty/BUILD").read_text()
