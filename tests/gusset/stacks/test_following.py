"""Stacks that follow their projects. The judge is `uv lock` on the same files."""

import re
import subprocess
import sys
import textwrap
from dataclasses import replace

import pytest
import tomllib
from uv import find_uv_bin

from gusset.errors import GussetError
from gusset.model.locking import NEW_LOCKS, LockRequest, Policy
from gusset.model.platforms import AMD64
from gusset.model.stacks import lockfile
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.project_pins import FollowRequest
from gusset.model.stacks.slices import Slicer
from gusset.model.stacks.stack import Choice, ListedProject
from gusset.processes.lock import lock
from gusset.stacks.reading.following import follow
from gusset.store.context import Context
from gusset.store.network.machine import Machine
from gusset.store.progress import Progress
from tests.support.locking import stack
from tests.support.projects import Upstream, project
from tests.support.stores import PYTHON
from tests.support.wheels import wheel

LAB = '[project]\nname = "lab"\nversion = "1"\nrequires-python = ">=3.12"\n'


class Repository:
    def __init__(self, root, store, main, monkeypatch):
        self.root, self.main, self.said = root, main, []
        variables = (("PATH", "/usr/bin:/bin"), ("HOME", str(root.parent)))
        machine = Machine(variables, index_option=main.url, build_root=str(root))
        self.context = Context(store, machine, Progress(self.said.append))
        self._chdir = monkeypatch.chdir

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(textwrap.dedent(text))

    def stack(self, *directories, extras=(), groups=(), files=(), **fields):
        projects = tuple(ListedProject(each, "lab") for each in directories or [""])
        choice = Choice(projects, tuple(extras), tuple(groups), tuple(files))
        self._chdir(self.root)
        followed = follow(None, FollowRequest("toy", choice))
        return stack(choice=choice, followed=followed, **fields)

    def lock(self, *stacks, upgrade=(), optional=(), keep=True):
        """Lock as `generate-lockfiles` does, and return each stack's versions."""
        for each in stacks:
            interpreter = f"{each.lock_directory}/{lockfile.interpreter_file(AMD64)}"
            self.write({interpreter: lockfile.render_json(each, PYTHON).decode()})
        (sandbox := self.root.parent / f"sandbox{len(list(self.root.parent.iterdir()))}").mkdir()
        self._chdir(sandbox)
        request = LockRequest(stacks, (), (), (), Policy(tuple(upgrade), keep), optional=optional)
        self.report = lock(self.context, request)
        new = sandbox / NEW_LOCKS
        self.write({p.relative_to(new): p.read_text() for p in new.rglob("*") if p.is_file()})
        found = [{name: pin.version for name, pin in self.pins(each).items()} for each in stacks]
        return found if stacks[1:] else found[0]

    def pins(self, spec):
        own = Lock.read(spec, self.root)
        has_pins = lockfile.packages_file(AMD64) in own.files
        return {pin.name: pin for pin in own.packages(AMD64)} if has_pins else {}

    def uv(self, *arguments):
        environ = {"PATH": "/usr/bin:/bin", "UV_NO_CACHE": "1", "UV_PYTHON": sys.executable}
        if "default = true" not in (self.root / "pyproject.toml").read_text():
            environ["UV_DEFAULT_INDEX"] = self.main.url
        command = [find_uv_bin(), *arguments]
        return subprocess.check_output(command, cwd=self.root, env=environ, text=True)

    def by_uv(self, *flags):
        """Return what `uv sync` would install, and leave no uv.lock unless there was one."""
        had_one = (self.root / "uv.lock").exists()
        text = self.uv(
            "export", "--format=pylock.toml", "--all-packages", "--no-emit-local", *flags
        )
        if not had_one:
            (self.root / "uv.lock").unlink()
        return {each["name"]: each["version"] for each in tomllib.loads(text)["packages"]}


@pytest.fixture
def main(serve):
    names = ("six", "torch", "tool", "inner", "private")
    return serve(*(wheel(name, version) for name in names for version in ("1.0", "2.0")))


@pytest.fixture
def repository(tmp_path, store, main, monkeypatch):
    main.add(wheel("outer", requires=["inner<2", "six"]), wheel("six", "3.0rc1"))
    return Repository(tmp_path / "a repo", store, main, monkeypatch)


SETTINGS = {
    "constraint": 'constraint-dependencies = ["six<2"]',
    "lowest": 'resolution = "lowest"',
    "prerelease": 'prerelease = "allow"',
    "metadata": 'dependency-metadata = [{ name = "outer", requires-dist = ["tool"] }]',
    "override": 'override-dependencies = ["inner>=2"]',
    "exclude": 'exclude-dependencies = ["six"]',
    "source_of_an_override": 'override-dependencies = ["inner"]\nsources.inner.index = "own"\n'
    'index = [{ name = "own", url = "OWN", explicit = true }]',
    "searched_index": 'index = [{ url = "OWN" }]',
    "pip_table": "pip = { universal = true, no-annotate = true, generate-hashes = true }",
}


@pytest.mark.parametrize("name", SETTINGS)
def test_uv_reads_its_own_settings(repository, serve, name):
    own = serve(wheel("inner", "1.5+own"))
    settings = SETTINGS[name].replace("OWN", own.url)
    repository.write({"pyproject.toml": f'{LAB}dependencies = ["outer"]\n[tool.uv]\n{settings}'})
    spec = repository.stack()
    assert repository.lock(spec) == repository.by_uv()
    for pin in repository.pins(spec).values():
        assert repository.context.package(pin).exists()
    assert "127.0.0.1" not in str(Lock.read(spec, repository.root).files)


def test_uv_toml_counts_and_warnings_are_passed_on(repository):
    table = "[tool.uv]\nmisspelt-option = true\n"
    repository.write({"pyproject.toml": f'{LAB}dependencies = ["six"]\n{table}'})
    before = repository.stack()
    assert repository.lock(before) == {"six": "2.0"}
    assert any("misspelt-option" in line for line in repository.said)
    repository.write({"uv.toml": 'resolution = "lowest"'})
    assert repository.stack().inputs != before.inputs
    assert repository.lock(repository.stack(name="other")) == {"six": "1.0"}


def test_a_private_index_named_pypi(repository, serve, main):
    private = serve(wheel("private", "0.5"), login="me:CANARY")
    index = f'[[tool.uv.index]]\nname = "pypi"\nurl = "{private.url}"\ndefault = true'
    repository.write({"pyproject.toml": f'{LAB}dependencies = ["private"]\n{index}'})
    machine = repository.context.machine
    login = (("UV_INDEX_PYPI_USERNAME", "me"), ("UV_INDEX_PYPI_PASSWORD", "CANARY"))
    machine = replace(machine, variables=machine.variables + login)
    repository.context = replace(repository.context, machine=machine)
    spec = repository.stack()
    assert repository.lock(spec) == {"private": "0.5"}
    assert repository.context.package(repository.pins(spec)["private"]).exists()
    assert not main.requests and "CANARY" not in str(Lock.read(spec, repository.root).files)


WORKSPACE = """
    dependencies = ["core[fast]"]
    optional-dependencies = { cpu = ["torch"], cu128 = ["torch"], docs = ["private"] }
    [dependency-groups]
    test = ["tool", "core[plots]"]
    [tool.uv]
    workspace.members = ["libs/*"]
    conflicts = [[{ extra = "cpu" }, { extra = "cu128" }]]
    index = [{ name = "cpu", url = "CPU", explicit = true }, { name = "cuda", url = "CUDA", explicit = true }]
    [tool.uv.sources]
    core = { workspace = true }
    torch = [{ index = "cpu", extra = "cpu" }, { index = "cuda", extra = "cu128" }]
"""  # noqa: E501
CORE = """
    [project]
    name = "core"
    version = "1"
    optional-dependencies = { fast = ["inner"], plots = ["six"] }
    [tool.uv.sources]
    inner = { index = "cpu" }
"""


@pytest.fixture
def workspace(repository, serve):
    cpu = serve(wheel("torch", "1.0+cpu"), wheel("torch", "2.0+cpu"), wheel("inner", "0.1"))
    repository.cuda = serve(wheel("torch", "1.0+cu128"))
    top = textwrap.dedent(WORKSPACE).replace("CPU", cpu.url).replace("CUDA", repository.cuda.url)
    repository.write({"pyproject.toml": LAB + top, "libs/core/pyproject.toml": CORE})

    def stacks():
        return [
            repository.stack(
                "", "libs/core", extras=[extra], groups=["test"], name=extra, accelerator=kind
            )
            for extra, kind in (("cpu", "cpu"), ("cu128", "cuda12"))
        ]

    return stacks


def test_siblings_in_a_workspace_have_the_same_versions(repository, workspace):
    cpu, cuda = repository.lock(*workspace())
    assert cpu == {"torch": "1.0+cpu", "inner": "0.1", "six": "2.0", "tool": "2.0"}
    assert cuda == repository.by_uv("--extra=cu128", "--group=test")
    shipped = Slicer(repository.pins(workspace()[0]).values()).shipped()
    assert [pin.name for pin in shipped] == ["inner", "torch"]


def test_only_what_a_stack_takes_makes_it_stale(repository, workspace):
    before, text = workspace()[0].inputs, (repository.root / "pyproject.toml").read_text()
    repository.write({"pyproject.toml": text.replace("private", "other") + "[tool.ruff]\n# Ours"})
    assert workspace()[0].inputs == before
    repository.write({"pyproject.toml": text.replace('"tool"', '"tool", "outer"')})
    assert workspace()[0].inputs != before


def test_stacks_follow_uv_lock_and_an_upgrade_moves_it(repository, workspace, main):
    unfollowed = workspace()[0].inputs
    repository.uv("lock", "--upgrade-package=six==1.0", "--upgrade-package=tool==1.0")
    assert workspace()[0].inputs != unfollowed
    flags = [(f"--extra={extra}", "--group=test") for extra in ("cpu", "cu128")]
    assert repository.lock(*workspace()) == [repository.by_uv(*each) for each in flags]
    assert repository.by_uv(*flags[0])["six"] == "1.0"

    cpu, _ = repository.lock(*workspace(), upgrade=["six"])
    assert (cpu["six"], cpu["tool"]) == ("2.0", "1.0") and cpu == repository.by_uv(
        "--locked", *flags[0]
    )
    for each in workspace():  # They are fresh against the new uv.lock.
        Lock(each, Lock.read(each, repository.root).files).packages(AMD64)

    repository.write({"libs/core/pyproject.toml": CORE.replace('"six"', '"six", "outer"')})
    for upgrade in ([], ["tool"]):
        with pytest.raises(GussetError, match=r"(?s)uv.lock is stale.*Run uv lock"):
            repository.lock(*workspace(), upgrade=upgrade)


def test_a_mirror_stays_out_of_uv_lock(repository, main, serve):
    repository.write({"pyproject.toml": f'{LAB}dependencies = ["six"]'})
    repository.uv("lock", "--upgrade-package=six==1.0")
    mirror = serve(wheel("six", "1.0"), wheel("six", "2.0"))
    machine = replace(repository.context.machine, index_option=mirror.url)
    repository.context = replace(repository.context, machine=machine)
    assert repository.lock(repository.stack()) == {"six": "1.0"}
    assert repository.lock(repository.stack(), upgrade=["six"]) == {"six": "2.0"}
    assert mirror.origin not in (repository.root / "uv.lock").read_text()


@pytest.mark.parametrize(
    ("extras", "directories", "message"),
    [
        (["cpuu"], ["", "libs/core"], "Did you mean 'cpu'"),
        (["cpu", "cu128"], ["", "libs/core"], "'cpu' and 'cu128' conflict"),
        ([], [""], "takes core from a directory"),
    ],
)
def test_wrong_choices(repository, workspace, extras, directories, message):
    with pytest.raises(GussetError, match=message):
        repository.stack(*directories, extras=extras)


def test_an_unknown_marker(repository):
    repository.write({"pyproject.toml": f"{LAB}dependencies = ['six; os == \"linux\"']"})
    with pytest.raises(GussetError, match=r"pyproject.toml: .*six; os"):
        repository.stack()


def test_git_addresses_and_files_are_in_no_lock(repository, serve, tmp_path):
    upstream = Upstream(tmp_path / "upstream", project("followed"))
    server, own = serve(remote := wheel("remote", "3.0")), wheel("vendored", "4.0")
    (repository.root / "vendor").mkdir(parents=True)
    (repository.root / "vendor" / own.filename).write_bytes(own.content)
    address = server.origin + server.path_of(remote)
    text = f"""
        dependencies = ["followed", "vendored", "remote @ {address}"]
        [tool.uv.sources]
        followed = {{ git = "file://{upstream.url}", branch = "main" }}
        vendored = {{ path = "vendor/{own.filename}" }}
    """
    repository.write({"pyproject.toml": LAB + textwrap.dedent(text)})
    found = repository.lock(spec := repository.stack())
    assert found == {"followed": "1.0", "remote": "3.0", "vendored": "4.0"}
    locked = Lock.read(spec, repository.root)
    assert not re.search(rb"://", b"".join(locked.files.values()))
    ((source, _),) = locked.of_projects().git_sources
    assert (source.url, source.ref) == (f"file://{upstream.url}", "main")
    assert all(
        repository.context.package(p).exists() for p in locked.packages(AMD64) if not p.source
    )


def test_poetrys_conditions(repository, serve):
    cpu, cuda = (
        serve(wheel("torch", "2.0+cpu"), wheel("tool", "9")),
        serve(wheel("torch", "2.0+cu")),
    )
    text = f"""
        [tool.poetry]
        package-mode = false
        [tool.poetry.dependencies]
        torch = [
            {{ version = "*", source = "cuda", markers = "sys_platform == 'linux'" }},
            {{ version = "*", source = "cpu", platform = "darwin" }},
        ]
        six = [{{ version = "^1", python = ">=3.10" }}, {{ url = "https://x.test/six-2-py3-none-any.whl", python = "<3.10" }}]
        tool = "*"
        [tool.poetry.group.test.dependencies]
        inner = "<2"
        [tool.poetry.group.laptop.dependencies]
        torch = {{ version = "*", source = "cpu" }}
        [[tool.poetry.source]]
        name = "cpu"
        url = "{cpu.url}"
        priority = "supplemental"
        [[tool.poetry.source]]
        name = "cuda"
        url = "{cuda.url}"
        priority = "explicit"
    """  # noqa: E501
    repository.write({"pyproject.toml": text})
    found = repository.lock(repository.stack(groups=["test"]))
    assert found == {"torch": "2.0+cu", "six": "1.0", "tool": "2.0", "inner": "1.0"}


def test_a_poetry_project_with_no_dependencies_is_not_built(repository):
    text = """
        [project]
        name = "lab"
        version = "1"
        [tool.poetry]
        include = ["py.typed"]
        [dependency-groups]
        test = ["inner<2"]
        [build-system]
        requires = []
        build-backend = "absent"
    """
    repository.write({"pyproject.toml": text})
    assert repository.lock(repository.stack(groups=["test"])) == {"inner": "1.0"}


def test_uv_reads_files_of_requirements(repository, serve):
    own = serve(wheel("torch", "3.0+cpu"))
    lines = f"--extra-index-url {own.url}\n-e ./lib\n-c limits.txt\ntorch"
    files = {"requirements.txt": lines, "limits.txt": "six<2"}
    repository.write({**files, "lib/pyproject.toml": f'{LAB}dependencies = ["six"]'})
    spec = repository.stack("lib", files=["requirements.txt"])
    assert repository.lock(spec) == {"torch": "3.0+cpu", "six": "1.0"}
    assert repository.context.package(repository.pins(spec)["torch"]).exists()


def test_a_plugin_that_lags_holds_its_parent_and_its_sibling(repository, main):
    for version in ("1.0", "2.0"):
        main.add(wheel("lib", version, requires=[f"plugin=={version}; extra == 'cuda'"]))
    main.add(wheel("plugin", "1.0"))
    parent, sibling = stack("lib", name="cpu"), stack("lib[cuda]", name="gpu", accelerator="cuda12")
    assert [each["lib"] for each in repository.lock(parent, sibling)] == ["1.0", "1.0"]
    parent = replace(parent, name="base")
    child = stack("lib", "lib[cuda]", name="child", parent=parent)
    assert [each["lib"] for each in repository.lock(parent, child)] == ["1.0", "1.0"]
    older = stack("lib<2", name="older", accelerator="cuda12")
    assert [each["lib"] for each in repository.lock(stack("lib", name="new"), older)] == [
        "2.0",
        "1.0",
    ]


def test_a_sibling_keeps_its_versions_if_the_older_ones_break_a_rule(repository, main):
    main.add(wheel("jax", "0.6.0"), wheel("jax-cuda13-plugin", "0.8.0"))
    main.add(wheel("jax", "0.8.0", requires=["jax-cuda13-plugin; extra == 'cuda13'"]))
    older = stack("jax", name="cpu", constraints=("jax<0.7",))
    gpu = stack("jax[cuda13]", name="gpu", accelerator="cuda13")
    assert [each["jax"] for each in repository.lock(older, gpu)] == ["0.6.0", "0.8.0"]
    assert any("3rdparty:gpu keeps its own versions" in line for line in repository.said)


def test_a_tpu_stack_that_cannot_be_locked_blocks_no_other(repository):
    both = stack("six", name="cpu"), stack("six", "libtpu", name="tpu", accelerator="tpu")
    assert repository.lock(*both, optional=("tpu",)) == [{"six": "2.0"}, {}]
    assert any("libtpu" in line and "without 3rdparty:tpu" in line for line in repository.said)
    with pytest.raises(GussetError, match="libtpu"):
        repository.lock(*both)


def test_advice(repository, main):
    main.add(wheel("torch", "3.0", requires=["nvidia-cublas-cu12"]), wheel("nvidia-cublas-cu12"))
    main.add(*(wheel(n, files={"cv2.py": n}) for n in ("opencv-python", "opencv-python-headless")))
    main.add(wheel("mlx", tag="py3-none-manylinux_2_35_x86_64"))
    text = 'dependencies = ["torch", "opencv-python-headless"]\n'
    repository.write(
        {"pyproject.toml": f'{LAB}{text}[dependency-groups]\ntest = ["opencv-python"]'}
    )
    assert "opencv-python" not in repository.lock(repository.stack(groups=["test"]))
    assert re.search(r"(?s)build for CUDA.* to download.*torch = \{ index", repository.report)

    twins = stack("opencv-python-headless", name="twins", test_runner=("opencv-python",))
    with pytest.raises(GussetError, match=r'"opencv-python": "opencv-python-headless==1.0"'):
        repository.lock(twins)
    with pytest.raises(GussetError, match=r'Set glibc="2.35".* --gusset-keep-pins'):
        repository.lock(stack("mlx", name="mlx"))
