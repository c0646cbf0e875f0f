"""Plotting a metric against its baseline, as inline SVG."""

import math
from collections.abc import Iterable

from gusset.model.execution.findings import Series
from gusset.quoting import Markup, element

_WIDTH, _HEIGHT = 340, 170
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 330, 10, 146
_MOST_POINTS = 1000


def plot(series: Series) -> Markup:
    """Plot a series without its warm-up, whose steps compile and would dwarf all the others."""
    settled = list(zip(series.steps, series.values))[series.warmup :]
    measured, baseline = _drawable(settled), _drawable(zip(dict(settled), series.baseline))
    caption = [element("b", series.name), f" ({series.unit})" if series.unit else ""]
    caption.append(element("span", "this run", class_="key run"))
    caption.append(element("span", "baseline", class_="key base") if baseline else ", no baseline")
    if broken := [step for step, value in settled if not _is_drawable(value)]:
        caption.append(element("span", f" Not finite at step {broken[0]}.", class_="bad"))
    drawing = _drawing(series.name, measured, baseline) if measured else element("p", "No values.")
    return element("figure", element("figcaption", *caption), drawing)


def _is_drawable(value: float) -> bool:
    return abs(value) < 1e300


def _drawable(points: Iterable[tuple[int, float]]) -> list[tuple[int, float]]:
    """Thin a long series to the least and greatest value of each stretch, so that spikes stay."""
    finite = [point for point in points if _is_drawable(point[1])]
    size = max(1, math.ceil(2 * len(finite) / _MOST_POINTS))
    stretches = (finite[start : start + size] for start in range(0, len(finite), size))
    return sorted({pick(part, key=lambda p: p[1]) for part in stretches for pick in (min, max)})


def _ticks(low: float, high: float) -> list[float]:
    """Choose two to five round numbers in a range."""
    scale = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(scale * factor for factor in (1, 2, 5, 10, 20) if scale * factor * 5 > high - low)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _label(value: float) -> str:
    for suffix, scale in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if scale <= abs(value) < scale * 1000:
            return f"{value / scale:.4g}{suffix}"
    return f"{value:.4g}"


def _drawing(
    name: str, measured: list[tuple[int, float]], baseline: list[tuple[int, float]]
) -> Markup:
    steps, values = [p[0] for p in measured + baseline], [p[1] for p in measured + baseline]
    first, last = min(steps), max(steps)
    margin = max((max(values) - min(values)) / 10, abs(max(values)) / 50, 1e-12)
    low, high = min(values) - margin, max(values) + margin
    low = max(low, 0) if min(values) >= 0 else low

    def x(step: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (step - first) / (last - first or 1), 1)

    def y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (value - low) / (high - low), 1)

    parts = []
    for tick in _ticks(low, high):
        parts.append(element("line", x1=_LEFT, x2=_RIGHT, y1=y(tick), y2=y(tick)))
        parts.append(element("text", _label(tick), x=_LEFT - 6, y=y(tick) + 4, text_anchor="end"))
    parts.append(element("text", f"step {first}", x=_LEFT, y=_HEIGHT - 6))
    parts.append(element("text", str(last), x=_RIGHT, y=_HEIGHT - 6, text_anchor="end"))
    for kind, points in (("run", measured), ("base", baseline)):
        path = " ".join(f"{x(step)},{y(value)}" for step, value in points)
        if points:
            parts.append(element("polyline", points=path, class_=kind))
    if len(measured) <= 50:
        for step, value in measured:
            label = element("title", f"step {step}: {value:g}")
            parts.append(element("circle", label, cx=x(step), cy=y(value), r=2.5))
    box = f"0 0 {_WIDTH} {_HEIGHT}"
    return element("svg", *parts, viewBox=box, role="img", aria_label=f"{name} at each step")
