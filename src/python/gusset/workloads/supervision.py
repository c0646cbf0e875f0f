"""Seeing a run through, on any launcher, and saying why it failed if it did."""

from __future__ import annotations

import math
import os
import time
from dataclasses import dataclass

from gusset.errors import GussetError
from gusset.store.progress import Progress
from gusset.testing.reaper import reaping
from gusset.workloads.launchers.interface import Launcher, Status, how_it_ended
from gusset.workloads.logs import Logs
from gusset.workloads.spec import Workload

_RANKS_TO_NAME = 8


@dataclass(frozen=True)
class Ending:
    seconds: float  # From when all nodes had started.
    failure: str = ""
    rank: int = 0  # The one whose log says most about it.


def see_through(workload: Workload, launcher: Launcher, logs: Logs, progress: Progress) -> Ending:
    with reaping(progress) as reaper:
        launcher.start(logs, reaper)
        status, seconds = _wait(workload, launcher, progress)
        exits_in_time = dict(logs.exits)
        try:
            launcher.finish()
            trouble = ""
        except GussetError as error:
            trouble = str(error)
    if status.failure:
        return Ending(seconds, status.failure)
    for node, code in status.exits.items():
        if code:
            ranks = logs.ranks_of(node)
            rank = next((r for r, c in logs.exits.items() if c and r in ranks), ranks[0])
            return Ending(seconds, f"Rank {rank} (on node {node}) {how_it_ended(code)}.", rank)
    if status.done:
        return Ending(seconds, trouble)
    nodes = (node for node in range(workload.shape.nodes) if node not in status.exits)
    running = [rank for node in nodes for rank in logs.ranks_of(node) if rank not in exits_in_time]
    ended = sorted(set(range(workload.shape.nodes * workload.shape.ranks_per_node)) - set(running))
    message = f"Timed out after {workload.timeout} s, with {_ranks(running)} still running"
    if ended:
        message += (
            f"; {_ranks(ended)} had exited with 0, and the others may have been waiting for that"
        )
    return Ending(seconds, f"{message}. Raise `timeout` if it needs more.", next(iter(running), 0))


def _wait(workload: Workload, launcher: Launcher, progress: Progress) -> tuple[Status, float]:
    """The last status, which is undecided if the time ran out, and how long the run took."""
    submitted, started, parent, said = time.monotonic(), math.inf, os.getppid(), ""
    while True:
        status, now = launcher.poll(), time.monotonic()
        if not status.queued:
            started = min(started, now)
        seconds = max(now - started, 0)
        if status.done or status.failure or any(status.exits.values()):
            return status, seconds
        if seconds > (workload.timeout or math.inf):
            return status, seconds
        if os.getppid() != parent:
            return Status(failure="Pants is gone."), seconds
        if now < started:
            (cluster,) = workload.cluster
            if now - submitted > cluster.queue_timeout:
                failure = (
                    f"It did not start within {cluster.queue_timeout} s: {status.queued}.\n"
                    f"Raise the `queue_timeout` of {cluster.address} to wait longer."
                )
                return Status(failure=failure), 0
            if status.queued != said:
                progress.say(f"{workload.name} is queued: {(said := status.queued)}")


def _ranks(ranks: list[int]) -> str:
    more = f" and {len(ranks) - _RANKS_TO_NAME} more" * (len(ranks) > _RANKS_TO_NAME)
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks[:_RANKS_TO_NAME]))}{more}"
