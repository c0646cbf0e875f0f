"""HTML in which a string is text unless it was made here."""

from __future__ import annotations

import html

from gusset.quoting import printable


class Markup(str):
    pass


def element(tag: str, *children: str, **attributes: object) -> Markup:
    """`class_` stands for `class`, and `text_anchor` for `text-anchor`."""
    pairs = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{_escaped(str(value))}"'
        for name, value in attributes.items()
    )
    inner = "".join(child if isinstance(child, Markup) else _escaped(child) for child in children)
    return Markup(f"<{tag}{pairs}>" + (f"{inner}</{tag}>" if tag != "meta" else ""))


def _escaped(text: str) -> str:
    return html.escape(printable(text))
