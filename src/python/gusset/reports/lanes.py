"""Dividing tests among CI runners."""

import json
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from gusset.errors import GussetError, choices
from gusset.model import codec
from gusset.model.platforms import version_tuple
from gusset.model.queries import CiTest
from gusset.model.tests.timings import Timing
from gusset.vendors.cpu import CPU
from gusset.vendors.registry import KINDS, vendor_of

FORMAT = 1
_SECONDS_TO_START = 0.5  # A test's recorded time is only that of pytest's session.


@dataclass(frozen=True)
class Runner:
    name: str
    labels: tuple[str, ...]
    hardware: str
    # Where one of these three is left out, the runner is taken to have enough.
    devices: int = 0
    memory_gb: float = 0
    compute_capability: str = ""
    cluster: str = ""

    def suits(self, test: CiTest) -> bool:
        need = test.need
        vendor = vendor_of(need)
        if vendor.kind != self.hardware or (self.cluster and not test.nodes):
            return False
        if vendor is CPU:
            return True
        # One runner can stand in for several nodes only if it is known to have enough devices.
        if test.nodes > 1 and not self.cluster and not (vendor.is_divisible and self.devices):
            return False
        least = version_tuple(need.min_compute_capability or "0")
        return (
            need.count <= (self.devices or math.inf)
            and need.min_memory_gb <= (self.memory_gb or math.inf)
            and least <= version_tuple(self.compute_capability or "99")
        )


@dataclass(frozen=True)
class Lane:
    """One job: an entry of `include` in a GitHub matrix."""

    name: str
    runner: tuple[str, ...]
    hardware: str
    cluster: str
    shard: str
    targets: tuple[str, ...]
    stacks: tuple[str, ...]  # Of each target.
    format: int = FORMAT


def parse_runners(declared: Mapping[str, Any]) -> list[Runner]:
    runners = []
    known = [field.name for field in fields(Runner)][1:]
    for name, settings in declared.items():
        where = f"[gusset-ci].runners: {name!r}"
        if isinstance(settings, dict) and (unknown := settings.keys() - known):
            key = min(unknown)
            raise GussetError(f"{where} has the key {key!r}. {choices(key, known)}")
        try:
            runner = codec.decode(
                Runner, {"hardware": name.partition("-")[0], **settings, "name": name}
            )
            version_tuple(runner.compute_capability or "0")
        except (ValueError, TypeError):
            raise GussetError(
                f'{where} must be a table such as {{labels = ["self-hosted", "h100"], '
                'hardware = "gpu", devices = 8, compute_capability = "9.0"}.'
            ) from None
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII) or not runner.labels:
            raise GussetError(f"{where} needs `labels`, and a name of letters, digits, . _ and -.")
        if runner.hardware not in KINDS:
            raise GussetError(f"{where} needs `hardware`. {choices(runner.hardware, KINDS)}")
        runners.append(runner)
    if not any(runner.hardware == CPU.kind and not runner.cluster for runner in runners):
        raise GussetError('[gusset-ci].runners needs one with hardware = "cpu" and no cluster.')
    return runners


def divide(
    tests: Iterable[CiTest],
    runners: list[Runner],
    shard_size: int,
    max_shards: int,
    timings: Mapping[str, Timing],
) -> tuple[list[Lane], list[CiTest]]:
    """Return the lanes, and the tests that no runner suits.

    Those go to a CPU lane, which reports them as not run, so that they do not just vanish.
    """
    if min(shard_size, max_shards) < 1:
        raise GussetError("[gusset-ci].shard_size and max_shards must be 1 or more.")
    # A test goes to the smallest runner that will do, and among equals to the first declared.
    by_size = sorted(runners, key=lambda r: (bool(r.cluster), r.devices or math.inf, r.memory_gb))
    fallback = next(runner for runner in by_size if runner.hardware == CPU.kind)
    assigned: dict[Runner, list[CiTest]] = {runner: [] for runner in runners}
    unsuited = []
    for test in sorted(tests, key=lambda test: (test.stack, test.batch, test.target)):
        runner = next((runner for runner in by_size if runner.suits(test)), None)
        assigned[runner or fallback].append(test)
        if not runner:
            unsuited.append(test)
    lanes = []
    for runner, its_tests in assigned.items():
        count = min(max_shards, math.ceil(len(its_tests) / shard_size))
        shards = _shards(its_tests, count, timings)
        lanes += [
            Lane(
                f"{runner.name}.{number + 1}" if len(shards) > 1 else runner.name,
                runner.labels,
                runner.hardware,
                runner.cluster,
                f"{number}/{len(shards)}",
                tuple(test.target for test in shard),
                tuple(test.stack for test in shard),
            )
            for number, shard in enumerate(shards)
        ]
    return lanes, unsuited


def _shards(tests: list[CiTest], count: int, timings: Mapping[str, Timing]) -> list[list[CiTest]]:
    """Divide tests into lanes of about equal time, and split no batch.

    Long ones are dealt out first. The rest fill each lane in turn, so that neighbours stay together
    and a runner downloads few stacks. A test with no recorded time is taken for a typical one.
    """
    known = {test.target: timings[test.target].seconds for test in tests if test.target in timings}
    typical = statistics.median(known.values() or [0])
    processes: dict[str, list[CiTest]] = {}
    seconds: dict[str, float] = defaultdict(float)
    for test in tests:
        processes.setdefault(name := test.batch or test.target, []).append(test)
        seconds[name] += known.get(test.target, typical) + _SECONDS_TO_START
    loads, lane_of = [0.0] * count, {}
    remaining, least_long = sum(seconds.values()), sum(seconds.values()) / (count or 1) / 8
    for name in sorted(processes, key=lambda name: -seconds[name]) if known else ():
        if seconds[name] > least_long:
            lane_of[name] = lane = loads.index(min(loads))
            loads[lane] += seconds[name]
            remaining -= seconds[name]
    rest = [name for name in processes if name not in lane_of]
    for lane in range(count):
        level = _level(loads[lane:], remaining)
        while rest and (lane == count - 1 or loads[lane] + seconds[rest[0]] / 2 <= level):
            lane_of[name := rest.pop(0)] = lane
            loads[lane] += seconds[name]
            remaining -= seconds[name]
    shards: list[list[CiTest]] = [[] for _ in range(count)]
    for name, own in processes.items():
        shards[lane_of[name]] += own
    return list(filter(None, shards))


def _level(loads: list[float], more: float) -> float:
    """Return the load that the lightest lanes reach when they share some more."""
    ordered = sorted(loads)
    return min((sum(ordered[:n]) + more) / n for n in range(1, len(ordered) + 1))


def render(lanes: Iterable[Lane]) -> str:
    return codec.dumps({"include": list(lanes)})


def parse(text: str | bytes, origin: str) -> list[Lane]:
    """Read a whole matrix, or one lane of it."""
    try:
        document = json.loads(text)
        entries = document.get("include", [document])
        if any(entry["format"] > FORMAT for entry in entries):
            raise GussetError(f"{origin} is from a newer Gusset. Upgrade this one.")
        return [codec.decode(Lane, entry) for entry in entries]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise GussetError(f"{origin} is not what ./gusset matrix prints. Run that again.") from None
