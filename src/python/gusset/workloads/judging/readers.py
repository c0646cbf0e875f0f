"""Finding a metric's values in the lines of a log."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gusset.errors import GussetError
from gusset.model.workloads.checks import Metric

FINITE = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
NOT_FINITE = r"(?<![A-Za-z_])[-+]?(?i:nan|inf(?:inity)?)(?![A-Za-z_])"
# What comes before the number in `tensor(2.5)`, `np.float32(2.5)`, `Array([2.5])` and their like.
ARRAY = (
    r"(?:(?:\w{1,9}\.){0,2}(?i:[a-z]{0,9}(?:tensor|array|float\d*)|decimal)\([\['\"]{0,9}"
    r"|<tf\.Tensor: [^>\n]{0,80}numpy=)"
)

MAX_BROKEN_OBJECTS = 100  # In one line. Each is parsed up to its end.

_OBJECT = re.compile(r'\{\s*"')
_STEP = re.compile(r"""["']step["']\s*:\s*(\d{1,18})\b""")
_CUT_NUMBER = re.compile(rb"[,_]\d")
_NOT_FINITE = re.compile(rf"(?=[nNiI]){NOT_FINITE}".encode())  # Looking ahead makes it faster.
_REPLACED = re.compile(rf"""['"\[]?{NOT_FINITE}['"\]]?""".encode())
# Put in the place of a NaN, to learn whether a line would have matched with a number there.
_STAND_INS = (b"90909.0909", b"909090909", b"9.0909e+04")


class Reading(NamedTuple):
    step: int | None
    value: float
    # A value in another form than the declared one is checked, but does not count as a step.
    stray: bool = False


class JsonReader:
    """Finds a metric by its JSON key."""

    def __init__(self, key: str) -> None:
        self._key = key
        names = {key, json.dumps(key)[1:-1], json.dumps(key, ensure_ascii=False)[1:-1]}
        name = f"(?:{'|'.join(map(re.escape, names))})"
        self._has_name = re.compile(name.encode()).search
        quoted = rf"""["']{name}\\?["']\s*:\s*"""
        bare = rf"(?<![\w./-]){name} ?[:=] *"
        opening = rf"""(?:{ARRAY}|\\?["'])?(?:\[?(?:\s*{FINITE},){{0,99}}\s*)"""
        # After another word, as in "best loss: inf", infinity is often where a search starts.
        self._not_finite = re.compile(
            rf"(?:{quoted}|(?<![a-z] ){bare}|{bare}(?={opening}-?(?i:nan))){opening}({NOT_FINITE})"
        )
        self._stray = re.compile(rf"""{quoted}(?:{ARRAY}|["'](?={FINITE}["']))?({FINITE})""")
        self._malformed = re.compile(rf'"{name}"\s*:\s*[-+.\d]')
        self._quoted = re.compile(rf""""{name}"|'{name}':""")

    def mentions(self, lines: bytes) -> bool:
        if not self._has_name(lines):
            return False
        text = lines.decode(errors="replace")
        return bool(self._quoted.search(text) or self._not_finite.search(text))

    def read(self, lines: bytes) -> Iterator[Reading]:
        if self._has_name(lines):
            for line in filter(self.mentions, filter(self._has_name, lines.split(b"\n"))):
                yield from self._in_line(line.decode(errors="replace"))

    def _in_line(self, line: str) -> Iterator[Reading]:
        """Read a line's values. An object may follow a progress bar, or another process's."""
        if found := self._not_finite.search(line):
            yield Reading(_step_in(line), float(found[1]), stray=True)
            return
        # Python prints these in lower case unless it is writing JSON.
        for record in _objects(re.sub(r"(?<=:) ?-?(nan|inf)\b", "NaN", line)):
            if isinstance(record, list):
                step = _step(dict(record).get("step"))
                yield from (Reading(step, _number(v)) for k, v in record if k == self._key)
            elif _OBJECT.search(record) and self._malformed.search(record):
                raise GussetError(
                    f"this is not JSON: {record.strip()[:200]}\nWrite each record whole with "
                    "json.dumps, or give the metric a `pattern`."
                )
            else:
                for value in self._stray.findall(record):
                    yield Reading(_step_in(record), float(value), stray=True)


def _objects(text: str) -> Iterator[list[tuple[str, object]] | str]:
    """Yield each object as pairs, since a key may come twice, and then the text around them."""
    decoder = json.JSONDecoder(object_pairs_hook=list)
    around, taken, position, broken = [], 0, 0, 0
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


def _step_in(text: str) -> int | None:
    return int(found[1]) if (found := _STEP.search(text)) else None


def _step(value: object) -> int | None:
    """Read a step, also from a logger that turns every value into a float or text."""
    if type(value) is int:
        return value
    return int(number) if value is not None and (number := _number(value)).is_integer() else None


def _number(value: object) -> float:
    try:
        return float(value) if isinstance(value, (int, float, str)) else math.nan
    except (ValueError, OverflowError):
        return math.nan


class PatternReader:
    """Finds a metric by its pattern, also in the lines that only just miss it."""

    def __init__(self, metric: Metric) -> None:
        self._pattern = metric.pattern
        before, _, after = metric.key.partition("{number}")
        label = re.sub(r"(?:\\? |\\s)+\+?$", "", before)
        if label.endswith((":", "=")):
            padded = rf"{label}[ \t]*"
        else:
            padded = before if label == before else rf"{label}[ \t]+"
        in_array = rf"""(?P<_array>{ARRAY})?{{number}}(?(_array)[^)>\n]*>?\)?)"""
        self._loose = _pattern(metric, padded + in_array + after) or self._pattern
        # A NaN often lacks the unit, or the other columns, that follow a number.
        named = re.search(r"""(?<!\\)[^\W\d]['"]?[:=]?$""", label)
        alone = rf"""{padded}(?:{ARRAY}|["'\[(])?(?={NOT_FINITE}){{number}}"""
        self._not_finite = _pattern(metric, alone) if named else None

    def mentions(self, lines: bytes) -> bool:
        return bool(self._pattern.search(lines))

    def read(self, lines: bytes) -> Iterator[Reading]:
        unmatched = 0  # Where the first line starts that no match has touched.
        for match in self._pattern.finditer(lines):
            yield from self._near_misses(
                lines[unmatched : lines.rfind(b"\n", 0, match.start()) + 1]
            )
            unmatched = lines.find(b"\n", match.end() - 1) + 1 or len(lines)
            _refuse_cut_number(match)
            yield _reading(match)
        yield from self._near_misses(lines[unmatched:])

    def _near_misses(self, lines: bytes) -> Iterator[Reading]:
        if not lines or not (self._loose.search(lines) or _NOT_FINITE.search(lines)):
            return
        for line in lines.split(b"\n"):
            if match := self._near_miss(line):
                reading = _reading(match)._replace(stray=True)
                yield reading._replace(value=math.nan) if match["value"] in _STAND_INS else reading

    def _near_miss(self, line: bytes) -> re.Match[bytes] | None:
        if (match := self._loose.search(line)) or not _NOT_FINITE.search(line):
            return match
        if self._not_finite and (match := self._not_finite.search(line)):
            return match
        matches = (self._loose.search(_REPLACED.sub(number, line)) for number in _STAND_INS)
        return next(filter(None, matches), None)


def _pattern(metric: Metric, text: str) -> re.Pattern[bytes] | None:
    """Compile a variant of a pattern. Return None if it is invalid, as when cut within a group."""
    try:
        return replace(metric, key=text).pattern
    except GussetError:
        return None


def _reading(match: re.Match[bytes]) -> Reading:
    step, value = match.groupdict().get("step"), match["value"] or b"nan"
    return Reading(int(step.replace(b",", b"")) if step else None, float(value.replace(b",", b"")))


def _refuse_cut_number(match: re.Match[bytes]) -> None:
    open_ended = match.end() == match.end("value") and match["value"].lstrip(b"+-").isdigit()
    if open_ended and _CUT_NUMBER.match(match.string, match.end()):
        shown = match.string[match.start("value") :][:20].split()[0].decode(errors="replace")
        raise GussetError(
            f"{shown} could be one number or two. Log it with a decimal point, or put what "
            "follows it in the pattern."
        )
