"""What an image gets of the repository, and when packaging refuses."""

import json
import re
import tarfile
import zipfile

import pytest

from gusset.model import limits
from tests.support import images
from tests.support.backends import backend_wheels
from tests.support.native import shared_object
from tests.support.projects import project, pyproject
from tests.support.registries import Registry
from tests.support.wheels import wheel

TARGETS = """
    same = dict(stack=":cpu", base=":base", dependencies=["toy/lab"], image_tags=["{commit}"])
    accelerator_image(name="plain", **same)
    accelerator_image(
        name="app", **same, repository_files=True, exclude_data=["/src", "/3rdparty", "*.ckpt"]
    )
"""
SETTINGS = """
    optional-dependencies = { plots = ["matplotlib"] }
    [tool.setuptools.package-data]
    lab = ["**/*"]
"""
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"


@pytest.fixture
def adopt(repo, index):
    def with_files(files):
        index.add(*backend_wheels(), wheel("six"))
        files = {
            "BUILD": "python_project(name='lab')",
            "pyproject.toml": pyproject("lab", SETTINGS),
            "src/lab/__init__.py": "VALUE = 1",
            **files,
        }
        project = {f"lab/{name}": text for name, text in files.items()}
        repo.adopt(project, TARGETS, "test_requirements=['six']")
        return repo

    yield with_files
    repo.forget_projects()


def in_app(repo, name):
    members = images.listing(repo.root / f"dist/toy/{name}.oci")
    paths = (member.name for member, _ in members if not member.isdir())
    return {path[4:] for path in paths if path.startswith("app/") and not path.endswith(".pyc")}


def layers(repo):
    summary = json.loads((repo.root / "dist/toy/app.json").read_text())
    return {layer["contents"]: layer["digest"] for layer in summary["layers"]}


def test_the_files_that_programs_read_ship_in_a_layer_of_their_own(adopt, tmp_path):
    ships = [
        ".project-root",
        "configs/base.json",
        "prompts/system.md",
        "data/test/0.txt",
        "train.py",
    ]
    stays = ["README.md", "docs/a.png", "tests/a.json", "uv.lock", "a.ckpt", ".env", "secrets.yaml"]
    files = dict.fromkeys((*ships, *stays), "1") | {"configs/hub.yaml": f"token: hf_{'a' * 34}"}
    lab = adopt(files | {"train.py": "import lab; print(lab.VALUE)"})
    output = lab.pants("package", "toy:app", "toy:plain").output
    listed = re.findall(r"- toy/lab/(.*) looks like a credential", output)
    assert listed == [".env", "configs/hub.yaml", "secrets.yaml"]
    assert in_app(lab, "plain") == {"lab/__init__.py"}
    others = (*ships, "pyproject.toml", "src/lab/__init__.py")
    assert in_app(lab, "app") == {"lab/__init__.py", *(f"toy/lab/{name}" for name in others)}
    bundle = images.unpack(lab.root / "dist/toy/app.oci", "app", tmp_path / "bundle")
    assert images.run(bundle, "python", "toy/lab/train.py").stdout == "1\n"
    assert images.run(bundle, "cat", "toy/lab/src/lab/__init__.py").stdout == "VALUE = 1"

    for path, layer in (("src/lab/__init__.py", "own code"), (ships[1], "repository files")):
        before = layers(lab)
        lab.write({f"toy/lab/{path}": "VALUE = 2"})
        lab.pants("package", "toy:app")
        assert {name for name, _ in layers(lab).items() - before.items()} == {layer}

    with (lab.root / "toy/lab/configs/base.json").open("wb") as large:
        large.truncate(limits.SHIPPED_FILE.value + 1)
    output = lab.pants("package", "toy:app", fails=True).output
    assert "toy/lab/configs/base.json (100.0 MB)" in output and "`exclude_data`" in output


def test_a_module_that_the_wheel_leaves_out_ships_only_for_a_script(adopt):
    files = {
        "pyproject.toml": pyproject("lab", "[tool.setuptools]\npackages = ['lab']"),
        **{f"lab/{name}.py": "A = 1" for name in ("__init__", "models/net", "unused/old")},
        "train.py": "import lab.models.net",
    }
    lab = adopt(files)
    lab.pants("package", "toy:app")
    shipped = in_app(lab, "app")
    assert "toy/lab/lab/models/net.py" in shipped and "toy/lab/lab/unused/old.py" not in shipped


def test_only_what_git_has_ships(adopt, tmp_path):
    ignored = {"src/lab/local_settings.py": "", "src/lab/token.json": ""}
    lab = adopt({"src/lab/.gitignore": "local_settings.py\ntoken.json", **ignored})
    lab.pants("package", "toy:plain", "toy/lab")
    with (
        zipfile.ZipFile(lab.root / "dist/lab-1.0-py3-none-any.whl") as built,
        tarfile.open(lab.root / "dist/lab-1.0.tar.gz") as sdist,
    ):
        names = " ".join([*built.namelist(), *sdist.getnames(), *in_app(lab, "plain")])
    assert "__init__.py" in names and "local_settings" not in names and "token" not in names

    lab.write({"toy/lab/src/lab/prod.env": "KEY=1"})
    for target in ("toy:plain", "toy:app", "toy/lab"):
        output = lab.pants("package", target, fails=True).output
        assert "toy/lab/src/lab/prod.env\nTo ship one, run `git add`" in output
    (lab.root / "toy/lab/src/lab/prod.env").unlink()

    commit = lab.run("git", "rev-parse", "HEAD").stdout[:12]
    with Registry(tmp_path / "registry") as registry:
        publish = (f"--gusset-registry={registry.address}", "publish", "toy:plain")
        lab.pants(*publish)
        clean = registry.tags("plain")[commit]
        lab.write({"toy/lab/src/lab/new.py": ""})
        assert "does not track them:\n- toy/lab/src/lab/new.py" in lab.pants(*publish).output
        tags = registry.tags("plain")
        assert tags[commit] == clean != tags[f"{commit}-dirty"]
    lab.commit()
    assert "does not track" not in lab.pants("package", "toy:plain").output

    lab.git("update-index", "--skip-worktree", "toy/lab/src/lab/new.py")
    (lab.root / "toy/lab/src/lab/new.py").unlink()
    assert "git sparse-checkout" in lab.pants("package", "toy:plain", fails=True).output
    lab.git("update-index", "--no-skip-worktree", "toy/lab/src/lab/new.py")

    lab.write({"toy/lab/src/lab/weights.bin": POINTER})
    lab.commit()
    for target in ("toy:plain", "toy/lab"):
        output = lab.pants("package", target, fails=True).output
        assert "toy/lab/src/lab/weights.bin\nRun `git lfs pull`" in output


def test_untracked_data_of_a_local_source_does_not_ship_either(repo):
    files = {f"ext/{name}": text for name, text in project("ext").items()}
    pex = "accelerator_pex(name='pex', stack=':cpu')"
    repo.adopt(files | {"ext/BUILD": "local_source()"}, pex, "local_sources=['toy/ext']")
    repo.write({"toy/ext/prod.env": "KEY=1"})
    assert "toy/ext/prod.env\nTo ship one" in repo.pants("package", "toy:pex", fails=True).output
    repo.write({"toy/ext/.gitignore": "*.env"})
    repo.pants("package", "toy:pex")


def test_an_image_that_is_known_to_be_broken_is_refused(adopt, tmp_path):
    guarded = "try:\n    from packaging.version import Version\nexcept ImportError:\n    pass\n"
    files = {"src/lab/plots.py": "import matplotlib", "src/lab/core.py": guarded}
    lab = adopt(files | {"src/lab/__init__.py": "from lab import core"})
    output = lab.pants("package", "toy:app").output
    assert "- matplotlib: toy/lab/src/lab/plots.py:1" in output
    assert "`requirements`:\n- packaging: toy/lab/src/lab/core.py:2" in output

    lab.write({"toy/lab/src/lab/core.py": "import os, six"})
    output = lab.pants("package", "toy:app", fails=True).output
    assert "toy/lab/src/lab/core.py:1 imports six" in output and "only for tests" in output
    lab.write({"toy/lab/src/lab/core.py": "import six  # pants: no-infer-dep"})
    lab.pants("package", "toy:app")
    lab.write({"toy/lab/src/lab/core.py": "def load():\n    import os, six"})
    assert "- six: toy/lab/src/lab/core.py:2" in lab.pants("package", "toy:app").output

    (lab.root / "toy/lab/src/lab/_gl.so").write_bytes(shared_object(tmp_path, "gl", "libxcb.so.1"))
    lab.commit()
    assert "for your code (lab/_gl.so)" in lab.pants("package", "toy:app", fails=True).output
