"""A scratch copy of this repository to measure in, and the table of results."""

from __future__ import annotations

import os
import shutil
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
CACHES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
STORE = Path(os.environ.get("GUSSET_CACHE") or CACHES / "gusset")


class Checkout:
    """The working tree's files, with a Pants daemon and a Pants store of their own."""

    def __init__(self, directory: Path) -> None:
        self.scratch = directory
        self.root = directory / "checkout"
        self.pants_store = directory / "pants-store"
        self.environ = {**os.environ, "PANTS_LOCAL_STORE_DIR": str(self.pants_store)}
        self.environ.pop("PYTHONPATH", None)
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        for name in subprocess.check_output(listing, cwd=REPOSITORY, text=True).split("\0"):
            if (REPOSITORY / name).is_file():
                (self.root / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(REPOSITORY / name, self.root / name)

    def run(self, *command: str | Path, **variables: str) -> float:
        """Return the seconds that a command took."""
        started = time.perf_counter()
        environ = {**self.environ, **variables}
        result = subprocess.run(command, cwd=self.root, env=environ, capture_output=True, text=True)
        if result.returncode:
            raise SystemExit(f"{command} failed:\n{result.stdout}{result.stderr}")
        return time.perf_counter() - started

    def race(
        self, name: str, command: Sequence[str | Path], ours: float, target: float, **variables: str
    ) -> None:
        """Time a peer. One that is slow enough to settle the matter is stopped."""
        patience = max(120, 1.5 * target * ours)
        stopping = ("sh", "-c", 'timeout "$@" || [ $? = 124 ]', "sh", f"{patience:.0f}")
        seconds = self.run(*stopping, *command, **variables)
        stopped = seconds >= round(patience)
        row(f"{name}{', stopped unfinished after' if stopped else ''}", seconds)
        row(
            f"Gusset is faster by{' over' if stopped else ''}",
            seconds / ours,
            "times",
            at_least=target,
        )

    def edit(self, name: str) -> None:
        with (self.root / name).open("a") as file:
            file.write(f"# {time.time_ns()}\n")

    def commit(self) -> None:
        identity = "-c user.name=benchmark -c user.email=benchmark@example.com"
        script = f"git init && git add . && git {identity} commit -m All"
        self.run("sh", "-c", script, GIT_CONFIG_GLOBAL=os.devnull)

    def keep_only_downloads(self) -> Path:
        """Move to a store in which the launcher has run, and nothing is made from any stack."""
        store = Path(tempfile.mkdtemp(prefix="cold-", dir=self.scratch))
        (store / "v1/blobs").mkdir(parents=True)
        locks = "".join(path.read_text() for path in self.root.glob("*/locks/*/*.*"))
        for blob in (STORE / "v1/blobs").iterdir():
            if blob.name in locks:
                os.link(blob, store / "v1/blobs" / blob.name)
        self.environ["GUSSET_CACHE"] = str(store)
        self.run("./pants", "list", "images:")
        return store

    @property
    def daemon(self) -> int:
        return int(next(self.root.glob(".pids/*/pantsd/pid")).read_text())


@contextmanager
def checkout() -> Iterator[Checkout]:
    # Beside the store, so that hard links between the two work.
    STORE.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="gusset-benchmark-", dir=STORE.parent) as directory:
        copy = Checkout(Path(directory))
        try:
            yield copy
        finally:
            with suppress(StopIteration, ProcessLookupError):
                os.kill(copy.daemon, signal.SIGKILL)


def high_water(pid: int) -> int:
    """The most bytes that a process has had resident."""
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])


@contextmanager
def peak_memory(daemon: int) -> Iterator[list[int]]:
    """Collects the peak resident bytes of each process that the daemon starts, at any depth."""
    peaks, done = [0], threading.Event()

    def visit(pid: int) -> None:
        for task in Path(f"/proc/{pid}/task").glob("*/children"):
            with suppress(OSError, IndexError):
                for child in task.read_text().split():
                    # Until it has called exec, a child reports the daemon's memory.
                    if Path(f"/proc/{child}/comm").read_text().startswith("python"):
                        peaks.append(high_water(int(child)))
                    visit(int(child))

    def watch() -> None:
        while not done.wait(0.1):
            visit(daemon)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield peaks
    finally:
        done.set()
        thread.join()


def median(measure: Callable[[], float], runs: int = 5) -> float:
    return statistics.median(measure() for _ in range(runs))


def disk_usage(directory: Path) -> int:
    """A file with several names counts once."""
    files = map(Path.lstat, directory.rglob("*"))
    return 512 * sum({status.st_ino: status.st_blocks for status in files}.values())


def row(
    name: str, value: float, unit: str = "s", *, at_most: float = 0, at_least: float = 0
) -> None:
    target = f"≤ {at_most:g} {unit}" if at_most else f"≥ {at_least:g} {unit}" if at_least else ""
    missed = (at_least > 0 and value < at_least) or 0 < at_most < value
    print(f"| {name} | {value:.2f} {unit} | {target}{' (missed)' if missed else ''} |", flush=True)
