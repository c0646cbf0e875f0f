"""Holding what the ranks left against the checks."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gusset.errors import GussetError
from gusset.workloads.judging import baselines, series
from gusset.workloads.judging.baselines import Baseline
from gusset.workloads.judging.spec import Checks, Metric, compiled
from gusset.workloads.logs import log_of, output_of, text_lines


@dataclass(frozen=True)
class Measurement:
    metric: Metric
    series: dict[int, float]
    baseline: Baseline | None

    @property
    def settled(self) -> dict[int, float]:
        return dict(list(self.series.items())[self.metric.warmup :])

    @property
    def summary(self) -> float:
        values = list(self.settled.values())
        return values[-1] if self.metric.of == "last" else _mean(values)


@dataclass
class Verdict:
    problems: list[str] = field(default_factory=list)
    # Apart, because a run that has only these can be made the new baseline.
    departures: list[str] = field(default_factory=list)
    measurements: list[Measurement] = field(default_factory=list)


def judge(name: str, checks: Checks, hardware: str, directory: Path, ranks: int) -> Verdict:
    verdict = Verdict([*_logs(checks, directory, ranks), *_artifacts(checks, directory, ranks)])
    known = baselines.parse(checks.baseline_file, checks.baselines)
    for metric in checks.metrics:
        try:
            values, out_of_bounds = _series(metric, checks.steps, directory, ranks)
        except GussetError as error:
            verdict.problems.append(str(error))
            continue
        kept = (each for each in known if (each.hardware, each.metric) == (hardware, metric.name))
        measured = Measurement(metric, values, next(kept, None) if metric.baseline else None)
        verdict.measurements.append(measured)
        verdict.problems += [*out_of_bounds, *_falling(measured)]
        if measured.baseline:
            verdict.departures += _departures(measured, measured.baseline)
        elif metric.baseline:
            verdict.departures.append(
                f"{metric.name} has no baseline for {hardware} in {checks.baseline_file}. "
                f"Run ./gusset baseline '{name}' on that hardware, and commit the file."
            )
    return verdict


def _logs(checks: Checks, directory: Path, ranks: int) -> Iterator[str]:
    unseen = {pattern: compiled(pattern) for pattern in (*checks.require_logs, *checks.forbid_logs)}
    for rank in range(ranks):
        if not unseen:
            break
        try:
            series.refuse_if_huge(log := log_of(directory, rank))
        except GussetError as error:
            yield str(error)
            return
        for lines in text_lines(log):
            for pattern, expression in list(unseen.items()):
                if not (match := expression.search(lines)):
                    continue
                del unseen[pattern]
                if pattern in checks.forbid_logs:
                    line = lines[lines.rfind(b"\n", 0, match.start()) + 1 :].partition(b"\n")[0]
                    text = line[:300].decode(errors="replace")
                    yield f"Rank {rank} logged the forbidden {pattern!r}: {text}"
    for pattern in filter(unseen.__contains__, checks.require_logs):
        yield f"No rank logged the required {pattern!r}."


def _artifacts(checks: Checks, directory: Path, ranks: int) -> Iterator[str]:
    for pattern, expected in checks.artifacts:
        found = [
            str(path.relative_to(directory))
            for rank in range(ranks)
            for path in output_of(directory, rank).rglob(pattern)
            if path.is_file()
        ]
        if len(found) != expected:
            listed = f": {', '.join(sorted(found)[:5])}" if found else ""
            yield f"Files that match {pattern}: expected {expected}, found {len(found)}{listed}."


def _series(
    metric: Metric, steps: int, directory: Path, ranks: int
) -> tuple[dict[int, float], list[str]]:
    """That of the first rank that reports the metric, and how any rank breaks `min` or `max`."""
    first: dict[int, float] = {}
    outside: list[str] = []
    for rank in range(ranks):
        values = series.read(metric, log_of(directory, rank), output_of(directory, rank))
        for step, value in values.items():
            if not math.isfinite(value):
                raise GussetError(
                    f"{metric.name} at step {step} on rank {rank}: expected a finite number, "
                    f"measured {'NaN' if math.isnan(value) else value}."
                )
        if values and steps and len(values) != steps:
            raise GussetError(
                f"Steps of {metric.name} on rank {rank}: expected {steps}, measured {len(values)}."
            )
        if len(values) > metric.warmup:
            where = f" on rank {rank}" * (ranks > 1)
            outside += _outside(Measurement(metric, values, None), metric.min, metric.max, where)
        first = first or values
    if not first:
        raise GussetError(f"{metric.name} never appeared ({metric.source} {metric.key!r}).")
    if len(first) <= metric.warmup:
        raise GussetError(f"{metric.name} has no value after its warm-up of {metric.warmup} steps.")
    if others := len(outside[1:]):
        outside = [f"{outside[0]} It is out of bounds on {others} more of the {ranks} ranks."]
    return first, outside


def _mean(values: Sequence[float]) -> float:
    try:
        return statistics.fmean(values)
    except OverflowError:  # A run that diverges can stay finite, and its sum not.
        return statistics.mean(values)


def _falling(measured: Measurement) -> Iterator[str]:
    metric = measured.metric
    if metric.falls:
        values = list(measured.settled.values())
        quarter = max(len(values) // 4, 1)
        start, end = _mean(values[:quarter]), _mean(values[-quarter:])
        if not end < start:
            yield (
                f"{metric.name}: expected it to fall, measured {metric.text(start)} in the first "
                f"quarter of the steps and {metric.text(end)} in the last."
            )


def _departures(measured: Measurement, baseline: Baseline) -> Iterator[str]:
    metric = measured.metric
    if baseline.unit != metric.unit:
        yield f"{metric.name} is in {metric.unit!r}, but its baseline is in {baseline.unit!r}."
    elif metric.baseline == "curve":
        yield from _off_the_curve(metric, measured.settled, baseline.steps, baseline.curve)
    else:
        lower = metric.better == "lower"
        low, high = (-math.inf, baseline.high) if lower else (baseline.low, math.inf)
        origin = f" (the baseline's mean is {metric.text(baseline.mean)})"
        yield from _outside(measured, low, high, origin)


def _outside(measured: Measurement, low: float, high: float, note: str) -> Iterator[str]:
    metric, value = measured.metric, measured.summary
    if not low <= value <= high:
        bound = f"at least {metric.text(low)}" if value < low else f"at most {metric.text(high)}"
        yield (
            f"{metric.name} ({metric.of}): expected {bound}{note}, measured {metric.text(value)}."
        )


def _off_the_curve(
    metric: Metric, values: Mapping[int, float], steps: Sequence[int], curve: Sequence[float]
) -> Iterator[str]:
    if list(values) != list(steps):
        yield (
            f"{metric.name} has {len(values)} steps, which are not the {len(steps)} of its "
            "baseline."
        )
        return
    off = [
        f"step {step}: expected {metric.text(expected)}, measured {metric.text(values[step])}"
        for step, expected in zip(steps, curve)
        if abs(values[step] - expected) > metric.tolerance * abs(expected)
    ]
    if off:
        yield (
            f"{metric.name} is over {metric.tolerance:.1%} from its baseline at {len(off)} of "
            f"{len(steps)} steps: {'; '.join(off[:3])}."
        )
