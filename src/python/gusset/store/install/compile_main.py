"""Byte-compiles sources. Run as a script, by the interpreter that will import them.

It reads marshalled pairs of a path and a source, and writes for each a marshalled tuple: the path
of the bytecode, and its CRC, size and deflate stream. It starts once for each wheel, so it imports
little.
"""

# The names that this code interns decide the bytes that `marshal` writes. So an edit to it takes a
# new BYTECODE_VERSION, which a test checks.
from __future__ import annotations

import importlib.util
import marshal
import sys
import zlib

# Hash-based and checked: valid whatever a file's time is, and never used for an edited source.
_FLAGS = (0b11).to_bytes(4, "little")


def main() -> None:
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        name, source = marshal.load(sys.stdin.buffer)
        path = name.decode(errors="surrogateescape")
        try:
            code = compile(source, path, "exec", dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue  # Wheels hold templates and test data with a .py suffix.
        header = importlib.util.MAGIC_NUMBER + _FLAGS + importlib.util.source_hash(source)
        content = header + marshal.dumps(code)
        deflater = zlib.compressobj(1, wbits=-15)
        deflated = deflater.compress(content) + deflater.flush()
        result = (importlib.util.cache_from_source(path), zlib.crc32(content), len(content))
        marshal.dump((*result, deflated), sys.stdout.buffer, 2)
    sys.stdout.flush()


if __name__ == "__main__":
    main()
