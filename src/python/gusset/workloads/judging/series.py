"""Reading a metric from one rank's log or output, in bounded memory."""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gusset.errors import GussetError
from gusset.files import size_text
from gusset.model.workloads.checks import Metric, MetricSource, Statistic
from gusset.workloads.judging import tensorboard
from gusset.workloads.judging.baselines import Baseline
from gusset.workloads.judging.readers import JsonReader, PatternReader, Reading
from gusset.workloads.logs import log_of, output_of, text_lines

MAX_STEPS = 1_000_000
MAX_REPEATS = 1_000_000
MAX_FILE_BYTES = 10**10
MAX_LINE_BYTES = 500_000  # Just under where a node's agent cuts a line.


@dataclass(frozen=True)
class Measurement:
    metric: Metric
    series: dict[int, float]  # The latest value of each step, in the order of the steps.
    logged: list[Reading]  # Every value after the warm-up, in the order of the log.
    baseline: Baseline | None = None

    @property
    def after_warmup(self) -> dict[int, float]:
        return dict(list(self.series.items())[self.metric.warmup :])

    @property
    def summary(self) -> float:
        return summarise(self.metric, list(self.after_warmup.values()))

    def views(self) -> Iterator[tuple[list[float], str]]:
        """Yield each list of values that a check must hold for, with words that name it."""
        if by_step := list(self.after_warmup.values()):
            yield by_step, ""
        if (logged := [reading.value for reading in self.logged]) and logged != by_step:
            yield logged, " in the order of the log, counting repeated steps and stray values"


def summarise(metric: Metric, values: Sequence[float]) -> float:
    return values[-1] if metric.of is Statistic.LAST else mean(values)


def mean(values: Sequence[float]) -> float:
    try:
        return statistics.fmean(values)
    except OverflowError:  # A run that diverges can stay finite, and its sum not.
        return statistics.mean(values)


def read(metric: Metric, directory: Path, rank: int) -> Measurement:
    if metric.source is MetricSource.TENSORBOARD:
        readings = _events(metric, output_of(directory, rank))
    else:
        readings = _logged(metric, log_of(directory, rank))
    by_step: dict[int, float] = {}
    logged: list[Reading] = []
    warmup: set[int] = set()
    count, strays, step, previous = 0, 0, 0, None
    for reading in readings:
        if not reading.stray:
            count += 1
            step = max(count, step + 1) if reading.step is None else reading.step
            reading = Reading(step, reading.value)
            by_step[step] = reading.value
        _refuse_if_not_finite(metric, reading, rank)
        if reading.step is None:
            strays += 1
            early = max(len(by_step), strays) <= metric.warmup
        else:
            if len(warmup) < metric.warmup:
                warmup.add(reading.step)
            early = reading.step in warmup
        if not early and reading != previous:
            logged.append(reading)
        previous = reading
        if len(by_step) > MAX_STEPS:
            raise GussetError(f"{metric.name} has over {MAX_STEPS:,} steps. Log it less often.")
        if len(logged) - len(by_step) > MAX_REPEATS:
            raise GussetError(
                f"{metric.name} repeats its steps over {MAX_REPEATS:,} times. Log it less often."
            )
    return Measurement(metric, dict(sorted(by_step.items())), logged)


def _refuse_if_not_finite(metric: Metric, reading: Reading, rank: int) -> None:
    if not math.isfinite(reading.value):
        at = "" if reading.step is None else f" at step {reading.step}"
        raise GussetError(
            f"{metric.name}{at} on rank {rank}: expected a finite number, measured "
            f"{'NaN' if math.isnan(reading.value) else reading.value}."
        )


def refuse_if_huge(path: Path) -> None:
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise GussetError(
            f"{path.name} is {size_text(size)}, and Gusset judges files of up to "
            f"{size_text(MAX_FILE_BYTES)}. Have the program write less to it."
        )


def _events(metric: Metric, output: Path) -> Iterator[Reading]:
    """Read a metric's events, which must all be in one directory: TensorBoard calls each a run."""
    first = None
    for path in sorted(filter(Path.is_file, output.rglob("*tfevents*"))):
        refuse_if_huge(path)
        run = str(path.parent.relative_to(output.parent))
        for step, value in tensorboard.scalars(path, metric.key):
            if (first := first or run) != run:
                raise GussetError(
                    f"{metric.key} is in two TensorBoard runs, {first} and {run}. Give each its "
                    "own tag, or write only one under {output}."
                )
            yield Reading(step, value)


def _logged(metric: Metric, log: Path) -> Iterator[Reading]:
    refuse_if_huge(log)
    is_json = metric.source is MetricSource.JSON
    reader = JsonReader(metric.key) if is_json else PatternReader(metric)
    unfinished = 0  # The length of a line that began in earlier chunks.
    for lines in text_lines(log):
        try:
            _refuse_long_lines(lines, unfinished, reader.mentions)
            yield from reader.read(lines)
        except GussetError as error:
            raise GussetError(f"{metric.name} in {log.name}: {error}") from None
        unfinished = 0 if lines.endswith(b"\n") else unfinished + len(lines)


def _refuse_long_lines(lines: bytes, unfinished: int, mentions: Callable[[bytes], object]) -> None:
    for line in lines.split(b"\n"):
        if unfinished + len(line) > MAX_LINE_BYTES and mentions(line):
            raise GussetError(
                f"its line is over {size_text(MAX_LINE_BYTES)} long. Log it on a line of its own."
            )
        unfinished = 0
