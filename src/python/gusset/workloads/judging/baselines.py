"""Baseline files: what each metric was on each kind of hardware, and how far it may stray."""

import json
import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gusset.errors import GussetError
from gusset.model import codec
from gusset.model.workloads.checks import check_baseline_size

FORMAT = 1
LEAST_RUNS = 2
MAX_CURVE_STEPS = 100_000
_CONFIDENCE = 0.99
_LEAST_MARGIN = 0.015


@dataclass(frozen=True)
class Baseline:
    hardware: str
    metric: str
    unit: str
    runs: int
    mean: float
    low: float
    high: float
    # The mean at each step, for a metric that is checked by its curve.
    steps: tuple[int, ...] = ()
    curve: tuple[float, ...] = ()


def parse(path: str, text: str) -> list[Baseline]:
    if not text:
        return []
    check_baseline_size(path, len(text))
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats)
        if document["format"] > FORMAT:
            raise GussetError(f"{path} was written by a newer Gusset. Upgrade this one.")
        baselines = [codec.decode(Baseline, entry) for entry in document["baselines"]]
        _without_repeats([(f"{entry.metric} on {entry.hardware}", entry) for entry in baselines])
        for entry in baselines:
            numbers = (entry.low, entry.mean, entry.high, *entry.curve)
            sound = all(map(math.isfinite, numbers)) and entry.low <= entry.mean <= entry.high
            if not sound or len(entry.steps) != len(entry.curve):
                raise ValueError(f"the numbers of {entry.metric} make no sense")
    except (ValueError, KeyError, TypeError, RecursionError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise GussetError(
            f"{path} is damaged ({cause[:200]}).\nRestore it from git, or delete it and run "
            "./gusset baseline on its workload."
        ) from None
    return baselines


def _without_repeats(pairs: Sequence[tuple[str, object]]) -> dict[str, object]:
    """Make a dictionary, refusing a repeated name such as a careless merge leaves."""
    found: dict[str, object] = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f"it has {name} twice")
        found[name] = value
    return found


def render(baselines: Sequence[Baseline]) -> str:
    """Write a line for each baseline, so that two branches can update two kinds of hardware."""
    ordered = sorted(baselines, key=lambda baseline: (baseline.hardware, baseline.metric))
    lines = ",\n".join(f"  {codec.dumps(baseline)}" for baseline in ordered)
    text = f'{{"format": {FORMAT}, "baselines": [\n{lines}\n]}}\n'
    check_baseline_size("The new baseline file", len(text))
    return text


def measure(
    hardware: str,
    metric: str,
    unit: str,
    summaries: Sequence[float],
    curves: Sequence[Mapping[int, float]] = (),
) -> Baseline:
    """Make a baseline. Its margin covers a prediction interval, 1.5%, and every run seen."""
    runs, mean = len(summaries), statistics.fmean(summaries)
    margin = max(
        student_t(_CONFIDENCE, runs - 1) * statistics.stdev(summaries) * math.sqrt(1 + 1 / runs),
        _LEAST_MARGIN * abs(mean),
        *(abs(value - mean) for value in summaries),
    )
    steps = tuple(curves[0]) if curves else ()
    if len(steps) > MAX_CURVE_STEPS:
        raise GussetError(
            f"{metric} has {len(steps):,} steps, and a curve holds up to {MAX_CURVE_STEPS:,}. Log "
            'it less often, or use "baseline": "bounds".'
        )
    if any(tuple(curve) != steps for curve in curves):
        raise GussetError(f"The runs reported {metric} at different steps, so it has no one curve.")
    means = (statistics.fmean(curve[step] for curve in curves) for step in steps)
    middle, low, high, *curve = (
        float(f"{x:.6g}") for x in (mean, mean - margin, mean + margin, *means)
    )
    return Baseline(hardware, metric, unit, runs, middle, low, high, steps, tuple(curve))


def student_t(confidence: float, freedom: int) -> float:
    """Compute the two-sided critical value of Student's t distribution.

    With t = sqrt(freedom) * tan(a), the density of a is proportional to cos(a) ** (freedom - 1).
    """
    slices = 20_000
    width = math.pi / 2 / slices
    weights = [math.cos((number + 0.5) * width) ** (freedom - 1) for number in range(slices)]
    left = confidence * sum(weights)
    for number, weight in enumerate(weights):
        if weight >= left:
            return math.sqrt(freedom) * math.tan((number + left / weight) * width)
        left -= weight
    return math.inf
