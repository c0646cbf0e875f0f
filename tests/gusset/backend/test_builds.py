import json
import shutil
import subprocess
import sys
import uuid
from xml.etree import ElementTree

import pytest
from uv import find_uv_bin

from tests.support.projects import MODULE, Upstream, project, sdist
from tests.support.tools import require
from tests.support.wheels import wheel

# Imports a package that it does not declare, and skips its work if a build directory exists.
EXTENSION = """
    import os, pathlib, toy, uuid
    def build():
        stamp = pathlib.Path("build/stamp")
        if not stamp.exists():
            stamp.parent.mkdir()
            header = pathlib.Path(os.environ["HEADER"]).read_text()
            stamp.write_text(f"VALUE = {[toy.VERSION, header, str(uuid.uuid4())]}")
        return stamp.read_text()
"""


def toy(version):
    return wheel(
        "toy", version, {"toy/__init__.py": f"VERSION = {version!r}", "toy/toy.h": "header"}
    )


def declare(repo, targets, stack, value="ext.VALUE"):
    repo.write(
        {
            "toy/BUILD": f"""
                python_requirement(name="imports", requirements=["ext"])
                accelerator_stack(name="cpu", accelerator="cpu", {stack})
                accelerator_tests(stacks=[":cpu"])
                {targets}
            """,
            "toy/test_it.py": f"""
                import ext, json, os  # {uuid.uuid4()}
                def test_it(record_testsuite_property):
                    record_testsuite_property("value", json.dumps({value}))
            """,
        }
    )
    return repo.lock("cpu")


def observed(repo, *flags):
    repo.pants(*flags, "test", "--report", "toy:")
    (report,) = repo.root.glob("dist/test/reports/*.xml")
    return json.loads(ElementTree.parse(report).find(".//property").get("value"))


def test_a_build_follows_the_locked_packages_and_the_toolchain_and_nothing_else(repo, index):
    index.add(toy("1.0"), toy("3.0"), wheel("other"), wheel("tool"))
    index.add(sdist("ext", build_requires=["tool"], setup=f"{EXTENSION}    # {uuid.uuid4()}"))
    builds = 'builds={"ext": {"env": {"HEADER": "{site_packages}/toy/toy.h"}}}'

    def built(*requirements):
        declare(repo, "", f"requirements={['ext', *requirements]}, {builds}")
        return observed(repo)

    first = built("toy==1.0", "other==1.0")
    assert first[:2] == ["1.0", "header"]
    assert "tool==1.0 \\\n    --hash=" in (repo.root / "toy/locks/cpu/builds/ext.txt").read_text()
    index.add(wheel("other", "2.0"), toy("2.0+cpu"), toy("2.0+cu128"))
    assert built("toy==1.0", "other==2.0") == first
    assert built("toy==2.0+cpu")[0] == "2.0+cpu"
    last = built("toy==2.0+cu128")
    assert last[0] == "2.0+cu128"
    repo.program("cc", "echo 'another compiler 99'")
    assert observed(repo)[2] != last[2]


def test_a_failed_build_shows_its_log(repo, index):
    index.add(sdist("ext", setup="def build(): raise SystemExit('kernel.cu:3: error: oops')"))
    declare(repo, "", 'requirements=["ext"]')
    output = repo.pants("test", "toy:", fails=True).output
    assert "Building ext failed" in output and "| kernel.cu:3: error: oops" in output


def test_a_patched_git_source_and_overriding_it_for_one_run(repo, tmp_path):
    upstream = Upstream(tmp_path / "ext", project("ext"))
    patch = upstream.propose("heads/fix", {"module.py": MODULE.replace("FIRST = 1", "FIRST = 2")})
    upstream.propose("heads/next", {"module.py": MODULE.replace("SECOND = 1", "SECOND = 2")})
    repo.write({"toy/fix.patch": ""})
    (repo.root / "toy/fix.patch").write_text(patch)
    source = f'git_source(name="ext", url="{upstream.url}", ref="main", patches=["fix.patch"])'
    declare(repo, source, 'git_sources=[":ext"]', "[ext.FIRST, ext.SECOND]")
    repo.commit()
    upstream.write({"module.py": MODULE.replace("SECOND = 1", "SECOND = 3")})

    assert observed(repo, f"--gusset-source=ext={upstream.url}#next") == [2, 2]
    assert observed(repo, f"--gusset-source=ext={upstream.directory}") == [2, 3]
    assert observed(repo) == [2, 1]
    assert (
        "Did you mean 'ext'"
        in repo.pants("--gusset-source=exr=#a", "test", "toy:", fails=True).output
    )
    assert "had no effect" in repo.pants("--gusset-source=ext=#next", "list", "toy:").output
    repo.git("diff", "--exit-code")

    pins = repo.root / "toy/locks/cpu/sources.json"
    pins.write_text(pins.read_text().replace('"ext"', '"other"'))
    assert "has no commit of ext" in repo.pants("test", "toy:", fails=True).output
    repo.git("checkout", pins)

    (repo.root / "toy/fix.patch").write_text(patch.replace("FIRST = 2", "FIRST = 4"))
    assert "is stale" in repo.pants("test", "toy:", fails=True).output
    declare(repo, source.replace('"fix.patch"', ""), 'git_sources=[":ext"]')
    assert not list(repo.root.glob("toy/locks/cpu/**/*.patch"))


def test_a_command_over_two_repositories(repo, tmp_path):
    """The shape of jaxlib's build, which reads JAX and XLA."""
    script = (
        "import os, pathlib, sys\n"
        "os.chdir('wheel'); sys.path.insert(0, '.'); import backend\n"
        "pathlib.Path('module.py').write_text(pathlib.Path(sys.argv[1], 'value').read_text())\n"
        "backend.build_wheel(sys.argv[2])"
    )
    files = {f"wheel/{name}": text for name, text in project("ext").items()}
    main = Upstream(tmp_path / "main", {**files, "build.py": script})
    helper = Upstream(tmp_path / "helper", {"value": "VALUE = 'one'"})
    sources = (
        f'git_source(name="ext", url="{main.url}"); git_source(name="xla", url="{helper.url}")'
    )
    command = ["{python}", "build.py", "{source:xla}", "{output}"]
    settings = {"version": "1.0", "sources": [":xla"], "command": command}
    declare(repo, sources, f'git_sources=[":ext"], builds={{"ext": {settings}}}')
    assert observed(repo) == "one"
    helper.commit({"value": "VALUE = 'two'"})
    repo.pants("generate-lockfiles", "--resolve=cpu", "--gusset-upgrade=xla")
    assert observed(repo) == "two"


def test_a_project_in_the_repository_is_rebuilt_and_exported(repo, index, tmp_path):
    index.add(wheel("lib"))
    files = {**project("ext", requires=["lib"]), "BUILD": "local_source()"}
    repo.write({f"toy/ext/{name}": text for name, text in files.items()})
    declare(repo, "", 'local_sources=["toy/ext"]', "ext.FIRST")
    assert observed(repo) == 1
    repo.commit()
    repo.write({"toy/ext/module.py": "FIRST = 5"})
    assert repo.pants("--changed-since=HEAD", "test").outcome("toy/test_it.py@stack=cpu") == "ran"
    assert observed(repo) == 5

    repo.pants("export", "--resolve=cpu")
    venv = repo.root / "dist/export/python/virtualenvs/cpu"
    install = [find_uv_bin(), "pip", "install", "--offline", "--no-cache", f"--target={tmp_path}"]
    subprocess.run(
        [*install, f"--python={venv}/bin/python", "-r", venv / "pylock.toml"], check=True
    )
    assert (tmp_path / "ext.py").read_text() == "FIRST = 5" and (tmp_path / "lib").is_dir()


def test_the_tests_of_a_local_source_are_found_and_import_its_wheel(repo):
    files = {
        **project("ext"),
        "BUILD": "local_source()",
        "tests/conftest.py": "import pytest\n@pytest.fixture\ndef one(): return 1",
        "tests/test_ext.py": "import ext\ndef test_it(one): assert ext.FIRST == one",
    }
    repo.write({f"toy/ext/{name}": text for name, text in files.items()})
    repo.write(
        {
            "toy/BUILD": """
                accelerator_stack(name="cpu", accelerator="cpu", local_sources=["toy/ext"])
                python_project(name="top", build=False)
                accelerator_tests(name="tests", stacks=[":cpu"])
            """
        }
    )
    repo.lock("cpu")
    repo.pants("test", "--force", "toy::")
    assert repo.outcomes() == {"ext/tests/test_ext.py": "passed"}


def test_libraries_that_a_wheel_leaves_to_the_system_come_from_the_stack(repo, index, tmp_path):
    def library(name, code, *flags):
        command = [require("gcc"), "-shared", "-fPIC", "-xc", "-", "-xnone", "-o", name, *flags]
        subprocess.run(command, input=code, text=True, cwd=tmp_path, check=True)
        return (tmp_path / name).read_bytes()

    nccl = library("libnccl.so.2", "int nccl(void) { return 7; }", "-Wl,-soname,libnccl.so.2")
    core = library("core.so", "int nccl(void); int get(void) { return nccl(); }", "libnccl.so.2")
    xla = library(
        "xla.so",
        "int Py_IsInitialized(void); int get(void) { return Py_IsInitialized(); }",
        f"{sys.base_prefix}/lib/libpython3.12.so",
        # With a RUNPATH of its own, a library does not get the interpreter's RPATH.
        "-Wl,--enable-new-dtags,-rpath,/nowhere",
    )
    load = "import ctypes; VALUE = ctypes.CDLL(__file__[:-2] + 'bin').get()"
    index.add(
        wheel("nccl", files={"nvidia/nccl/lib/libnccl.so.2": nccl}),
        wheel(
            "transformer-engine-cu13",
            files={"transformer_engine.py": load, "transformer_engine.bin": core},
        ),
        wheel("torch-xla", files={"_XLAC.py": load, "_XLAC.bin": xla}),
        wheel(
            "ext",
            files={"ext.py": "import _XLAC as xla, transformer_engine as te"},
            requires=["nccl", "torch-xla", "transformer-engine-cu13"],
        ),
    )
    declare(repo, "", 'requirements=["ext"]', "[ext.te.VALUE, ext.xla.VALUE]")
    assert observed(repo) == [7, 1]


@pytest.mark.parametrize(
    ("wheels", "cause"),
    [((), "has compiled code"), ([wheel("ext", tag="py3-none-manylinux1_x86_64")], "has no wheel")],
)
def test_compiled_code_for_another_platform_is_refused(repo, index, wheels, cause):
    index.add(sdist("ext", setup="TAG = 'cp312-cp312-linux_x86_64'"), *wheels)
    repo.copy_base_lock()
    arm = '["linux/amd64", "linux/arm64"]'
    images = f'debian_base(name="base", platforms={arm}); '
    images += 'accelerator_image(name="arm", stack=":cpu", base=":base", platforms=["linux/arm64"])'
    declare(repo, images, f'requirements=["ext"], platforms={arm}')
    output = repo.pants("package", "toy:arm", fails=True).output
    assert f"ext 1.0 {cause}, and Gusset cannot compile for linux/arm64 on linux/amd64" in output


def test_uv_installs_the_export_for_macos(repo, index, tmp_path):
    tags = ("py3-none-manylinux1_x86_64", "py3-none-macosx_11_0_arm64")
    requires = ["metal; sys_platform == 'darwin'", "nccl; sys_platform == 'linux'", "old"]
    index.add(*(wheel("lib", files={"lib.py": tag}, tag=tag, requires=requires) for tag in tags))
    index.add(wheel("metal"), wheel("nccl"), sdist("old"))
    files = {**project("ext", requires=["lib"]), "BUILD": "local_source()"}
    repo.write({f"toy/ext/{name}": text for name, text in files.items()})
    declare(repo, "", 'local_sources=["toy/ext"], platforms=["linux/amd64", "macos/arm64"]')
    repo.pants("export", "--resolve=cpu")

    # It must serve from any place, with no index.
    moved = shutil.move(repo.root / "dist/export/python/macos-arm64/cpu", tmp_path / "moved")
    install = [find_uv_bin(), "pip", "install", "--offline", "--no-cache", f"--target={tmp_path}"]
    install += [f"--python={sys.executable}", "--python-platform=aarch64-apple-darwin"]
    subprocess.run([*install, "-r", moved / "pylock.toml"], check=True)
    assert (tmp_path / "lib.py").read_text() == tags[1]
    installed = {path.name.partition("-")[0] for path in tmp_path.glob("*.dist-info")}
    assert installed & {"ext", "metal", "nccl", "old"} == {"ext", "metal", "old"}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            'extends=":b"); accelerator_stack(name="b", extends=":a"',
            "toy:a extends toy:b extends toy:a",
        ),
        ('accelerator="cpu", builds={"x": {"evn": {}}}', "Did you mean 'env'"),
        ('accelerator="cpu", waive=["cuda"]', "cuda-major"),
        ('accelerator="cpu", requirement_files=["gone.in"]', "needs toy/gone.in"),
        ('accelerator="cpu", exclude_newer="yesterday"', "Write it like"),
        ('accelerator="cpu", requirements=["a b"]', "'a b' is not a requirement"),
        ('requirements=["x"]', "set `accelerator`"),
    ],
)
def test_a_wrong_stack(repo, fields, message):
    repo.write({"toy/BUILD": f'accelerator_stack(name="a", {fields})'})
    assert message in repo.pants("generate-lockfiles", "--resolve=a", fails=True).output
