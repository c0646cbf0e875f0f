"""What a test, a workload and a build can see with `[gusset].sandbox` on."""

import json
import os
import re
import shutil
import uuid
from pathlib import Path
from xml.etree import ElementTree

import pytest

from gusset.model import sandboxes
from gusset.model.bases import DebianPins
from gusset.model.stacks.lockfile import Lock
from tests.support.gpus import driver_library, gpus, nvidia_smi
from tests.support.projects import sdist
from tests.support.stores import lend_sandbox, own_wheels
from tests.support.tools import require, require_namespaces
from tests.support.workloads import SECRET, check_probe, directory_of, probe_row

TEST = "toy/test_it.py@stack=cpu"
OWN_PINS = Lock.read(sandboxes.lockable(), Path()).json("debian-linux-amd64.json", DebianPins)


@pytest.fixture(autouse=True)
def strict(repo, monkeypatch):
    require_namespaces()
    monkeypatch.setitem(repo.environ, "PANTS_GUSSET_SANDBOX", "strict")
    lend_sandbox(repo.store)
    yield
    shutil.copytree("3rdparty/locks", repo.root / "3rdparty/locks", dirs_exist_ok=True)


def declare(repo, code, fields="", more=""):
    repo.declare(
        {"test_it.py": code}, targets=f"accelerator_tests(stacks=[':cpu'], {fields})\n{more}"
    )


def outcomes(repo, *flags, **options):
    output = repo.pants(*flags, "test", "--report", TEST, **options).output
    return {case.get("name"): not len(case) for case in repo.cases()}, output


def test_the_pins_that_come_with_gusset_are_those_of_a_plain_base():
    assert Lock.read(sandboxes.lockable(), Path()).is_fresh("debian-linux-amd64.json")
    assert dict(OWN_PINS.choices).keys() >= set(sandboxes.BUILD_PACKAGES)


def test_every_leak_is_closed_and_has_its_hint(repo, serve, tmp_path):
    server = serve(plain=True)
    server.files["/"] = b"up"
    repo.home.mkdir(exist_ok=True)
    files = {
        "checkout": repo.root / "pants.toml",
        "home": repo.home / "notes",
        "tmp": tmp_path / "left",
        "store": repo.store.root / "note",
    }
    for path in files.values():
        path.touch()
    leaks = {name: f"open({str(path)!r})" for name, path in files.items()} | {
        "tool": "subprocess.run(['git', '--version'])",
        "library": "ctypes.CDLL('libcurl-gnutls.so.4')",
        "server": f"urllib.request.urlopen({server.origin!r})",
        "processes": f"open('/proc/{os.getpid()}/comm')",
    }
    cases = "".join(f"def test_{name}(): {code}\n" for name, code in leaks.items())
    declare(repo, f"import ctypes, subprocess, urllib.request\n{cases}")
    assert all(outcomes(repo, "--gusset-sandbox=off")[0].values())

    passed, output = outcomes(repo, fails=True)
    assert passed == {f"test_{name}": False for name in leaks}
    for hint in (
        "hides the checkout",
        "To let the test see this machine, set sandbox=False",
        "no program `git`. ./pants tailor :: adds the Debian package that has it",
        "has no libcurl-gnutls.so.4",
        "For a server on this machine, set network=True",
    ):
        assert hint in output
    assert "\ntoy/test_it.py:" in output and sandboxes.REPOSITORY + "/" not in output

    shutil.rmtree(repo.root / "dist/results")  # Or `tailor` would add the packages.
    declare(
        repo, (repo.root / "toy/test_it.py").read_text(), "network=True, system_packages=['git']"
    )
    passed, _ = outcomes(repo, fails=True)
    shutil.rmtree(repo.root / "dist/results")
    assert {name for name in passed if passed[name]} == {"test_tool", "test_library", "test_server"}
    declare(repo, (repo.root / "toy/test_it.py").read_text(), "sandbox=False")
    assert repo.pants("test", TEST).outcome(TEST) == "ran"


WRITES = """
    import getpass, multiprocessing, os, pathlib, socket, sys, pytest
    def test_it():
        for place in ("/tmp", "/var/tmp", "/dev/shm", pathlib.Path.home(), "toy"):
            open(f"{place}/mark", "x").close()
        for place in (sys.prefix, sys.base_prefix, "/usr", "/etc", "/"):
            with pytest.raises(OSError, match="Read-only"):
                open(f"{place}/mark", "x")
        assert (os.getcwd(), sys.executable) == ("/gusset/repository", "/opt/venv/bin/python")
        assert os.stat("/tmp").st_mode & 0o7777 == 0o1777 and os.path.isdir("/var/lock")
        assert os.system("pytest --version") == 0 and getpass.getuser() and multiprocessing.Lock()
        with socket.create_server((socket.gethostname(), 29500)) as server:
            socket.create_connection(server.getsockname()).close()
"""


def test_a_test_writes_in_private_and_its_pass_is_its_own(repo):
    repo.declare({"test_it.py": WRITES, "test_other.py": WRITES})
    assert repo.pants("test", "--use-coverage", "toy:").outcome(TEST) == "ran"
    assert not (repo.root / "toy/mark").exists()
    declare(repo, "def test_it(): pass")
    assert repo.pants("--gusset-sandbox=off", "test", TEST).outcome(TEST) == "ran"
    assert repo.pants("test", TEST).outcome(TEST) == "ran"
    assert repo.pants("test", TEST).outcome(TEST) == "cached"

    (root,) = (
        each for each in repo.store.root.glob("roots/*") if not (each / "usr/bin/git").exists()
    )
    (root / "usr/bin/true").unlink()
    declare(repo, "import os\ndef test_it(): assert os.system('/usr/bin/true') == 0")
    assert repo.pants("test", TEST).outcome(TEST) == "ran"


def test_a_skip_for_lack_of_a_program_is_pointed_out(repo):
    code = """
        import ctypes.util, os, shutil, pytest
        def test_plain(): pass
        @pytest.mark.skipif(not os.path.exists("/usr/bin/gcc"), reason="needs /usr/bin/gcc")
        def test_path(): pass
        @pytest.mark.skipif(not ctypes.util.find_library("curl-gnutls"), reason="no curl-gnutls")
        def test_library(): pass
        @pytest.mark.skipif(not shutil.which("git"), reason="no git")
        def test_git(): pass
    """
    declare(repo, code)
    found = re.findall(rf"- {TEST}: The sandbox has no (.*?)\. ", repo.pants("test", TEST).output)
    assert found == ["/usr/bin/gcc", "libcurl-gnutls", "program `git`"]


def test_tailor_writes_down_the_packages_that_a_failure_asked_for(repo):
    code = """
        import ctypes, platform, subprocess, pytest
        def test_program(): subprocess.run(["jq", "--version"], check=True)
        def test_library(): ctypes.CDLL("libaio.so.1")
        def test_unrelated(): platform.architecture(); pytest.skip("no cuda")
    """
    declare(repo, code)
    assert "`file`" not in repo.pants("test", TEST, fails=True).output
    assert "generate-lockfiles --resolve=gusset-sandbox" in repo.pants("tailor", "toy::").output
    assert re.search(
        r'system_packages=\[\s+"jq",\s+"libaio1",', (repo.root / "toy/BUILD").read_text()
    )
    repo.pants("generate-lockfiles", "--resolve=gusset-sandbox")
    assert repo.pants("test", TEST).outcome(TEST) == "ran"


def test_a_timeout_shows_where_it_hung_and_debug_and_a_shell_work(repo):
    declare(repo, "import time\ndef test_it():\n    time.sleep(600)", "timeout=4")
    output = repo.pants("test", TEST, fails=True).output
    assert 'File "toy/test_it.py", line 3 in test_it' in output and "Timed out after 4 s" in output
    declare(repo, "def test_it():\n    value = 6 * 7\n    breakpoint()")
    assert "(Pdb) 42" in repo.pants("test", "--debug", TEST, stdin="p value\nc\n").output
    shell = repo.pants("--gusset-shell", "test", "--debug", TEST, stdin="pwd; which python\n")
    assert "/gusset/repository\n/opt/venv/bin/python\n" in shell.stdout


def test_the_base_of_the_images_is_the_sandbox_and_is_locked_unasked(repo):
    code = "import ctypes\ndef test_it(): ctypes.CDLL('libaio.so.1')"
    declare(repo, code, more="debian_base(name='base', packages=['libaio1'])")
    assert repo.pants("test", TEST).outcome(TEST) == "ran"
    lock = repo.root / "3rdparty/locks/gusset-sandbox/debian-linux-amd64.json"
    assert "libaio1" in lock.read_text()
    build = repo.root / "toy/BUILD"
    build.write_text(build.read_text().replace("[':cpu'], ", "[':cpu'], system_packages=['jq']"))
    output = repo.pants("test", TEST, fails=True).output
    assert "lacks jq" in output and "generate-lockfiles --resolve=gusset-sandbox" in output


def test_where_namespaces_are_forbidden(repo):
    repo.declare({"test_it.py": "def test_it(): pass", "test_other.py": "def test_it(): pass"})
    assert repo.pants("test", "toy:").outcome(TEST) == "ran"
    forbid = [require("bwrap"), "--dev-bind", "/", "/", "--unshare-user", "--disable-userns"]
    forbid += ["--cap-drop", "ALL"]

    def run(mode, *command, **options):
        return repo.run(
            *forbid, *command, PANTS_GUSSET_SANDBOX=mode, PANTS_PANTSD="false", **options
        )

    result = run("auto", "./pants", "test", "toy:")
    assert result.outcome(TEST) == "ran" and result.output.count("allows no sandbox") == 1
    repo.gusset("report")
    status = json.loads((repo.root / "dist/report/status.json").read_text())
    assert [test["sandboxed"] for test in status["tests"]] == [False, False]
    assert "is `strict`, and" in run("strict", "./pants", "test", "toy:", fails=True).output
    repo.program("nvidia-smi", nvidia_smi(gpus("L4")))
    assert "warning  sandbox: tests run without it" in run("auto", "./gusset", "doctor").output


def test_a_gpu_test_gets_the_driver_and_a_cpu_test_does_not(repo, tmp_path):
    driver_library(tmp_path)
    repo.program("nvidia-smi", nvidia_smi(gpus("L4")))
    code = f"""
        import ctypes, os, shutil  # {uuid.uuid4()}
        def test_it():
            assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
            assert shutil.which("nvidia-smi") and os.path.isdir("/sys/bus")
    """
    build = """
        accelerator_stack(name="cuda", accelerator="cuda13", waive=["runtime"])
        accelerator_tests(stacks=[":cuda"], overrides={"test_gpu.py": {"devices": 1}})
    """
    repo.write({"toy/BUILD": build, "toy/test_gpu.py": code, "toy/test_cpu.py": code})
    repo.lock("cuda")
    result = repo.pants("test", "toy:", fails=True, LD_LIBRARY_PATH=str(tmp_path))
    found = [result.outcome(f"toy/test_{kind}.py@stack=cuda") for kind in ("gpu", "cpu")]
    assert found == ["ran", "failed"]


def test_the_nodes_of_a_workload_meet_on_a_network_of_their_own(repo, serve):
    port = serve(plain=True).origin.rpartition(":")[2]
    fetch = {"command": ["bash", "-c", f": </dev/tcp/127.0.0.1/{port}"]}
    rows = {"a": probe_row(), "closed": fetch, "open": {**fetch, "network": True}}
    repo.declare({}, targets=f"workload_test(name='w', stack=':cpu', matrix={rows!r})")
    result = repo.pants("test", "toy:w", fails=True, TOKEN=SECRET)
    assert [result.outcome(f"toy:w#{row}") for row in rows] == ["ran", "failed", "ran"]
    assert "set network=True" in result.output
    assert check_probe(directory_of(repo, "a"))[0]["GUSSET_SANDBOX"]


def test_a_project_is_compiled_with_its_own_system_packages(repo, index):
    index.add(*own_wheels("setuptools"))
    setup = """
        import subprocess, setuptools
        subprocess.run(["git", "log", "-1"], check=True)
        setuptools.setup(name="lab", ext_modules=[setuptools.Extension("native", ["native.c"])])
    """
    files = {"setup.py": setup, "native.c": "#include <zlib.h>", "BUILD": "python_project()"}
    repo.commit()
    repo.declare({f"lab/{name}": text for name, text in files.items()})
    output = repo.pants("package", "toy/lab:lab", fails=True).output
    assert "zlib.h" in output and "`system_packages` in the `python_project`" in output
    repo.write({"toy/lab/BUILD": "python_project(system_packages=['zlib1g-dev'])"})
    repo.pants("generate-lockfiles", "--resolve=gusset-sandbox")
    repo.commit()
    repo.pants("package", "toy/lab:lab")


COMPILES = """
    import hashlib, os, pathlib, socket, subprocess
    def build():
        pathlib.Path("a.cc").write_text("const char *file = __FILE__;")
        subprocess.run(["g++", "-g", "-shared", os.path.abspath("a.cc")], check=True)
        made = hashlib.sha256(pathlib.Path("a.out").read_bytes()).hexdigest()
        return f"VALUE = {[made, [name for _, name in socket.if_nameindex()]]}"
"""


def test_a_build_has_a_locked_compiler_no_network_and_one_result(repo, index):
    for name in ("g++", "c++", "gcc", "cc"):
        repo.program(name, "exit 1")
    code = """
        import json, importlib
        def test_it(record_testsuite_property):
            record_testsuite_property("value", json.dumps(importlib.import_module("ext").VALUE))
    """
    seen = []
    for version in ("1.0", "2.0"):
        index.add(sdist("ext", version, setup=f"{COMPILES}    # {uuid.uuid4()}"))
        repo.declare({"test_it.py": code}, [f"ext=={version}"])
        repo.pants("test", "--report", TEST)
        (report,) = repo.root.glob("dist/test/reports/*.xml")
        seen.append(json.loads(ElementTree.parse(report).find(".//property").get("value")))
    assert seen[0] == seen[1] and seen[0][1] == ["lo"]


def test_a_test_reads_the_compilation_cache_and_cannot_write_to_it(repo):
    code = """
        import os, pathlib, pytest
        def test_it():
            shared, own = map(pathlib.Path, os.environ["GUSSET_COMPILATION_CACHE"].split("\\n"))
            print("Hits:", (own / "hits").exists() and len((own / "hits").read_text().split()))
            with pytest.raises(OSError, match="Read-only"):
                (shared / "entry").touch()
    """
    declare(repo, code, "args=['-s']")
    runs = (repo.pants("test", "--force", "--output=all", TEST).output for _ in range(2))
    first, second = (re.findall(r"Hits: (\w+)", output)[0] for output in runs)
    assert int(second) > (0 if first == "False" else int(first))
