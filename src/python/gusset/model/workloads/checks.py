"""What a workload must show, as its target declares it."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Optional

from gusset.errors import GussetError, choices
from gusset.files import size_text
from gusset.model.codec import StrEnum

MAX_BASELINE_BYTES = 16_000_000
# Gusset supplies this part of a pattern, so that no exponent is misread and no NaN is passed over.
_NUMBER = (
    # After a greedy `.*` it must not start within a number.
    r"(?<!\d)(?<!\d[.eE])(?<!\d[eE][-+])(?<![\s=:][-+.])(?<![\s=:][-+]\.)"
    r"(?P<value>[-+]?(?i:nan|inf(?:inity)?"
    r"|(?:(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)|\d+)\.?\d*|\.\d+)(?:e[-+]?\d+)?))"
)
_THOUSANDS = r"[1-9]\d{0,2}(?:,\d{3}){1,5}(?!\d)|"


class MetricSource(StrEnum):
    JSON = "json"
    PATTERN = "pattern"
    TENSORBOARD = "tensorboard"


class Direction(StrEnum):
    LOWER = "lower"
    HIGHER = "higher"


class Statistic(StrEnum):
    MEAN = "mean"
    LAST = "last"


class BaselineKind(StrEnum):
    BOUNDS = "bounds"
    CURVE = "curve"


_SOURCES = [source.value for source in MetricSource]
_CHOICES = {"better": Direction, "of": Statistic, "baseline": BaselineKind}
_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys((*_SOURCES, *_CHOICES, "unit"), (str,)),
    **dict.fromkeys(("min", "max", "tolerance"), (int, float)),
    "warmup": (int,),
    "falls": (bool,),
}


@dataclass(frozen=True)
class Metric:
    name: str
    source: MetricSource
    key: str  # The JSON key, the pattern or the TensorBoard tag.
    better: Direction
    unit: str = ""
    warmup: int = 0
    of: Statistic = Statistic.MEAN
    min: float = -math.inf
    max: float = math.inf
    falls: bool = False
    baseline: Optional[BaselineKind] = None
    tolerance: float = 0.1

    @classmethod
    def declared(cls, name: str, settings: Mapping[str, Any]) -> Metric:
        """Parse and check one entry of a workload's `metrics`."""
        for key, value in settings.items():
            if key not in _TYPES:
                raise GussetError(f"{name!r} has the key {key!r}. {choices(key, _TYPES)}")
            given = f"{key!r} of {name!r} is {value!r}."
            if type(value) not in _TYPES[key] or (key in ("warmup", "tolerance") and value < 0):
                wanted = _TYPES[key][-1].__name__
                raise GussetError(f"{given} Give a {wanted}, not negative.")
            if key in _CHOICES and value not in list(_CHOICES[key]):
                raise GussetError(f"{given} {choices(value, map(str, _CHOICES[key]))}")
        if "better" not in settings:
            raise GussetError(f'{name!r} needs a direction. Add "better": "lower" or "higher".')
        source, *more = [key for key in _SOURCES if key in settings] or ["json"]
        if more:
            raise GussetError(f"{name!r} comes from both {source} and {more[0]}. Keep one.")
        rest = {key: value for key, value in settings.items() if key != source}
        rest |= {key: enum(rest[key]) for key, enum in _CHOICES.items() if key in rest}
        metric = cls(name, MetricSource(source), settings.get(source, name), **rest)
        if metric.source is MetricSource.PATTERN:
            if metric.key.count("{number}") != 1:
                raise GussetError(
                    f"the pattern of {name!r} must have {{number}} once, for the value."
                )
            _ = metric.pattern  # This raises if it does not compile.
        return metric

    @property
    def pattern(self) -> re.Pattern[bytes]:
        in_columns = re.search(r"\{step\},\S", self.key)
        step = rf"(?<!\d)(?P<step>{'' if in_columns else _THOUSANDS}\d{{1,18}})"
        return compiled(self.key.replace("{number}", _NUMBER).replace("{step}", step))

    def text(self, value: float) -> str:
        return f"{value:.6g} {self.unit}".rstrip()


@dataclass(frozen=True)
class Checks:
    require_logs: tuple[str, ...] = ()
    forbid_logs: tuple[str, ...] = ()
    artifacts: tuple[tuple[str, int], ...] = ()
    steps: int = 0
    metrics: tuple[Metric, ...] = ()
    baseline_file: str = ""
    baselines: str = ""  # Its text, if it exists.

    @property
    def may_judge_time(self) -> bool:
        """Whether a metric is held to a figure. Any may be a time that includes compiling."""
        return any(
            metric.baseline or math.isfinite(metric.min) or math.isfinite(metric.max)
            for metric in self.metrics
        )


def compiled(pattern: str) -> re.Pattern[bytes]:
    try:
        return re.compile(pattern.encode(), re.MULTILINE)
    except re.error as error:
        raise GussetError(f"{pattern!r} is no regular expression: {error.msg}.") from None


def check_baseline_size(path: str, size: int) -> None:
    if size > MAX_BASELINE_BYTES:
        raise GussetError(
            f"{path} is over {size_text(MAX_BASELINE_BYTES)}. Delete the lines of hardware that is "
            'gone, or use "baseline": "bounds" for long curves.'
        )
