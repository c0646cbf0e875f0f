"""The compilation cache with real Python and pytest. `tests/with_jax` has JAX's part."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

from gusset.execution import compilation_cache
from gusset.execution.compilation_hook import HITS, Entries
from gusset.model.hardware import Hardware
from gusset.model.stacks.pins import Package
from gusset.store import cleanup
from gusset.store.layout import Store
from tests.support.stores import environment

KEY = "0" * 64
# Prints the files that are compiled from here on, after starting as a test's Python does.
WATCHING = """
from gusset.execution import compilation_hook
compilation_hook.install()
import sys
def note(event, arguments):
    if event == "compile" and str(arguments[1]).endswith(("lab.py", "test_it.py")):
        print("Compiled", arguments[1].rpartition("/")[2], file=sys.__stdout__)
sys.addaudithook(note)
"""


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def run(store, tmp_path):
    def run_python(code, files, *flags, directory="one"):
        (cwd := tmp_path / directory).mkdir(exist_ok=True)
        for name, text in files.items():
            (cwd / name).write_text(text)
        with compilation_cache.opened(store, KEY) as cache:
            environ = {**os.environ, **cache.variables(lambda path, *_, **__: path)}
            command = [sys.executable, "-B", *flags, "-c", WATCHING + code]
            done = subprocess.run(command, cwd=cwd, env=environ, capture_output=True, text=True)
        return done.stdout + done.stderr

    return run_python


def entries_of(cache):
    return Entries(str(cache.shared), str(cache.own))


def test_a_module_is_compiled_once_wherever_it_lies(run):
    code = "import lab; print(lab.f(), lab.f.__code__.co_filename)"
    files = {"lab.py": "def f(): return __debug__"}
    assert "Compiled lab.py" in run(code, files)
    moved = run(code, files, directory="two")
    assert "Compiled" not in moved and moved.startswith("True") and "two/lab.py" in moved
    assert "False" in run(code, files, "-O")
    assert "edited" in run(code, {"lab.py": "def f(): return 'edited'"})


def test_a_module_that_warns_as_it_compiles_always_does(run):
    files = {"lab.py": "x = 1 is 1"}
    for _ in range(2):
        assert "SyntaxWarning" in run("import lab", files)
    assert "SyntaxError" in run("import lab", files, "-Werror")


def test_asserts_are_rewritten_once_unless_a_plugin_has_changed_how(run):
    code = "import pytest; pytest.main(['-s', 'test_it.py'])"
    files = {"test_it.py": "def test():\n    x = 2\n    assert x == 3"}
    first, second = run(code, files), run(code, files)
    assert "Compiled test_it.py" in first and "Compiled" not in second
    assert "assert 2 == 3" in first and "assert 2 == 3" in second
    plugin = "import _pytest.assertion.rewrite as r; r.rewrite_asserts = lambda *_: None"
    assert "assert 2 == 3" not in run(code, {"conftest.py": plugin})


def test_entries_are_shared_only_when_whole_and_once_their_test_has_ended(store):
    with compilation_cache.opened(store, KEY) as one, compilation_cache.opened(store, KEY) as two:
        entries_of(one).put("key", b"value")
        assert (entries_of(one).get("key"), entries_of(two).get("key")) == (b"value", None)
        (one.own / f"{'a' * 32}.123").write_bytes(b"Its process was killed")
        (one.own / ("b" * 32)).symlink_to("/etc/passwd")
    with compilation_cache.opened(store, KEY) as three:
        assert len(list(three.shared.iterdir())) == 1
        assert entries_of(three).get("key") == b"value"
        assert (three.own / HITS).exists()


def test_a_test_with_secrets_adds_nothing(store):
    with compilation_cache.opened(store, KEY, has_secrets=True) as cache:
        entries_of(cache).put("key", b"value")
    assert not any(cache.shared.iterdir())


def test_past_its_limit_the_entries_used_longest_ago_go_in_every_stack(store):
    def use(key, get=(), put=()):
        with compilation_cache.opened(store, key, limit=450_000) as cache:
            for name in put:
                entries_of(cache).put(name, os.urandom(100_000))
            return [name for name in get if entries_of(cache).get(name)]

    use(KEY, put="abcd")
    for entry in store.root.glob("compiled/*/*"):
        os.utime(entry, (1, 1))
    use(KEY, get="b")
    use("1" * 64, put="ef")
    assert (use(KEY, get="abcd"), use("1" * 64, get="ef")) == (["b"], ["e", "f"])
    assert cleanup.sizes(store)["compiled"][0] == 2


def test_its_directory_follows_the_compilers_and_the_devices():
    def key(*packages, hardware=None, stack="s"):
        pins = tuple(Package(name, "1", f"{name}.whl", digit * 64) for name, digit in packages)
        return compilation_cache.key_of(
            replace(environment(), stack=stack, packages=pins), hardware
        )

    plain = key(("jaxlib", "0"))
    assert plain == key(("jaxlib", "0"), ("requests", "1"))
    others = [
        key(("jaxlib", "1")),
        key(("jaxlib", "0"), ("nvidia-cuda-nvcc", "1")),
        key(("jaxlib", "0"), stack="other"),
        key(("jaxlib", "0"), hardware=Hardware("H100")),
    ]
    assert len({plain, *others}) == 5
