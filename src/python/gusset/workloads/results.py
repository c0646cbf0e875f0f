"""The record of a run, which `./gusset baseline` reads, and its summary for people."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gusset.errors import GussetError
from gusset.files import size_text
from gusset.model import codec
from gusset.workloads.judging.series import Measurement

FORMAT = 1
MAX_FILE_BYTES = 128_000_000


@dataclass(frozen=True)
class MetricRecord:
    name: str
    unit: str
    better: str
    check: str  # How it is held to its baseline: "bounds", "curve", or "" for not at all.
    value: float
    warmup: int
    steps: tuple[int, ...]
    values: tuple[float, ...]
    baseline: tuple[float, ...]  # At each step after the warm-up, if there is one.

    @classmethod
    def of(cls, measured: Measurement) -> Self:
        metric, known = measured.metric, measured.baseline
        expected = (known.curve or (known.mean,) * len(measured.after_warmup)) if known else ()
        return cls(
            metric.name,
            metric.unit,
            metric.better,
            metric.baseline or "",
            measured.summary,
            metric.warmup,
            tuple(measured.series),
            tuple(measured.series.values()),
            expected,
        )


@dataclass(frozen=True)
class Result:
    target: str
    run: str
    hardware: str
    seconds: float
    problems: tuple[str, ...]
    departures: tuple[str, ...]  # From the baseline. They fail it too.
    baseline_file: str
    metrics: tuple[MetricRecord, ...]
    format: int = FORMAT


def read(path: Path) -> Result:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise GussetError(
                f"{path} is over {size_text(MAX_FILE_BYTES)}. Log its metrics less often."
            )
        document = json.loads(path.read_bytes())
        if document["format"] > FORMAT:
            raise GussetError(f"{path} was written by a newer Gusset. Upgrade this one.")
        return codec.decode(Result, document)
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        cause = str(error)[:200]
        raise GussetError(f"{path} is not the result.json of a workload: {cause}") from None
