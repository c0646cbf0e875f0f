import subprocess
import sys

import pytest

from gusset.processes import own_bytecode

IMPORTER = """
import runpy, sys
module, root, kept = sys.argv[1:]
runpy.run_path(module)["keep"](f"{root}/toy", kept)
sys.path.insert(0, root)
compiled = []
sys.addaudithook(lambda event, arguments: event == "compile" and compiled.append(arguments[1]))
import toy.sub.value
print(toy.sub.value.VALUE, toy.sub.value.__file__ in compiled)
"""


@pytest.fixture
def imported(tmp_path):
    """The value that a new process sees, and whether it compiled the source."""

    def run(place, source, kept=tmp_path):
        (tmp_path / place / "toy/sub").mkdir(parents=True, exist_ok=True)
        (tmp_path / place / "toy/sub/value.py").write_text(source)
        command = [sys.executable, "-IBc", IMPORTER, own_bytecode.__file__, tmp_path / place, kept]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.stdout.strip() or done.stderr

    return run


def test_bytecode_is_reused_in_another_place_and_never_for_another_source(imported):
    assert imported("a", "VALUE = 1") == "1 True"
    assert imported("b", "VALUE = 1") == "1 False"
    assert imported("b", "VALUE = 2") == "2 True"


@pytest.mark.parametrize("damage", [lambda b: b[:40], lambda b: b.replace(b"good", b"evil")])
def test_damaged_bytecode_is_made_again(imported, tmp_path, damage):
    imported("a", "VALUE = 'good'")
    (kept,) = tmp_path.glob(".*toy.sub.value")
    kept.write_bytes(damage(kept.read_bytes()))
    assert imported("a", "VALUE = 'good'") == "good True"
    assert imported("a", "VALUE = 'good'") == "good False"


def test_imports_work_where_nothing_can_be_kept(imported, tmp_path):
    assert imported("a", "VALUE = 1", kept=tmp_path / "absent") == "1 True"


def test_a_traceback_shows_the_source(imported):
    imported("a", "VALUE = 1 // 0")
    assert "VALUE = 1 // 0" in imported("b", "VALUE = 1 // 0")
