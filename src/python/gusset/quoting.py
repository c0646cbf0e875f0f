"""Other people's text in a terminal or in GitHub's Markdown, where it must not become commands,
markup, links or mentions."""

from __future__ import annotations

import re

_CONTROLS = re.compile(r"\x1b\[[\d;]*[A-Za-z]|[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def printable(text: str) -> str:
    """Without what a terminal would obey. Line ends and tabs stay."""
    return _CONTROLS.sub("", re.sub(r"\r\n?", "\n", text))


def text(value: str) -> str:
    """One line in which nothing is markup: character references are never read as any."""
    line = " ".join(printable(value).split())
    special = (
        r"[\\`*\[\]<>&|~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+]|(?<=\d)[.)](?= )"
    )
    return re.sub(special, lambda match: f"&#{ord(match[0])};", line)


def _fence(text: str, least: int) -> str:
    return "`" * max(least, *(len(run) + 1 for run in ["", *re.findall(r"`+", text)]))


def code(text: str) -> str:
    line = " ".join(printable(text).split())
    fence, pad = _fence(line, 1), " " if "`" in line or not line else ""
    return f"{fence}{pad}{line}{pad}{fence}"


def cell(text: str) -> str:
    """A table splits at `|` even inside a code span."""
    return code(text).replace("|", "\\|")


def block(text: str) -> str:
    fence = _fence(text, 3)
    return f"{fence}text\n{printable(text)}\n{fence}"
