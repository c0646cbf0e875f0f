"""The store's cache of what tests compile. `compilation_hook.py` is the tests' side of it."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gusset.execution import compilation_hook
from gusset.model import codec
from gusset.model.hardware import Hardware
from gusset.model.stacks.pins import Environment
from gusset.store.layout import Store, is_key

LIMIT = 2 * 10**9  # Bytes, for all stacks together.
_ENTRY = re.compile("[0-9a-f]{32}")
_COMPILERS = ("jax", "libtpu", "nvidia-", "rocm")  # How their packages' names start.
# What /proc/cpuinfo says of the instructions and their speed, on x86-64 and on arm64.
_CPU_FIELDS = (
    "vendor_id",
    "cpu family",
    "model",
    "flags",
    "CPU implementer",
    "CPU part",
    "Features",
)


def key_of(environment: Environment, hardware: Hardware | None) -> str:
    """Name a directory. Its entries are native code, whose loops suit the number of cores."""
    with open("/proc/cpuinfo") as file:
        first_cpu = list(iter(lambda: file.readline().strip(), ""))
    return codec.digest(
        environment.stack,
        environment.interpreter.key,
        [package.key for package in environment.packages if package.name.startswith(_COMPILERS)],
        [line for line in first_cpu if line.partition(":")[0].strip() in _CPU_FIELDS],
        len(os.sched_getaffinity(0)),
        hardware,
    )


@dataclass(frozen=True)
class CompilationCache:
    shared: Path
    own: Path  # For one test's new entries.

    def variables(self, share: Callable[..., Path]) -> dict[str, str]:
        """Turn the hook on. `share` gives the test a directory, and returns its name for it."""
        shared = share(self.shared, "/gusset/compiled/shared")
        own = share(self.own, "/gusset/compiled/own", writable=True)
        return {compilation_hook.VARIABLE: f"{shared}\n{own}"}


@contextmanager
def opened(
    store: Store, key: str, *, has_secrets: bool = False, limit: int = LIMIT
) -> Iterator[CompilationCache]:
    """Yield the cache for one test. Its new entries become everyone's when the block ends.

    Not so if it `has_secrets`: one could be in what it compiled, and JAX's entries are compressed.
    """
    shared = store.path("compiled", key)
    shared.mkdir(parents=True, exist_ok=True)
    with store.scratch() as own:
        yield CompilationCache(shared, own)
        with suppress(OSError):  # The test may have done anything to its own directory.
            _mark_as_used(shared, own / compilation_hook.HITS)
            if not has_secrets and (added := _publish(own, shared)):
                _keep_within(store, limit, added)


def _mark_as_used(shared: Path, hits: Path) -> None:
    names = hits.read_text(errors="replace").split() if hits.is_file() else ()
    for name in filter(_ENTRY.fullmatch, set(names)):
        with suppress(FileNotFoundError):
            os.utime(f"{shared}/{name}")


def _publish(own: Path, shared: Path) -> int:
    """Move the finished entries, and return their size. A damaged entry is replaced."""
    added = 0
    for entry in list(os.scandir(own)):
        if _ENTRY.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
            added += entry.stat().st_blocks * 512
            os.replace(entry, shared / entry.name)
    return added


def _keep_within(store: Store, limit: int, added: int) -> None:
    """Past the limit, delete the entries that were used longest ago, down to four fifths of it.

    A running total saves listing them for each test. It can only be too high.
    """
    with store.locked("compiled"):
        total_file = store.root / "compiled/total"
        try:
            total = int(total_file.read_text()) + added
        except (FileNotFoundError, ValueError):
            total = limit + 1
        if total > limit:
            entries = sorted(_entries(store), reverse=True)
            total = sum(size for _, size, _ in entries)
            while total > 0.8 * limit:
                _, size, path = entries.pop()
                path.unlink(missing_ok=True)
                total -= size
        total_file.write_text(str(total))


def _entries(store: Store) -> Iterator[tuple[float, int, Path]]:
    """Yield each entry's last use, size and path."""
    for path in store.root.glob("compiled/*/*"):
        if is_key("compiled", path.parent.name) and _ENTRY.fullmatch(path.name):
            with suppress(FileNotFoundError):
                status = path.lstat()
                yield status.st_mtime, status.st_blocks * 512, path
