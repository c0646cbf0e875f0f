"""Recovering from damage that left a file's size and time alone, and shows only on reading."""

from collections.abc import Callable
from pathlib import Path

from gusset.errors import DamagedFile
from gusset.store.context import Context


def repairing[T](context: Context, work: Callable[[], T]) -> T:
    """Run `work`. If it meets a damaged entry, delete that and start again, once for each."""
    met: set[Path] = set()
    while True:
        try:
            return work()
        except DamagedFile as error:
            if error.path in met:
                raise
            met.add(error.path)
            # If it is sound now, another process may just have replaced it.
            if context.store.discard(error.path):
                context.progress.warn(f"{error.path} was damaged, and is being replaced.")
