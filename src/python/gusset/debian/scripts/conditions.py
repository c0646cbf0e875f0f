"""The `test` program."""

import operator
import tarfile
from collections.abc import Callable

from gusset.debian.scripts.calls import Call
from gusset.layers.layer import Entry

_OF_FILES: dict[str, Callable[[Entry], object]] = {
    **dict.fromkeys(("-e", "-r", "-w"), lambda entry: True),
    **dict.fromkeys(("-L", "-h"), lambda entry: entry.kind == tarfile.SYMTYPE),
    **dict.fromkeys(("-b", "-c", "-p", "-S", "-t"), lambda entry: False),
    "-f": lambda entry: entry.kind == tarfile.REGTYPE,
    "-d": lambda entry: entry.kind == tarfile.DIRTYPE,
    "-s": lambda entry: entry.size,
    "-x": lambda entry: entry.mode & 0o111,
}
_OF_NUMBERS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")


def test(call: Call) -> bool:
    return _holds(call, call.arguments)


def bracket(call: Call) -> bool:
    return _holds(call, call.arguments[:-1])


def _holds(call: Call, words: list[str]) -> bool:
    match words:
        case [] | [_]:
            return any(words)
        case [left, "=" | "==" | "!=" as sign, right]:
            return (left == right) != (sign == "!=")
        case [left, sign, right] if sign in _OF_NUMBERS:
            return bool(getattr(operator, sign[1:])(int(left), int(right)))
        case ["-n" | "-z" as sign, text]:
            return bool(text) == (sign == "-n")
        case [sign, path] if sign in _OF_FILES:
            entry = path and call.tree.find(call.path(path), follow=sign not in ("-L", "-h"))
            return bool(entry and _OF_FILES[sign](entry))
    for joint, combine in (("-o", any), ("-a", all)):
        for at, word in enumerate(words):
            if word == joint and words[:at].count("(") == words[:at].count(")"):
                return combine(_holds(call, side) for side in (words[:at], words[at + 1 :]))
    match words:
        case ["!", *rest]:
            return not _holds(call, rest)
        case ["(", *inner, ")"]:
            return _holds(call, inner)
    raise ValueError(words)
