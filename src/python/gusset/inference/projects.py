"""What the names of a Python project's files say about them."""

from __future__ import annotations

import posixpath
import re

DECLARATIONS = ("pyproject.toml", "setup.py", "setup.cfg")

_NOT_THE_PRODUCT = re.compile(
    r"(3rdparty|benchmarks?|docs?|examples?|tests?|testing)/.*|(setup|noxfile)\.py"
)


def is_readme(path: str) -> bool:
    return posixpath.basename(path).lower().startswith("readme")


def is_product(path: str, directory: str) -> bool:
    """Say whether a project's module is none of its tests, documents, examples and benchmarks."""
    return not _NOT_THE_PRODUCT.fullmatch(posixpath.relpath(path, directory or "."))
