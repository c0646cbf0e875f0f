"""The Pants backend: the only code that imports Pants. It runs on Python 3.9 and later.

A Pants that has a repository's archive on its `pythonpath` imports this file from there. Gusset
needs real files, so all else comes from the copy that the archive unpacks into the store.
"""

import hashlib
import os
import subprocess
import sys
import zipimport


def _unpacked(archive: str) -> str:
    with open(archive, "rb") as file:
        sha256 = hashlib.sha256(file.read()).hexdigest()
    command = [sys.executable, "-IB", archive, sha256, "--print"]
    done = subprocess.run(command, capture_output=True, text=True, errors="surrogateescape")
    if done.returncode:
        raise ImportError(done.stderr.strip())
    return os.path.join(done.stdout.removesuffix("\n"), "gusset")


if isinstance(_loader := __spec__.loader, zipimport.zipimporter):
    _package = _unpacked(_loader.archive)
    sys.modules["gusset"].__path__[:] = [_package]
    __path__[:] = [os.path.join(_package, "backend")]
