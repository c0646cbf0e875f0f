"""Reading a metric from one rank's log or output, in bounded memory."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from gusset.errors import GussetError
from gusset.store.progress import size_text
from gusset.workloads.judging import tensorboard
from gusset.workloads.judging.spec import Metric
from gusset.workloads.logs import text_lines

MAX_STEPS = 1_000_000
MAX_FILE_BYTES = 10**10
MAX_LINE_BYTES = 500_000  # Just under where a node's agent cuts a line.
MAX_BROKEN_OBJECTS = 100  # In one line. Each is parsed up to its end.

_Values = Iterator[tuple[int | None, float]]
_OBJECT = re.compile(r'\{\s*"')
_CUT_NUMBER = re.compile(rb"[,_]\d")


def read(metric: Metric, log: Path, output: Path) -> dict[int, float]:
    """Values by step. A step's later value replaces its earlier one, unless that was NaN."""
    values = _events(metric, output) if metric.source == "tensorboard" else _logged(metric, log)
    series: dict[int, float] = {}
    for count, (reported, value) in enumerate(values, 1):
        step = count if reported is None else reported
        if math.isfinite(series.get(step, 0)):
            series[step] = value
        if len(series) > MAX_STEPS:
            raise GussetError(f"{metric.name} has over {MAX_STEPS:,} steps. Log it less often.")
    return {step: series[step] for step in sorted(series)}


def refuse_if_huge(path: Path) -> None:
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise GussetError(
            f"{path.name} is {size_text(size)}, and Gusset judges files of up to "
            f"{size_text(MAX_FILE_BYTES)}. Have the program write less to it."
        )


def _events(metric: Metric, output: Path) -> _Values:
    """To TensorBoard each directory is a run of its own, as are Keras's train/ and validation/."""
    first = None
    for path in sorted(filter(Path.is_file, output.rglob("*tfevents*"))):
        refuse_if_huge(path)
        run = str(path.parent.relative_to(output.parent))
        for value in tensorboard.scalars(path, metric.key):
            if (first := first or run) != run:
                raise GussetError(
                    f"{metric.key} is in two TensorBoard runs, {first} and {run}. Give each its "
                    "own tag, or write only one under {output}."
                )
            yield value


def _logged(metric: Metric, log: Path) -> _Values:
    refuse_if_huge(log)
    spellings = {json.dumps(metric.key, ensure_ascii=escaped) for escaped in (True, False)}
    key = "|".join(map(re.escape, spellings))
    mentions = (metric.pattern if metric.source == "pattern" else re.compile(key.encode())).search
    unfinished = 0  # The length of a line that began in earlier chunks.
    for lines in text_lines(log):
        try:
            if mentions(lines):
                _refuse_long_lines(lines, unfinished, mentions)
                if metric.source == "pattern":
                    yield from _from_pattern(metric, lines)
                else:
                    for line in filter(mentions, lines.split(b"\n")):
                        yield from _from_json(metric, key, line)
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


def _from_pattern(metric: Metric, lines: bytes) -> _Values:
    for match in metric.pattern.finditer(lines):
        step, value = match.groupdict().get("step"), match["value"] or b"nan"
        open_ended = match.end() == match.end("value") and value.lstrip(b"+-").isdigit()
        if open_ended and _CUT_NUMBER.match(lines, match.end()):
            shown = lines[match.start("value") :][:20].split()[0].decode(errors="replace")
            raise GussetError(
                f"{shown} could be one number or two. Log it with a decimal point, or put what "
                "follows it in the pattern."
            )
        yield int(step.replace(b",", b"")) if step else None, float(value.replace(b",", b""))


def _from_json(metric: Metric, key: str, line: bytes) -> _Values:
    """Objects may stand anywhere in a line: after a progress bar, or beside another process's."""
    # Python prints these in lower case unless it is writing JSON.
    text = re.sub(r"(?<=:) ?-?(nan|inf)\b", "NaN", line.decode(errors="replace"))
    for record in _objects(text):
        if isinstance(record, dict):
            if metric.key in record:
                yield _step(record.get("step")), _number(record[metric.key])
        elif re.search(rf"(?:{key}): ?-?(NaN|Infinity)", record):
            yield None, math.nan
        elif _OBJECT.search(record) and re.search(rf"(?:{key})\s*:\s*[-+.\d]", record):
            raise GussetError(
                f"this is not JSON: {record.strip()[:200]}\nWrite each record whole with "
                "json.dumps, or give the metric a `pattern`."
            )


def _objects(text: str) -> Iterator[dict[str, object] | str]:
    """The objects, and last the text around them."""
    decoder, around, taken, position, broken = json.JSONDecoder(), [], 0, 0, 0
    while start := _OBJECT.search(text, position):
        try:
            record, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            position, broken = start.start() + 1, broken + 1
            if broken > MAX_BROKEN_OBJECTS:
                raise GussetError(
                    f"its line has over {MAX_BROKEN_OBJECTS} broken JSON objects. Log it on a "
                    "line of its own."
                ) from None
        else:
            around.append(text[taken : start.start()])
            taken = position
            yield record
    if rest := "".join(around) + text[taken:]:
        yield rest


def _step(value: object) -> int | None:
    """Loggers that turn all metrics into floats or text do so to the step too."""
    if type(value) is int:
        return value
    return int(number) if value is not None and (number := _number(value)).is_integer() else None


def _number(value: object) -> float:
    try:
        return float(value) if isinstance(value, (int, float, str)) else math.nan
    except (ValueError, OverflowError):
        return math.nan
