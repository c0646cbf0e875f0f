"""Bytecode for Gusset's own modules, which reach each process as sources in a new place.

Compiling them would be a third of a process's start. So each module's bytecode is kept in the
launcher's runtime, behind a digest of itself and its source: one that is stale, damaged or half
written is simply made again.
"""

from __future__ import annotations

import _imp
import hashlib
import marshal
import os
import sys
from contextlib import suppress
from importlib.machinery import SOURCE_SUFFIXES, FileFinder, SourceFileLoader
from types import CodeType
from typing import cast

# Seals pass over names that start with `.gusset-`.
_PREFIX = ".gusset-code-"


def keep(package: str, directory: str) -> None:
    """From now on, import the modules below the path `package` through files in `directory`."""

    class Loader(SourceFileLoader):
        def get_code(self, fullname: str) -> CodeType:
            kept = os.path.join(directory, _PREFIX + fullname)
            code = _code(self.get_data(self.path), self.path, kept)
            # As Python does for a .pyc file that has moved.
            _imp._fix_co_filename(code, self.path)  # type: ignore[attr-defined]
            return code

    def find(path: str) -> FileFinder:
        if not f"{path}/".startswith(f"{package}/"):
            raise ImportError(path)
        return FileFinder(path, (Loader, SOURCE_SUFFIXES))

    sys.path_hooks.insert(0, find)
    sys.path_importer_cache.clear()


def _code(source: bytes, path: str, kept: str) -> CodeType:
    def digest(body: bytes) -> bytes:
        return hashlib.sha256(sys.version.encode() + source + body).digest()

    with suppress(OSError), open(kept, "rb") as file:
        if file.read(32) == digest(body := file.read()):
            return cast(CodeType, marshal.loads(body))
    code = compile(source, path, "exec", dont_inherit=True)
    body = marshal.dumps(code)
    with suppress(OSError), open(kept, "wb") as new:
        new.write(digest(body) + body)
    return code
