"""Checking the logs, outputs and metrics that the ranks left."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from gusset.errors import GussetError
from gusset.model.workloads.checks import BaselineKind, Checks, Direction, Metric, compiled
from gusset.workloads.judging import baselines, series
from gusset.workloads.judging.baselines import Baseline
from gusset.workloads.judging.series import Measurement, mean, summarise
from gusset.workloads.logs import log_of, output_of, text_lines


@dataclass
class Verdict:
    problems: list[str] = field(default_factory=list)
    # Departures from the baseline. A run that has only these can be made the new baseline.
    departures: list[str] = field(default_factory=list)
    measurements: list[Measurement] = field(default_factory=list)


def judge(name: str, checks: Checks, hardware: str, directory: Path, ranks: int) -> Verdict:
    verdict = Verdict([*_logs(checks, directory, ranks), *_artifacts(checks, directory, ranks)])
    stored = baselines.parse(checks.baseline_file, checks.baselines)
    known = {baseline.metric: baseline for baseline in stored if baseline.hardware == hardware}
    for metric in checks.metrics:
        try:
            measured, out_of_bounds = _measure(metric, checks.steps, directory, ranks)
        except GussetError as error:
            verdict.problems.append(str(error))
            continue
        if metric.baseline:
            measured = replace(measured, baseline=known.get(metric.name))
        verdict.measurements.append(measured)
        verdict.problems += filter(None, [out_of_bounds, _not_falling(measured)])
        if measured.baseline:
            verdict.departures += filter(None, [_departure(measured, measured.baseline)])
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


def _measure(
    metric: Metric, steps: int, directory: Path, ranks: int
) -> tuple[Measurement, str | None]:
    """Measure the first rank that has the metric, and say if any rank breaks `min` or `max`."""
    first: Measurement | None = None
    outside: list[str] = []
    bounded, strays = math.isfinite(metric.min) or math.isfinite(metric.max), False
    for rank in range(ranks):
        measured = series.read(metric, directory, rank)
        count, where = len(measured.series), f" on rank {rank}" if ranks > 1 else ""
        if count and steps and count != steps:
            raise GussetError(
                f"Steps of {metric.name} on rank {rank}: expected {steps}, measured {count}."
            )
        if 0 < count <= metric.warmup and (bounded or not first):
            raise GussetError(
                f"{metric.name} has no value after its warm-up of {metric.warmup} steps{where}."
            )
        if problem := _outside(measured, metric.min, metric.max, where):
            outside.append(problem)
        strays = strays or bool(measured.logged)
        if count and not first:
            first = measured
    if not first:
        hint = (
            " The log has it only in another form. Give it a `pattern` that fits." if strays else ""
        )
        raise GussetError(f"{metric.name} never appeared ({metric.source} {metric.key!r}).{hint}")
    if (others := len(outside) - 1) > 0:
        return first, f"{outside[0]} It is out of bounds on {others} more of the {ranks} ranks."
    return first, outside[0] if outside else None


def _not_falling(measured: Measurement) -> str | None:
    metric = measured.metric
    if not metric.falls:
        return None
    for values, view in measured.views():
        quarter = max(len(values) // 4, 1)
        start, end = mean(values[:quarter]), mean(values[-quarter:])
        if not end < start:
            return (
                f"{metric.name}: expected it to fall, measured {metric.text(start)} in the first "
                f"quarter of the steps and {metric.text(end)} in the last{view}."
            )
    return None


def _departure(measured: Measurement, baseline: Baseline) -> str | None:
    metric = measured.metric
    if baseline.unit != metric.unit:
        return f"{metric.name} is in {metric.unit!r}, but its baseline is in {baseline.unit!r}."
    if metric.baseline is BaselineKind.CURVE:
        return _off_the_curve(measured, dict(zip(baseline.steps, baseline.curve)))
    note = f" (the baseline's mean is {metric.text(baseline.mean)})"
    if metric.better is Direction.LOWER:
        return _outside(measured, -math.inf, baseline.high, note)
    return _outside(measured, baseline.low, math.inf, note)


def _outside(measured: Measurement, low: float, high: float, note: str) -> str | None:
    metric = measured.metric
    for values, view in measured.views():
        if not low <= (value := summarise(metric, values)) <= high:
            bound = f"least {metric.text(low)}" if value < low else f"most {metric.text(high)}"
            return (
                f"{metric.name} ({metric.of}): expected at {bound}{note}, measured "
                f"{metric.text(value)}{view}."
            )
    return None


def _off_the_curve(measured: Measurement, curve: dict[int, float]) -> str | None:
    metric, values = measured.metric, measured.after_warmup
    if list(values) != list(curve):
        return (
            f"{metric.name} has {len(values)} steps, which are not the {len(curve)} of its "
            "baseline."
        )
    readings = [*values.items(), *((reading.step, reading.value) for reading in measured.logged)]
    off = {
        step: f"step {step}: expected {metric.text(curve[step])}, measured {metric.text(value)}"
        for step, value in readings
        if step in curve and abs(value - curve[step]) > metric.tolerance * abs(curve[step])
    }
    if off:
        return (
            f"{metric.name} is over {metric.tolerance:.1%} from its baseline at {len(off)} of "
            f"{len(curve)} steps: {'; '.join(list(off.values())[:3])}."
        )
    return None
