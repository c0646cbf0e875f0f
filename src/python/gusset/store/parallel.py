"""Threads for work that releases the GIL: downloads, hashing, inflating and subprocesses."""

import ctypes
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager

THREADS = 12
_M_ARENA_MAX = -8
CORES = len(os.sched_getaffinity(0))

# Held around bulk work that fills a core, so that threads beyond the core count only download.
# Take it last: a holder must never wait for a store entry.
core = threading.BoundedSemaphore(CORES)


def share_one_heap() -> None:
    """Call this before threads pass gigabytes along. glibc would give each a heap to keep."""
    ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def each[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Call `function` on all items at once. After a failure, no further call starts."""
    pool = ThreadPoolExecutor(THREADS)
    futures = [pool.submit(function, item) for item in items]
    try:
        wait(futures, return_when=FIRST_EXCEPTION)
    except KeyboardInterrupt:
        pool.shutdown(wait=False, cancel_futures=True)
        raise
    pool.shutdown(cancel_futures=True)
    # Work starts in order, so a failure always comes before the first cancelled future.
    return [future.result() for future in futures]


@contextmanager
def head_start[T](function: Callable[[T], object], items: Iterable[T]) -> Iterator[None]:
    """Fill the store, while the block runs, with what it will ask for later.

    A failure is dropped, since the block meets it too. It also ends the head start, because a
    wrong password that is tried for every package can lock an account.
    """
    pool, failed = ThreadPoolExecutor(THREADS), threading.Event()

    def attempt(item: T) -> None:
        try:
            if not failed.is_set():
                function(item)
        except Exception:
            failed.set()

    for item in items:
        pool.submit(attempt, item)
    interrupted = False
    try:
        yield
    except KeyboardInterrupt:
        interrupted = True
        raise
    finally:
        pool.shutdown(wait=not interrupted, cancel_futures=True)
