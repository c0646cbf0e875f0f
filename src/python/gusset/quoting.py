"""Making other people's text safe to show in a terminal, in GitHub's Markdown or in HTML, where it
must not become commands, markup, links or mentions."""

import html
import re
from collections.abc import Iterable, Sequence

from gusset.urls import redact

_CONTROLS = re.compile(r"\x1b\[[\d;]*[A-Za-z]|[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_LOG_LINES, _LOG_LENGTH = 25, 2500


def printable(text: str) -> str:
    """Remove the characters that a terminal would obey. Line ends and tabs stay."""
    return _CONTROLS.sub("", re.sub(r"\r\n?", "\n", text))


def log_tail(log: str) -> str:
    """Return the end of a log, without credentials or colours. JUnit spells an escape as #x1B."""
    plain = re.sub(r"(?:\x1b|#x1B)\[[\d;]*m", "", redact(log))
    return "\n".join(plain.strip().splitlines()[-_LOG_LINES:])[-_LOG_LENGTH:]


def first_few(items: Sequence[str], most: int, separator: str = ", ", last: str = " ") -> str:
    """Join at most so many items, and count the rest."""
    more = f"{last}and {len(items) - most} more" if len(items) > most else ""
    return separator.join(items[:most]) + more


def text(value: str) -> str:
    """Make one line of Markdown text. Character references are never read as markup."""
    line = " ".join(printable(value).split())
    special = (
        r"[\\`*\[\]<>&|~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+]|(?<=\d)[.)](?= )"
    )
    return re.sub(special, lambda match: f"&#{ord(match[0])};", line)


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall(r"`+", text))])


def code(text: str) -> str:
    line = " ".join(printable(text).split())
    fence, pad = _fence(line, 1), " " if "`" in line or not line else ""
    return f"{fence}{pad}{line}{pad}{fence}"


def cell(text: str) -> str:
    """Make a code span for a table, which would split at `|` even inside the span."""
    return code(text).replace("|", "\\|")


def block(text: str) -> str:
    fence = _fence(text, 3)
    return f"{fence}text\n{printable(text)}\n{fence}"


def table(header: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    """Make a Markdown table of cells that are already quoted."""
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


class Markup(str):
    """HTML that was made here. Any other string is text, and gets escaped."""


def element(tag: str, *children: str, **attributes: object) -> Markup:
    """Make an HTML element. `class_` stands for `class`, and `text_anchor` for `text-anchor`."""
    pairs = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{_escaped(str(value))}"'
        for name, value in attributes.items()
    )
    inner = "".join(child if isinstance(child, Markup) else _escaped(child) for child in children)
    return Markup(f"<{tag}{pairs}>" + (f"{inner}</{tag}>" if tag != "meta" else ""))


def _escaped(text: str) -> str:
    return html.escape(printable(text))
