"""What can be told of a Python project without its build backend, and so with no network."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable

DECLARATIONS = ("pyproject.toml", "setup.py", "setup.cfg")

_WITH_AN_ATTRIBUTE = re.compile(r"""=\s*["']?\s*([A-Za-z_][\w.]*)\s*:\s*[A-Za-z_]""")
_ENTRY_POINTS = re.compile(r"(?ms)(?:entry[-_]points|poetry\.plugins).*?(?=^\[[\w.-]+\.|\Z)")
_MODULE_ALONE = re.compile(r"""(?m)=\s*["']?([A-Za-z_][\w.]*)(?:["']|$)""")
_COMPILED = re.compile(
    r".*\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|inc|inl|pyx|pxd|pxi|rs|f90|cmake)"
    r"|(.*/)?(CMakeLists\.txt|meson\.\w+|Cargo\.(toml|lock))"
)
_NOT_THE_PRODUCT = re.compile(
    r"(3rdparty|benchmarks?|docs?|examples?|tests?|testing)/.*|(setup|noxfile)\.py"
)


def entry_point_modules(declarations: Iterable[str]) -> set[str]:
    """Name the modules that scripts and entry points may lie in. One too many does no harm."""
    found = set[str]()
    for text in declarations:
        found.update(_WITH_AN_ATTRIBUTE.findall(text))
        for section in _ENTRY_POINTS.findall(text):
            found.update(_MODULE_ALONE.findall(section))
    return found


def words_in(declarations: Iterable[str]) -> frozenset[str]:
    """Find all that may be the name of another project."""
    return frozenset(word for text in declarations for word in re.findall(r"[\w.-]+", text))


def is_compiled(path: str) -> bool:
    return bool(_COMPILED.fullmatch(path))


def is_readme(path: str) -> bool:
    return posixpath.basename(path).lower().startswith("readme")


def is_product(path: str, directory: str) -> bool:
    """Say whether a project's module is none of its tests, documents, examples and benchmarks."""
    return not _NOT_THE_PRODUCT.fullmatch(posixpath.relpath(path, directory or "."))
