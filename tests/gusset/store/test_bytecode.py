import ast
import hashlib
import inspect
import re
from pathlib import Path

from gusset.model import codec
from gusset.model.stacks import pins
from gusset.store.install import compile_main
from gusset.store.install.environments import ensure_environment
from tests.support.stores import PYTHON, context_for, environment
from tests.support.wheels import wheel


def test_the_compiler_is_the_one_that_made_the_bytecode_in_released_stores():
    """Even dropping an import changes its output. Another one needs other keys in the store."""
    code = re.sub(rb"(?m)^#.*\n", b"", Path(compile_main.__file__).read_bytes())
    released = "7b301cab6fb0b96bd64d49346b36b3b5cc25fd715cc9230c7d1d13a9fd341103"
    assert hashlib.sha256(code).hexdigest() == released


# For each BYTECODE_VERSION, a digest of the compiler's code. Add a row; never change one.
COMPILERS = {1: "a4c0d6fbb4d14282"}


def test_an_edit_to_the_compiler_has_a_version_of_its_own():
    code = ast.unparse(ast.parse(inspect.getsource(compile_main)))
    assert codec.digest(code)[:16] == COMPILERS[pins.BYTECODE_VERSION]


def test_another_version_of_bytecode_shares_no_entry(serve, store, monkeypatch):
    toy = wheel("toy")
    context = context_for(store, serve(toy).url)

    def entries():
        ensure_environment(context, environment(toy))
        return {
            kind: len(list(store.root.glob(f"{kind}/*"))) for kind in ("bytecode", "wheels", "envs")
        }

    assert set(entries().values()) == {1}
    python = store.path("pythons", PYTHON.key)
    monkeypatch.setattr(pins, "BYTECODE_VERSION", pins.BYTECODE_VERSION + 1)
    store.path("pythons", PYTHON.key).symlink_to(python)  # It has a new key too.
    assert set(entries().values()) == {2}
