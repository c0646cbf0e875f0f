import hashlib
import re
from pathlib import Path

from gusset.store.install import compile_main


def test_the_compiler_is_the_one_that_made_the_bytecode_in_released_stores():
    """Even dropping an import changes its output. Another one needs other keys in the store."""
    code = re.sub(rb"(?m)^#.*\n", b"", Path(compile_main.__file__).read_bytes())
    released = "7b301cab6fb0b96bd64d49346b36b3b5cc25fd715cc9230c7d1d13a9fd341103"
    assert hashlib.sha256(code).hexdigest() == released
