"""Types of command-line arguments."""

import re
from argparse import ArgumentTypeError


def size(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", text.lower())
    if not match:
        raise ArgumentTypeError(f"{text!r} is no size. Write it as in 0, 500MB, 50G or 1.5TiB.")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " "))
