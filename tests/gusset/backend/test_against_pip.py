"""The files of real backends' projects in an image, held against what pip installs from a clone."""

import subprocess
import sys

import pytest

from tests.support import images
from tests.support.backends import backend_wheels
from tests.support.projects import EXTENSION, pyproject
from tests.support.servers import Index
from tests.support.stores import runner_wheels
from tests.support.tools import require, require_namespaces

HOOK = """
    import csv, pathlib, setuptools
    from setuptools.command.build_py import build_py

    class Build(build_py):
        def run(self):
            super().run()
            files = [*pathlib.Path("tables").glob("*.csv"), pathlib.Path("../shared/more.csv")]
            rows = sorted(row for file in files for row in csv.reader(file.open()))
            pathlib.Path(self.build_lib, "hook/conversions.py").write_text(f"TABLE = {rows}")

    setuptools.setup(cmdclass={"build_py": Build})
"""
PROJECTS = {
    "flat": {
        "pyproject.toml": pyproject(
            "flat",
            """
            scripts = { flat = "flat.cli:main" }
            [tool.setuptools]
            package-dir = { fast = "ext/src/fast" }
            packages = ["flat", "flat.examples", "fast"]
            package-data = { flat = ["*.json", "*.lock", "README.md", ".hidden/*", "*.key"] }
            """,
        ),
        **{f"flat/{name}": "" for name in ("__init__.py", "examples/a.py", "left_out/b.py")},
        **{f"flat/{name}": name for name in ("uv.lock", "README.md", ".hidden/a", "test.key")},
        "flat/cli.py": "def main(): print('flat')",
        "flat/tokenizer.json": " " * 11_000_000,
        "flat/.gitignore": "token.json\nlocal_settings.py",
        "flat/token.json": "ignored",
        "flat/local_settings.py": "IGNORED = True",
        "ext/src/fast/__init__.py": "FAST = True",
        "tools/make.py": "",
    },
    "hatched": {
        "pyproject.toml": pyproject(
            "hatched",
            """
            dynamic = ["version"]
            [tool.hatch]
            version = { source = "vcs", raw-options = { root = "../.." } }
            build.hooks.vcs.version-file = "src/hatched/_version.py"
            build.targets.wheel.exclude = ["internal.*"]
            build.targets.wheel.force-include = { "conf/base.toml" = "hatched/default.toml" }
            """,
            ["hatchling", "hatch-vcs"],
        ),
        **{f"src/hatched/{name}": "" for name in ("__init__.py", "internal.py", "internal.txt")},
        "src/hatched/é [1].txt": "odd",
        "conf/base.toml": "a = 1",
    },
    "flitted": {
        "pyproject.toml": pyproject(
            "flitted", 'dynamic = ["version", "description"]', ["flit-core"]
        ),
        "flitted.py": '"""One module."""\n__version__ = "3.1"',
        "other.py": "",
    },
    "poem": {
        "pyproject.toml": pyproject(
            "poem",
            '[tool.poetry]\npackages = [{ include = "verse", from = "src" }]',
            ["poetry-core"],
        ),
        **{f"src/{name}": "" for name in ("verse/__init__.py", "verse/a.txt", "prose/__init__.py")},
    },
    "hook": {
        "pyproject.toml": pyproject("hook"),
        "setup.py": HOOK,
        "src/hook/__init__.py": "",
        "src/hook/conversions.py": "TABLE = []",
        "tables/length.csv": "m,1",
        "../shared/more.csv": "km,1000",
    },
    "native": {
        "pyproject.toml": pyproject(
            "native",
            '[[tool.setuptools.ext-modules]]\nname = "native._speed"\nsources = ["speed.c"]',
        ),
        "speed.c": EXTENSION,
        "src/native/__init__.py": "from native._speed import answer",
    },
    "tagged": {
        "pyproject.toml": pyproject(
            "tagged",
            """
            dynamic = ["version"]
            [tool.setuptools_scm]
            root = "../.."
            version_file = "src/tagged/_version.py"
            """,
            ["setuptools", "setuptools-scm"],
        ),
        "src/tagged/__init__.py": "from tagged._version import version",
        "src/tagged/found/by/git.bin": "data",
    },
    "space": {
        "pyproject.toml": pyproject("space"),
        **{f"src/space/{name}": "" for name in ("one/__init__.py", "two/deep/a.py")},
    },
}
# The first part of each path that a project installs.
TOPS = {"flat": ("flat", "fast"), "flitted": ("flitted.py",), "poem": ("verse", "prose")}


@pytest.fixture(scope="module")
def sandboxed_repo(shared_repo):
    require_namespaces()
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(shared_repo.environ, "PANTS_GUSSET_SANDBOX", "strict")
        yield shared_repo


@pytest.fixture(scope="module")
def installed(sandboxed_repo, tmp_path_factory):
    """The root of our image, and the virtualenv that pip filled."""
    require("gcc")
    repo, scratch = sandboxed_repo, tmp_path_factory.mktemp("against-pip")
    index = Index(*runner_wheels(), *backend_wheels())
    repo.reset(index)
    files = {f"{name}/{path}": text for name in PROJECTS for path, text in PROJECTS[name].items()}
    files |= {f"{name}/BUILD": f"python_project(name='{name}')" for name in PROJECTS}
    image = f"""
        accelerator_image(
            name="app", stack=":cpu", base=":base", repository_files=True,
            dependencies={[f"toy/{name}" for name in PROJECTS]}, exclude_data=["/src", "/3rdparty"],
        )
    """
    repo.adopt(files, image)
    repo.git("tag", "v1.2")
    try:
        repo.pants("package", "toy:app")
        repo.git("clone", "-q", ".", scratch / "clone")
        subprocess.run(
            [sys.executable, "-m", "venv", "--without-pip", scratch / "venv"], check=True
        )
        pip = (sys.executable, "-m", "pip", "--isolated", f"--python={scratch}/venv", "install")
        projects = (scratch / "clone/toy" / name for name in PROJECTS)
        repo.run(*pip, "--no-compile", f"--index-url={index.url}", *projects)
    finally:
        repo.forget_projects()
        index.stop()
    return images.unpack(
        repo.root / "dist/toy/app.oci", "app", scratch / "bundle"
    ), scratch / "venv"


def contents(directories, tops):
    """A compiler's output differs with its flags, and BUILD files are left out on purpose."""
    return {
        str(path.relative_to(directory)): path.suffix == ".so" or path.read_bytes()
        for directory in directories
        for top in tops
        for path in (directory / top, *(directory / top).rglob("*"))
        if path.is_file() and path.suffix != ".pyc" and path.name != "BUILD"
    }


@pytest.mark.parametrize("name", PROJECTS)
def test_the_image_has_what_pip_installs(installed, name):
    bundle, venv = installed
    (ours,), (pips,) = (
        each.glob("lib/*/site-packages") for each in (bundle / "rootfs/opt/venv", venv)
    )
    tops = TOPS.get(name, (name,))
    expected = contents([pips], tops)
    assert expected and contents([bundle / "rootfs/app", ours], tops) == expected
    (info,) = pips.glob(f"{name}-*.dist-info")
    assert (ours / info.name / "METADATA").read_text().strip() == (
        info / "METADATA"
    ).read_text().strip()


def test_it_runs(installed):
    bundle, _ = installed
    code = (
        "import hook.conversions as c, native, space.two.deep.a, tagged\n"
        "print(c.TABLE, native.answer(), tagged.version)"
    )
    assert (
        images.run(bundle, "python", "-c", code).stdout == "[['km', '1000'], ['m', '1']] 42 1.2\n"
    )
    assert images.run(bundle, "flat").stdout == "flat\n"
