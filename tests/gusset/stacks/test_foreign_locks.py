import pytest

from gusset.errors import GussetError
from gusset.model.stacks.sources import PINS_FILE
from gusset.model.stacks.stack import GitSource
from gusset.stacks.reading.foreign_locks import read_pins
from tests.support.locking import lock, stack, versions
from tests.support.projects import Upstream, project
from tests.support.stores import context_for
from tests.support.wheels import wheel

UV = """
version = 1
[[package]]
name = "lab"
source = { editable = "." }
[[package]]
name = "Num_Py"
version = "1.0"
source = { registry = "https://main.test/simple" }
resolution-markers = ["python_full_version < '3.11'"]
[[package]]
name = "num-py"
version = "2.0"
source = { registry = "https://main.test/simple" }
resolution-markers = ["python_full_version >= '3.13'", "python_full_version == '3.12.*'"]
[[package]]
name = "torch"
version = "2.0"
source = { registry = "https://main.test/simple" }
resolution-markers = ["extra != 'extra-3-lab-cpu'"]
[[package]]
name = "torch"
version = "2.0+cpu"
source = { registry = "https://team.test/cpu" }
resolution-markers = ["extra == 'extra-3-lab-cpu'"]
[[package]]
name = "torch"
version = "2.0+cu12"
source = { registry = "https://team.test/cu12" }
[[package]]
name = "toy"
version = "1.0"
source = { git = "https://git.test/toy?branch=main#COMMIT" }
"""
POETRY = """
[[package]]
name = "num-py"
version = "2.0"
groups = ["main", "dev"]
markers = { dev = "sys_platform == 'win32'" }
[[package]]
name = "num-py"
version = "1.0"
markers = "python_version < '3.11'"
[[package]]
name = "torch"
version = "2.0"
[[package]]
name = "toy"
version = "1.0"
source = { type = "git", url = "https://git.test/toy", resolved_reference = "COMMIT" }
[metadata]
lock-version = "2.1"
"""
PYLOCK = """
lock-version = "1.0"
[[packages]]
name = "num-py"
version = "2.0"
marker = "python_version >= '3.11' and 'dev' in dependency_groups"
[[packages]]
name = "num-py"
version = "1.0"
marker = "python_version < '3.11'"
[[packages]]
name = "torch"
version = "2.0"
[[packages]]
name = "toy"
vcs = { type = "git", url = "https://git.test/toy", commit-id = "COMMIT" }
"""
LOCKS = {"uv.lock": UV, "poetry.lock": POETRY, "pylock.toml": PYLOCK}


@pytest.mark.parametrize("name", LOCKS)
def test_the_first_lock_starts_from_another_tools(name, serve, store, tmp_path):
    upstream = Upstream(tmp_path / "toy", project("toy"))
    commit = upstream.git("rev-parse", "HEAD").strip()
    upstream.commit({"module.py": "# Later"})
    (tmp_path / name).write_bytes(
        LOCKS[name].replace("COMMIT", commit).replace("\n", "\r\n").encode("utf-8-sig")
    )
    index = serve(*(wheel(each, v) for each in ("num-py", "torch") for v in ("1.0", "2.0", "3.0")))
    sources = (GitSource("toy", upstream.url, "main"),)
    spec = stack("num-py", "torch>2", pins_from=name, git_sources=sources)
    generated = lock(context_for(store, index.url, build_root=str(tmp_path)), spec)
    assert versions(spec, generated) == {"num-py": "2.0", "torch": "3.0", "toy": "1.0"}
    assert commit.encode() in generated.files[PINS_FILE]
    assert f"against {name}: 1 changed\n    torch 2.0 -> 3.0" in generated.report


def test_a_package_from_a_named_index_gets_that_indexs_pin():
    pins = read_pins("uv.lock", UV.encode(), "3.10", indexes={"torch": "https://team.test/cpu/"})
    assert pins.versions == {"num-py": "1.0", "torch": "2.0+cpu"}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("uv.lock", "version = 2", "has version 2 of its format"),
        ("poetry.lock", "[metadata]\nlock-version = '3.0'", "has version 3.0 of its format"),
        ("pylock.toml", "lock-version = '2.0'", "has version 2.0 of its format"),
        ("uv.lock", "version = 1\n[[package]]\nname = 'a'", "is not a lock as uv or Poetry"),
        ("uv.lock", "<<<<<<< HEAD", "uv.lock is not TOML"),
    ],
)
def test_a_lock_that_cannot_be_read_says_why(name, text, message):
    with pytest.raises(GussetError, match=message):
        read_pins(name, text.encode(), "3.12")
