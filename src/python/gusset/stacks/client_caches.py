"""Where uv and py-rattler keep their caches while a stack is locked."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gusset.errors import GussetError
from gusset.model.stacks.stack import Lockable

# ENOSPC, EDQUOT and EFBIG as these clients print them: they give Python no error number.
_FULL_DISK = ("No space left on device", "Disk quota exceeded", "File too large")


@contextmanager
def client_cache() -> Iterator[Path]:
    """Yield a cache directory that outlives not even a kill, since it holds URLs with passwords.

    The working directory is the process's sandbox, which Pants removes however the process ends.
    """
    with tempfile.TemporaryDirectory(prefix="client-cache-", dir=Path.cwd()) as directory:
        yield Path(directory)


def refuse_full_disk(stack: Lockable, failure: str) -> None:
    """Raise if a client's output says that the disk is full."""
    if cause := next((text for text in _FULL_DISK if text in failure), None):
        raise GussetError(
            f"{stack.address} could not be locked. The disk is full: {cause}.\n"
            "Free some space, or point [GLOBAL].local_execution_root_dir at a larger disk, then "
            f"run {stack.lock_command}"
        ) from None
