"""Patch files as people save them."""

from __future__ import annotations

import re

from gusset.store.files import decode_text

# What tells a file from a ref in `patches`.
FILE_SUFFIXES = (".patch", ".diff")


def as_written(content: bytes) -> bytes:
    """Undo what an editor or a Windows checkout did to a whole patch file.

    Carriage returns in the hunks alone belong to the patched file, and stay.
    """
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):
        content = decode_text(content).encode()
    content = content.removeprefix(b"\xef\xbb\xbf")
    if re.search(rb"(?m)^\+\+\+ .*\r$", content):
        content = content.replace(b"\r\n", b"\n")
    return content if content.endswith(b"\n") or not content else content + b"\n"
