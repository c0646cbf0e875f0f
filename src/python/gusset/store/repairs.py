"""Getting past damage that a seal cannot show, because it left a file's size and time alone."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from gusset.errors import DamagedFile
from gusset.store.fetch import Fetcher

T = TypeVar("T")


def repairing(fetcher: Fetcher, work: Callable[[], T]) -> T:
    """Start the work again whenever it meets an entry that is damaged, once for each."""
    met: set[Path] = set()
    while True:
        try:
            return work()
        except DamagedFile as error:
            if error.path in met:
                raise
            met.add(error.path)
            # If it is sound now, another process may just have replaced it.
            if fetcher.store.discard(error.path):
                fetcher.progress.warn(f"{error.path} was damaged, and is being replaced.")
