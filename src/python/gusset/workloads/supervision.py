"""Running a workload to its end on any launcher, and saying why it failed if it did."""

import math
import os
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass

from gusset.errors import GussetError
from gusset.model.workloads.workload import Workload
from gusset.quoting import first_few
from gusset.reaper import reaping
from gusset.store.progress import Progress
from gusset.workloads.launchers.interface import Launcher, RunStatus
from gusset.workloads.logs import Logs


@dataclass(frozen=True)
class Ending:
    seconds: float  # From when all nodes had started.
    failure: str | None = None
    rank: int = 0  # The one whose log says most about it.


def run_to_end(workload: Workload, launcher: Launcher, logs: Logs, progress: Progress) -> Ending:
    """Start a run, wait for it to end, fail or time out, and then collect its logs."""
    with reaping(progress.warn) as reaper:
        launcher.start(logs, reaper)
        status, seconds = _wait(workload, launcher, progress)
        exits_in_time = dict(logs.exits)
        try:
            launcher.finish()
            problem = None
        except GussetError as error:
            problem = str(error)
    if status.failure:
        return Ending(seconds, status.failure)
    for node, code in status.exits.items():
        if code:
            ranks = logs.ranks_of(node)
            rank = next((r for r, c in logs.exits.items() if c and r in ranks), ranks[0])
            return Ending(seconds, f"Rank {rank} (on node {node}) {_how_it_ended(code)}.", rank)
    if status.done:
        return Ending(seconds, problem)
    nodes = (node for node in range(workload.shape.nodes) if node not in status.exits)
    running = [rank for node in nodes for rank in logs.ranks_of(node) if rank not in exits_in_time]
    ended = sorted(set(range(workload.shape.nodes * workload.shape.ranks_per_node)) - set(running))
    message = f"Timed out after {workload.timeout} s, with {_ranks(running)} still running"
    if ended:
        message += (
            f"; {_ranks(ended)} had exited with 0, and the others may have been waiting for that"
        )
    return Ending(seconds, f"{message}. Raise `timeout` if it needs more.", next(iter(running), 0))


def until_started(
    workload: Workload, launcher: Launcher, progress: Progress, is_wanted: Callable[[], bool]
) -> RunStatus:
    """Poll until all nodes have started, or the run has ended or is no longer wanted."""
    submitted, said = time.monotonic(), None
    while (status := launcher.poll()).queued and not _has_ended(status) and is_wanted():
        if not (cluster := workload.cluster):
            continue
        if time.monotonic() - submitted > cluster.queue_timeout:
            return RunStatus(
                failure=f"It did not start within {cluster.queue_timeout} s: {status.queued}.\n"
                f"Raise the `queue_timeout` of {cluster.address} to wait longer."
            )
        if status.queued != said:
            said = status.queued
            progress.say(f"{workload.name} is queued: {said}")
    return status


def _has_ended(status: RunStatus) -> bool:
    return bool(status.done or status.failure or any(status.exits.values()))


def _wait(workload: Workload, launcher: Launcher, progress: Progress) -> tuple[RunStatus, float]:
    """Poll until the run ends or times out. Return its last status, and how long it ran."""
    parent = os.getppid()
    status = until_started(workload, launcher, progress, lambda: os.getppid() == parent)
    started, seconds = time.monotonic(), 0.0
    while not _has_ended(status) and seconds <= (workload.timeout or math.inf):
        if os.getppid() != parent:
            return RunStatus(failure="Pants is gone."), seconds
        status, seconds = launcher.poll(), time.monotonic() - started
    return status, seconds


def _ranks(ranks: list[int]) -> str:
    return f"rank{'s' if ranks[1:] else ''} {first_few(list(map(str, ranks)), 8)}"


def _how_it_ended(status: int) -> str:
    if status - 128 in list(signal.Signals):
        name = signal.Signals(status - 128).name
        hint = ", perhaps for lack of memory" if name == "SIGKILL" else ""
        return f"was killed by {name}{hint}"
    return f"exited with code {status}"
