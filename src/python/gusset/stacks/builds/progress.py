"""Saying how far a build has come."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from gusset.stacks.builds.directory import BuildDirectory
from gusset.store.progress import Progress

COMPILATIONS = "compilations"  # ccache's log of them, in a build's scratch directory.
_SECONDS_BETWEEN_REPORTS = 10


def counts(compilations: str, log: str) -> str:
    """Describe ccache's statistics, without CMake's probes, and the crates in cargo's output."""
    entries = [each for each in f"\n{compilations}".split("\n# ") if "CMake" not in each]
    compiled = sum("\ncache_miss" in each for each in entries)
    cached = sum("_cache_hit" in each for each in entries)
    crates = sum(line.startswith("   Compiling ") for line in log.splitlines())
    parts = [f"{compiled} compiled, {cached} from the cache"] if compiled or cached else []
    return ", ".join(parts + [f"{crates} of Rust's crates"] * bool(crates))


@contextmanager
def reporting(progress: Progress, build: BuildDirectory, title: str) -> Iterator[None]:
    started, finished = time.monotonic(), threading.Event()
    (build.scratch / COMPILATIONS).touch()

    def so_far() -> str:
        files = (build.scratch / COMPILATIONS, build.log)
        return counts(*(file.read_text(errors="replace") for file in files))

    def report() -> None:
        said = ""
        while not finished.wait(_SECONDS_BETWEEN_REPORTS):
            if (now := so_far()) != said:
                progress.say(f"Building {title}: {(said := now)} so far")

    progress.say(f"Building {title}; its log is {build.log}")
    reporter = threading.Thread(target=report)
    reporter.start()
    try:
        yield
    finally:
        finished.set()
        reporter.join()
    if total := so_far():
        progress.say(f"Built {title} in {time.monotonic() - started:.0f} s: {total}")
