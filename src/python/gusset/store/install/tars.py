"""Bounding what tarfile reads before it yields a member."""

import tarfile
from typing import Any

from gusset.model import limits

_READ_WHOLE = b"LKxgX"  # The types of GNU's long names, and of pax headers.


def bounded_headers(label: str, fix: str) -> type[tarfile.TarInfo]:
    """Return a class for `tarfile.open(tarinfo=...)` that refuses oversized headers."""

    class Bounded(tarfile.TarInfo):
        def _proc_member(self, archive: tarfile.TarFile) -> Any:
            if self.type in _READ_WHOLE:
                limits.IN_MEMORY.check(self.size, f"A header in {label}", fix)
            return super()._proc_member(archive)  # type: ignore[misc]

    return Bounded
