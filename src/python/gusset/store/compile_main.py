"""Byte-compiles sources into a zip file. Run as a script, by the interpreter that will import them.

Standard input is JSON: {"root": DIRECTORY_OR_ZIP, "sources": [[NAME_IN_ROOT, INSTALLED_PATH]]}.
The only argument is the zip file to write.
"""

from __future__ import annotations

import importlib.util
import json
import marshal
import sys
import warnings
import zipfile
from pathlib import Path

# Hash-based and checked: valid whatever a file's time is, and never used for an edited source.
_FLAGS = (0b11).to_bytes(4, "little")


def main() -> None:
    request = json.load(sys.stdin)
    root = Path(request["root"])
    archive = None if root.is_dir() else zipfile.ZipFile(root)
    warnings.simplefilter("ignore")
    with zipfile.ZipFile(sys.argv[1], "w") as output:
        for name, path in request["sources"]:
            source = archive.read(name) if archive else (root / name).read_bytes()
            try:
                code = compile(source, path, "exec", dont_inherit=True)
            except (SyntaxError, ValueError, RecursionError):
                continue  # Wheels hold templates and test data with a .py suffix.
            header = importlib.util.MAGIC_NUMBER + _FLAGS + importlib.util.source_hash(source)
            entry = zipfile.ZipInfo(importlib.util.cache_from_source(path))
            output.writestr(entry, header + marshal.dumps(code), zipfile.ZIP_DEFLATED, 1)


if __name__ == "__main__":
    main()
