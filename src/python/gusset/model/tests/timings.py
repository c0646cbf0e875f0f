"""How long tests took, and what follows from that. It is only ever a hint, and in no cache key."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gusset.files import write_atomically
from gusset.model import codec
from gusset.model.tests.results import Outcome, Record

FORMAT = 1
FILE = "test-timings"  # In dist/.
_SECONDS_WORTH_SHARDING = 15


@dataclass(frozen=True)
class Timing:
    target: str
    seconds: float
    failed: bool = False

    @property
    def urgency(self) -> tuple[bool, int]:
        """Times within a factor of 1.4 count as one, so that noise leaves the order alone."""
        return self.failed, int(2 * math.log2(max(2 * self.seconds, 1)))


@dataclass(frozen=True)
class _File:
    tests: tuple[Timing, ...]
    format: int = FORMAT


def read(dist: Path) -> dict[str, Timing]:
    """Read the timings by target. A file that cannot be used has none."""
    with suppress(OSError, ValueError):
        found = codec.loads(_File, (dist / FILE).read_bytes())
        if found.format == FORMAT:
            return {test.target: test for test in found.tests if 0 <= test.seconds < math.inf}
    return {}


def update(dist: Path, records: Iterable[Record]) -> None:
    """Note some results, oldest first. A run that failed or was partial may have been cut short."""
    old = read(dist)
    new = dict(old)
    for record in (record for record in records if record.outcome.is_a_verdict):
        failed, before = record.outcome is Outcome.FAILED, new.get(record.target)
        least = before.seconds if before and (failed or record.partial) else 0
        new[record.target] = Timing(record.target, round(max(record.seconds, least), 1), failed)
    if new != old:
        with suppress(OSError):
            write_atomically({dist / FILE: codec.dumps(_File(tuple(new.values()))).encode()})


def starting_order(
    tests: Sequence[tuple[Sequence[str], str]], timings: Mapping[str, Timing]
) -> list[int]:
    """Order some processes, each given as its targets and its kind of device. Returns positions.

    Within a kind, those that failed go first, and then the longest. The kinds take turns in
    proportion, so that neither cores nor devices wait for the other's queue.
    """
    kinds: dict[str, list[tuple[tuple[bool, int], int]]] = {}
    for position, (targets, kind) in enumerate(tests):
        known = [timings[target] for target in targets if target in timings]
        whole = Timing("", sum(each.seconds for each in known), any(e.failed for e in known))
        kinds.setdefault(kind, []).append((whole.urgency, -position))
    places = [
        (rank / len(queue), -negated)
        for queue in kinds.values()
        for rank, (_, negated) in enumerate(sorted(queue, reverse=True))
    ]
    return [position for _, position in sorted(places)]


def worth_sharding(records: Iterable[Record], cores: int) -> tuple[Record, int] | None:
    """Find a file that set the length of a run by itself, and how many shards would mend that."""
    ran = [each for each in records if each.kind == "cpu" and not each.cache and each.seconds]
    longest = max(ran, key=lambda record: record.seconds, default=None)
    if not (longest and longest.cases) or longest.seconds < _SECONDS_WORTH_SHARDING:
        return None
    even = sum(record.seconds for record in ran) / cores
    shards = min(math.ceil(longest.seconds / even), longest.cases.passed, 16)
    return (longest, shards) if shards > 1 and longest.seconds > 1.25 * even else None
