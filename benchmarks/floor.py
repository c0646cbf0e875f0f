"""The least that any builder of layers must do: read, inflate and hash every wheel."""

from __future__ import annotations

import hashlib
import os
import time
import zipfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def _inflate_and_hash(wheel: Path) -> None:
    digest = hashlib.sha256()
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            with archive.open(member) as stream:
                while chunk := stream.read(1 << 20):
                    digest.update(chunk)


def floor(wheels: Iterable[Path]) -> float:
    """Seconds on all cores, with the largest wheels first."""
    started = time.perf_counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(_inflate_and_hash, sorted(wheels, key=os.path.getsize, reverse=True)))
    return time.perf_counter() - started
