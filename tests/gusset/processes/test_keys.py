"""What the cache key of each kind of process holds of Gusset."""

import os
import posixpath
import re

import pytest

from gusset.backend import code
from gusset.model.stacks import own_locks

TESTS, BUILDS = "gusset.processes.run_tests", "gusset.stacks.builds.wheel"


def test_the_key_has_lazy_imports_and_scripts_and_nothing_else():
    files = {
        "gusset/main.py": b"import json\nfrom gusset.sub import (\n    lazy,\n)\n"
        b"SCRIPTS = ('gusset.script',)",
        "gusset/script.py": b"type NewSyntax = int",
        "gusset/sub/lazy.py": b"def f():\n    from gusset.deep import thing\n    import isal.igzip",
        "gusset/deep.py": b"import gusset.main",
        "gusset/unused.py": b"import rattler",
    }
    found, imported = code.reachable(files, "gusset.main")
    assert set(found) == set(files) - {"gusset/unused.py"}
    assert imported >= {"json", "isal"} and "rattler" not in imported


def moves(monkeypatch, module, path):
    def key():
        return [code.key.__wrapped__(each) for each in ("gusset.processes.main", module)]

    before, sources = key(), code.sources()
    monkeypatch.setitem(sources, f"gusset/{path}", sources[f"gusset/{path}"] + b"# An edit.\n")
    return key() != before


@pytest.mark.parametrize("module", [TESTS, BUILDS])
@pytest.mark.parametrize(
    "path",
    [
        *(f"store/network/{name}.py" for name in ("http", "index")),
        *(
            "store/cleanup.py",
            "images/registry/session.py",
            "images/build.py",
            "adoption/release.py",
        ),
    ],
)
def test_code_that_cannot_change_a_result_reruns_nothing(monkeypatch, module, path):
    assert not moves(monkeypatch, module, path)


@pytest.mark.parametrize(
    ("module", "path"),
    [
        *((TESTS, f"testing/{name}.py") for name in ("pytest_checks", "lookup_hook", "runner")),
        *((TESTS, f"vendors/{name}.py") for name in ("cpu", "nvidia", "tpu")),
        *((each, "store/install/wheels.py") for each in (TESTS, BUILDS)),
        *((each, "store/install/interpreters.py") for each in (TESTS, BUILDS)),
        *((TESTS, f"devices/{name}.py") for name in ("host", "placement", "scheduling")),
        *((TESTS, path) for path in ("processes/hosts.py", "reaper.py", "testing/__init__.py")),
        *(
            (each, f"{name}/machine.py")
            for each in (TESTS, BUILDS)
            for name in ("model", "store/network")
        ),
        *((TESTS, path) for path in ("sandboxes/bubblewrap.py", "debian/scripts/shell.py")),
        ("gusset.processes.run_workload", "workloads/agent_main.py"),
    ],
)
def test_code_that_can_change_a_result_is_in_its_key(monkeypatch, module, path):
    assert moves(monkeypatch, module, path)


@pytest.mark.parametrize("module", [TESTS, BUILDS])
def test_no_test_or_build_has_the_builder_of_images_in_its_key(module):
    found, _ = code.reachable(code.sources(), module)
    assert [path for path in found if path.startswith("gusset/images/")] == []


def test_a_script_that_a_module_names_is_in_its_key():
    files = code.sources()
    for path, content in files.items():
        for name in re.findall(r'with_name\("(\w+\.py)"\)', content.decode()):
            found, _ = code.reachable(files, path.removesuffix(".py").replace("/", "."))
            assert posixpath.join(posixpath.dirname(path), name) in found, (
                f"Add it to SCRIPTS in {path}"
            )


def test_a_library_that_only_another_library_imports_is_in_the_key(monkeypatch):
    monkeypatch.setitem(code.sources(), "gusset/toy.py", b"import mypy")
    monkeypatch.setitem(own_locks.LIBRARIES, "mypy", "mypy")
    before, read = code.key.__wrapped__("gusset.toy"), own_locks.Lock.read

    def with_a_bump(owner, root):
        lock = read(owner, root)
        (pin,) = (each for each in lock.pins("linux-amd64.txt") if each.name == "mypy-extensions")
        lock.files["linux-amd64.txt"] = lock.files["linux-amd64.txt"].replace(
            pin.sha256.encode(), b"0" * 64
        )
        return lock

    monkeypatch.setattr(own_locks.Lock, "read", with_a_bump)
    assert code.key.__wrapped__("gusset.toy") != before


def test_a_key_is_the_same_on_arm64(monkeypatch):
    here = code.key("gusset.images.build")
    uname = os.uname_result((*os.uname()[:4], "aarch64"))
    monkeypatch.setattr(os, "uname", lambda: uname)
    assert code.key.__wrapped__("gusset.images.build") == here
