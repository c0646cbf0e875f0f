"""What can be told of a Python project without its build backend, and so with no network."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterable

from gusset.inference.modules import Modules
from gusset.inference.paths import is_within

DECLARATIONS = ("pyproject.toml", "setup.py", "setup.cfg")

_WITH_AN_ATTRIBUTE = re.compile(r"""=\s*["']?\s*([A-Za-z_][\w.]*)\s*:\s*[A-Za-z_]""")
_ENTRY_POINTS = re.compile(r"(?ms)(?:entry[-_]points|poetry\.plugins).*?(?=^\[[\w.-]+\.|\Z)")
_MODULE_ALONE = re.compile(r"""(?m)=\s*["']?([A-Za-z_][\w.]*)(?:["']|$)""")
_VERSION_FROM_GIT = re.compile(r"(?i)scm|\bvcs\b|versioneer|versioning|\bgit[-_\"' ]|miniver")
_USUALLY_READ = re.compile(
    r"(\.\./)*(pyproject\.toml|setup\.(py|cfg)|hatch\.toml|MANIFEST\.in|PKG-INFO|\.git[\w.]+)"
    r"|(\.\./)*(?i:(licen[cs]e|copying|notice|authors|readme).*)"
    r"|([^/]+/)?[^/]*requirements.*\.(txt|in)"
    r"|((src|lib|python)/)?((?!tests?/)[^/]+/)?"
    r"(__init__\.py|_*(about|release|(?i:version)\w*?)_*(\.py|\.txt)?)"
)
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


def may_ask_git(declarations: Iterable[str]) -> bool:
    return any(map(_VERSION_FROM_GIT.search, declarations))


def words_in(declarations: Iterable[str]) -> frozenset[str]:
    """Find all that may be the name of a file, a module or another project."""
    return frozenset(word for text in declarations for word in re.findall(r"[\w./-]+", text))


def is_compiled(path: str) -> bool:
    return bool(_COMPILED.fullmatch(path))


def may_be_read(relative: str, words: Collection[str]) -> bool:
    """Say whether a build is likely to read a file for more than copying it."""
    if _USUALLY_READ.fullmatch(relative) or is_compiled(relative):
        return True
    return relative in words or (relative.endswith(".py") and relative[:-3] in words)


def is_readme(path: str) -> bool:
    return posixpath.basename(path).lower().startswith("readme")


def default_code(
    modules: Modules, directory: str, paths: Iterable[str], words: Collection[str] | None
) -> list[str]:
    """Choose a project's code among the modules below it, as build backends do by default.

    `words` are those of its declaration, or None if it is not built.
    """
    relative = {path: posixpath.relpath(path, directory or ".") for path in paths}
    kept = [path for path in relative if not _NOT_THE_PRODUCT.fullmatch(relative[path])]
    if words is None:
        return kept
    if in_src := [path for path in kept if not is_within(directory, modules.source_root(path))]:
        return in_src
    named = {re.split(r"[./]", word)[0] for word in words}

    def is_likely(top: str) -> bool:
        is_regular = posixpath.join(directory, top, "__init__.py") in modules.names
        return is_regular or top.removesuffix(".py") in named

    return [path for path in kept if is_likely(relative[path].partition("/")[0])] or kept
