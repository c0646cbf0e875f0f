"""What a project's files say that its build needs, beyond the requirements that it declares."""

import ast
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from gusset.model.stacks.pins import name_of
from gusset.model.toolchains import FRAMEWORKS, RUST_TOOLCHAIN_FILES, is_compiled, is_cuda_source


def _nodes_of_setup(project: Path) -> list[ast.AST]:
    with suppress(OSError, SyntaxError, ValueError):  # Its build will say what is wrong.
        return list(ast.walk(ast.parse((project / "setup.py").read_bytes())))
    return []


def frameworks(project: Path, paths: Collection[str]) -> set[str]:
    """Name the frameworks that it compiles against. `paths` start at the project.

    Such projects leave them undeclared, since pip would build against another copy.
    """
    found = set[str]()
    for node in _nodes_of_setup(project) if any(map(is_compiled, paths)) else ():
        if isinstance(node, ast.Import):
            found.update(alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            found.add(str(node.module).partition(".")[0])
    if "CMakeLists.txt" in paths:
        text = (project / "CMakeLists.txt").read_bytes()
        found.update(["torch"] if re.search(rb"(?mi)^\s*find_package\s*\(\s*Torch\b", text) else ())
    return found.intersection(FRAMEWORKS)


def needs_cuda(project: Path, paths: Iterable[str]) -> bool:
    names = (getattr(n, "id", None) or getattr(n, "attr", None) for n in _nodes_of_setup(project))
    return any(map(is_cuda_source, paths)) or "CUDAExtension" in names


def rust_series(project: Path, top: Path, requirements: Iterable[str]) -> str | None:
    """Return the version of Rust that it names, "" for any, or None if it needs none."""
    if {"maturin", "setuptools-rust"}.isdisjoint(map(name_of, requirements)):
        return None
    directories = (each for each in (project, *project.parents) if each.is_relative_to(top))
    files = (directory / name for directory in directories for name in RUST_TOOLCHAIN_FILES)
    text = next((file.read_text(errors="replace") for file in files if file.is_file()), "")
    named = re.search(r"""(?m)^\s*(?:channel\s*=\s*["'])?(1\.\d+(\.\d+)?)""", text)
    return named[1] if named else ""
