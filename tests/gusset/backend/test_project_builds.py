"""When a project is built again, and that nothing stale stands in for its build."""

import os
import sys
import uuid

import pytest

from tests.support.backends import backend_wheels
from tests.support.projects import EXTENSION, Upstream, pyproject
from tests.support.registries import Registry
from tests.support.repo import Repo
from tests.support.tools import require

TEST = "toy/lab/tests/test_lab.py@stack=cpu"
SHIPPED = """
    accelerator_pex(name="pex", stack=":cpu", dependencies=["toy/lab"])
    accelerator_image(name="app", stack=":cpu", base=":base", dependencies=["toy/lab"])
"""
BUILT = "from the build of toy/lab"


@pytest.fixture
def adopt(repo, index):
    def with_files(files, test):
        index.add(*backend_wheels())
        files = {
            "BUILD": "python_project(name='lab')",
            "pyproject.toml": pyproject("lab"),
            "src/lab/__init__.py": "",
            "tests/test_lab.py": f"def test_it():\n    {test}\n# {uuid.uuid4()}",
            f"{uuid.uuid4()}.txt": "",  # Pants's cache outlives a test.
            **files,
        }
        repo.adopt({f"lab/{name}": text for name, text in files.items()}, SHIPPED)
        return repo

    yield with_files
    repo.forget_projects()


def in_the_pex(repo, code):
    return repo.pants("run", "toy:pex", "--", "-c", code).stdout


def test_an_extension_is_compiled_again_only_when_it_must_be(adopt, index):
    require("gcc")
    settings = """
        readme = "README.md"
        [tool.setuptools]
        package-data = { lab = ["**/*"] }
        ext-modules = [{ name = "lab._speed", sources = ["speed.c"] }]
    """
    files = {
        "pyproject.toml": pyproject("lab", settings),
        "README.md": "# Lab",
        "speed.c": EXTENSION,
        "src/lab/core.py": "from lab._speed import answer",
        "go.py": "import lab.core; print(lab.core.answer())",
    }
    lab = adopt(files, "import lab.core; assert lab.core.answer() == 42")
    assert lab.pants("test", TEST).output.count(BUILT) == 1

    lab.write({"toy/lab/src/lab/core.py": "from lab._speed import answer\nEDITED = 1"})
    result = lab.pants("test", TEST)
    assert result.outcome(TEST) == "ran" and BUILT not in result.output
    assert in_the_pex(lab, "import lab.core; print(lab.core.EDITED)") == "1\n"
    lab.write({"toy/lab/README.md": "# Lab, described"})
    lab.commit()
    assert lab.pants("test", TEST).outcome(TEST) == "cached"

    # Each of these leaves the old extension in the tree, and git ignores none of it.
    assert lab.pants("run", "toy/lab/go.py").stdout == "42\n"
    pip = (sys.executable, "-m", "pip", "--isolated", "wheel", f"--index-url={index.url}")
    lab.run(*pip, f"--wheel-dir={lab.home}/wheels", "./toy/lab")
    for answer in (7, 8):
        lab.write({"toy/lab/speed.c": EXTENSION.replace("42", str(answer))})
        os.utime(lab.root / "toy/lab/speed.c", (0, 0))
        assert f"assert {answer} == 42" in lab.pants("test", TEST, fails=True).output
        assert in_the_pex(lab, "import lab.core; print(lab.core.answer())") == f"{answer}\n"
        assert lab.pants("run", "toy/lab/go.py").stdout == f"{answer}\n"
        lab.commit()  # With all that was left.


READERS = {
    "python": "pathlib.Path('src/lab/source.py').read_text()",
    "program": "subprocess.getoutput('cat src/lab/source.py')",
    "copy": "pathlib.Path(self.build_lib, 'lab/source.py').read_text()",
    "missing": "(p.read_text() if (p := pathlib.Path('../far/new')).exists() else 'VALUE = 0')",
    "outside": "''.join(path.read_text() for path in pathlib.Path('../far').glob('*/*.txt'))",
}
HOOK = """
    import pathlib, subprocess, setuptools
    from setuptools.command.build_py import build_py

    class Build(build_py):
        def run(self):
            super().run()
            pathlib.Path(self.build_lib, "lab/made.py").write_text({} + "# Made")

    setuptools.setup(cmdclass=dict(build_py=Build))
"""


def test_a_generated_file_follows_whatever_its_build_read(adopt):
    sources = {"src/lab/source.py": "VALUE = 0", "../far/away/a.txt": "VALUE = 0"}
    test = "from lab.made import VALUE; assert VALUE == 0"
    lab = adopt(sources | {"src/lab/other.py": ""}, test)
    for number, (kind, reader) in enumerate(READERS.items(), start=1):
        lab.write({f"toy/lab/{name}": text for name, text in sources.items()})
        lab.write({"toy/lab/setup.py": HOOK.format(reader)})
        (lab.root / "toy/far/new").unlink(missing_ok=True)
        lab.commit()
        lab.pants("test", TEST)
        lab.write({"toy/lab/src/lab/other.py": f"# {kind}"})
        assert TEST not in lab.pants("--changed-since=HEAD", "list").stdout, kind
        lab.write({f"toy/lab/{name}": f"VALUE = {number}" for name in (*sources, "../far/new")})
        assert (
            f"assert {number} == 0" in lab.pants("--changed-since=HEAD", "test", fails=True).output
        )


def test_a_file_that_a_build_rewrites_only_once_it_has_a_token(adopt):
    setup = """
        import pathlib, setuptools
        from setuptools.command.build_py import build_py

        class Build(build_py):
            def copy_file(self, source, target, **_):
                pathlib.Path(target).write_text(pathlib.Path(source).read_text().replace("@", "1"))

        setuptools.setup(cmdclass=dict(build_py=Build))
    """
    files = {"setup.py": setup, "src/lab/core.py": "VALUE = '1'"}
    lab = adopt(files, "import lab.core; assert lab.core.VALUE == '1'")
    lab.pants("test", TEST)
    lab.write({"toy/lab/src/lab/core.py": "VALUE = '@'"})
    lab.pants("test", TEST)


def test_a_file_that_is_generated_only_if_it_is_missing(adopt):
    setup = """
        import pathlib, setuptools
        if not (made := pathlib.Path("src/lab/made.py")).exists():
            made.write_text(pathlib.Path("value.txt").read_text())
        setuptools.setup()
    """
    files = {"setup.py": setup, "value.txt": "VALUE = 1", "src/lab/__init__.py": "A = 1"}
    lab = adopt(files, "import lab.made; assert lab.made.VALUE == 1")
    lab.write({"toy/lab/src/lab/made.py": "VALUE = 0", "toy/lab/src/lab/new.py": "NEW = 2"})
    lab.pants("test", TEST)
    assert (
        in_the_pex(lab, "import lab.made, lab.new; print(lab.made.VALUE, lab.new.NEW)") == "1 2\n"
    )

    # What `export` wrote does not outlive the build that made it.
    (lab.root / "toy/lab/src/lab/made.py").unlink()
    lab.pants("export", "--resolve=cpu")
    assert (lab.root / "toy/lab/src/lab/made.py").read_text() == "VALUE = 1"
    (lab.root / "toy/lab/setup.py").unlink()
    assert "No module named 'lab.made'" in lab.pants("test", TEST, fails=True).output
    lab.pants("export", "--resolve=cpu")
    assert not (lab.root / "toy/lab/src/lab/made.py").exists()


def test_without_git(adopt):
    setup = "open('src/lab/made.py', 'w').write(open('value.txt').read())\n"
    setup += "import setuptools; setuptools.setup()"
    files = {"setup.py": setup, "value.txt": "VALUE = 1", "go.py": "import lab.made"}
    lab = adopt(files | {"src/lab/.gitignore": "local.py", "src/lab/local.py": ""}, "pass")
    lab.program("git", "exit 127")
    code = "import lab.made, os; print(lab.made.VALUE, 'local.py' in os.listdir(lab.__path__[0]))"
    try:
        lab.pants("run", "toy/lab/go.py")
        lab.write({"toy/lab/value.txt": "VALUE = 2"})
        assert in_the_pex(lab, code) == "2 False\n"
    finally:
        (lab.bin / "git").unlink()


def test_a_version_from_git_in_a_worktree_and_a_shallow_clone(adopt, index, tmp_path):
    settings = """
        dynamic = ["version"]
        [tool.setuptools_scm]
        root = "../.."
        version_file = "src/lab/_version.py"
    """
    files = {"pyproject.toml": pyproject("lab", settings, ["setuptools", "setuptools-scm"])}
    test = "import lab._version; assert lab.__file__; print(f'Version {lab._version.version}.')"
    lab = adopt(files, test)
    assert "git finds no tag" in lab.pants("package", "toy/lab").output
    lab.git("tag", "v1.2")
    assert "Version 1.2." in lab.pants("test", "--output=all", TEST, "--", "-s").output
    lab.write({"toy/lab/src/lab/new.py": ""})
    lab.commit()
    assert lab.pants("test", TEST, "--", "-s").outcome(TEST) == "cached"

    other = Repo(tmp_path)
    other.reset(index)
    other.root = tmp_path / "worktree"
    try:
        lab.git("worktree", "add", "-q", "--detach", other.root)
        assert "Version 1.2." in other.pants("test", "--output=all", TEST, "--", "-s").output
        other.stop()
        other.root = tmp_path / "shallow"
        lab.git("clone", "-q", "--depth=1", lab.root.as_uri(), other.root)
        other.git("tag", "nightly")
        assert "Version 0." in other.pants("test", "--output=all", TEST, "--", "-s").output
        with Registry(tmp_path / "registry") as registry:
            publish = (f"--gusset-registry={registry.address}", "publish", "toy:app")
            assert "git fetch --unshallow --tags" in other.pants(*publish, fails=True).output
            assert not registry.tags("app")
            other.git("tag", "--delete", "nightly")
            other.git("fetch", "-q", "--unshallow", "--tags")
            other.pants(*publish)
    finally:
        other.stop()


def test_a_project_in_a_submodule_has_its_own_tags(repo, index, tmp_path):
    index.add(*backend_wheels())
    settings = 'dynamic = ["version"]\n[tool.setuptools_scm]'
    files = {
        "pyproject.toml": pyproject("lab", settings, ["setuptools", "setuptools-scm"]),
        "BUILD": "python_project(name='lab')",
        "src/lab/__init__.py": "",
        "src/lab/found_by_git.txt": "data",
    }
    upstream = Upstream(tmp_path / "upstream", files)
    upstream.git("tag", "v4.5")
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", upstream.url, "toy/lab")
    try:
        repo.adopt({}, SHIPPED)
        code = (
            "from importlib import metadata, resources\n"
            "print(metadata.version('lab'), resources.read_text('lab', 'found_by_git.txt'))"
        )
        assert in_the_pex(repo, code) == "4.5 data\n"
    finally:
        repo.git("rm", "-qf", "toy/lab")
        repo.forget_projects()
