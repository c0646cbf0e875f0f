"""Reading a metric from one rank's log or output, in constant memory."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path

from gusset.errors import GussetError
from gusset.workloads.judging import tensorboard
from gusset.workloads.judging.spec import Metric
from gusset.workloads.logs import whole_lines

MAX_STEPS = 1_000_000


def read(metric: Metric, log: Path, output: Path) -> dict[int, float]:
    """Values by step. A step's later value replaces its earlier one, unless that was NaN."""
    series: dict[int, float] = {}
    for count, (reported, value) in enumerate(_values(metric, log, output), 1):
        step = count if reported is None else reported
        if math.isfinite(series.get(step, 0)):
            series[step] = value
        if len(series) > MAX_STEPS:
            raise GussetError(f"{metric.name} has over {MAX_STEPS} steps. Log it less often.")
    return dict(sorted(series.items()))


def _values(metric: Metric, log: Path, output: Path) -> Iterator[tuple[int | None, float]]:
    if metric.source == "tensorboard":
        for path in sorted(filter(Path.is_file, output.rglob("*tfevents*"))):
            yield from tensorboard.scalars(path, metric.key)
        return
    read_lines = _from_pattern if metric.source == "pattern" else _from_json
    with log.open("rb") as file:
        for lines in whole_lines(file):
            yield from read_lines(metric, lines)


def _from_pattern(metric: Metric, lines: bytes) -> Iterator[tuple[int | None, float]]:
    for match in metric.pattern.finditer(lines):
        step = match.groupdict().get("step")
        yield int(step) if step else None, float((match["value"] or b"nan").replace(b",", b""))


def _from_json(metric: Metric, lines: bytes) -> Iterator[tuple[int | None, float]]:
    """Objects may stand anywhere in a line: after a progress bar, or beside another process's."""
    key = json.dumps(metric.key).encode()
    for line in lines.splitlines() if key in lines else ():
        if key not in line:
            continue
        # Python prints these in lower case unless it is writing JSON.
        text = re.sub(r"(?<=:) ?-?(nan|inf)\b", "NaN", line.decode(errors="replace"))
        records = [record for record in _objects(text) if metric.key in record]
        for record in records:
            step = record.get("step")
            yield step if type(step) is int else None, _number(record[metric.key])
        if not records and re.search(rf"{re.escape(key.decode())}: ?-?(NaN|Infinity)", text):
            yield None, math.nan  # In a line that was cut short.


def _objects(text: str) -> Iterator[dict[str, object]]:
    position = 0
    while (position := text.find('{"', position)) >= 0:
        try:
            record, position = json.JSONDecoder().raw_decode(text, position)
        except (ValueError, RecursionError):
            position += 1
        else:
            yield record


def _number(value: object) -> float:
    try:
        return float(value) if isinstance(value, (int, float, str)) else math.nan
    except (ValueError, OverflowError):
        return math.nan
