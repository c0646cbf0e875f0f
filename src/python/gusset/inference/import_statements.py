"""Finding a module's imports, and when each runs. Pants's Python is too old to run this."""

from __future__ import annotations

import ast
import re
import sys
import warnings
from collections import namedtuple
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import SimpleNamespace

from gusset.model.images.imports import Import, Module, Runs

_STANDARD = {*sys.stdlib_module_names, "__main__", "annotationlib", "compression"}
_CATCHES = re.compile(r"\b(ImportError|ModuleNotFoundError|Exception|BaseException)\b")
# Such a context manager may defer an import, or excuse its failure.
_ABOUT_IMPORTS = re.compile(r"(?i)lazy|optional|suppress|import|ignore")
_ONLY_OF_PYTHON = re.compile(
    r"""(sys\.version_info(\.m(aj|in)or)?|sys\.platform(\.startswith)?|'\w*'|\d|not|and|or|in"""
    r"|[\s(),:<>=!\[\]])+"
)
_MAKES_NAMES = re.compile(rb"import \*|__getattr__|globals\(|locals\(|vars\(|setattr\(|exec\(")
_MAKES_MODULES = re.compile(rb"sys\.modules|__path__|meta_path")
_Version = namedtuple("_Version", "major minor micro")


def parse(path: str, content: bytes, python: str) -> Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(content)
    except (SyntaxError, ValueError, RecursionError):  # Packaging warns of that by itself.
        return Module(path, ())
    reader = _Reader(path, content.splitlines(), python)
    imports = tuple(reader.imports(tree.body, Runs.ALWAYS, ()))
    if not path.endswith("/__init__.py") or _MAKES_MODULES.search(content):
        return Module(path, imports)
    names = ("*",) if _MAKES_NAMES.search(content) else sorted(set(reader.defined(tree)))
    return Module(path, imports, tuple(names))


class _Reader:
    def __init__(self, path: str, lines: list[bytes], python: str) -> None:
        self._package, self._lines = path.split("/")[:-1], lines
        version = _Version(*map(int, re.findall(r"\d+", python)[:3]))
        self._sys = SimpleNamespace(version_info=version, platform="linux")

    def _origin(self, node: ast.ImportFrom) -> str:
        above = self._package[: max(0, len(self._package) + 1 - node.level)] if node.level else []
        return ".".join(filter(None, [*above, node.module]))

    def _truth(self, condition: ast.expr) -> bool | None:
        """Decide a condition that is about Python alone."""
        text = ast.unparse(condition)
        if text.rpartition(".")[2] == "TYPE_CHECKING":
            return False
        if _ONLY_OF_PYTHON.fullmatch(text):
            with suppress(Exception):
                return bool(eval(text, {"__builtins__": {}, "sys": self._sys}))
        return None

    def _named(self, node: ast.stmt) -> Iterator[tuple[str, str, int]]:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            for alias in node.names:
                lines = (self._lines[each - 1] for each in (node.lineno, alias.lineno))
                if any(b"pants: no-infer-dep" in line for line in lines):
                    continue
                if isinstance(node, ast.Import):
                    yield alias.name, "", node.lineno
                elif module := self._origin(node):
                    yield module, alias.name.strip("*"), node.lineno

    def imports(
        self, body: Iterable[ast.AST], runs: Runs, instead_of: tuple[str, ...]
    ) -> Iterator[Import]:
        unsure = Runs.SOMETIMES if runs is Runs.ALWAYS else runs
        for node in body:
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                named = (n for n in self._named(node) if n[0].partition(".")[0] not in _STANDARD)
                yield from (Import(*each, runs, instead_of) for each in named)
            elif isinstance(node, ast.If) and (truth := self._truth(node.test)) is not None:
                yield from self.imports(node.body if truth else node.orelse, runs, instead_of)
            elif isinstance(node, ast.Try):
                yield from self._in_try(node, runs, instead_of)
            elif isinstance(node, ast.With):
                is_guard = any(_ABOUT_IMPORTS.search(ast.unparse(each)) for each in node.items)
                yield from self.imports(node.body, Runs.GUARDED if is_guard else runs, instead_of)
            elif not isinstance(node, ast.expr):
                inner = runs if isinstance(node, ast.ClassDef) else unsure
                yield from self.imports(ast.iter_child_nodes(node), inner, instead_of)

    def _in_try(self, node: ast.Try, runs: Runs, instead_of: tuple[str, ...]) -> Iterator[Import]:
        guards = [h for h in node.handlers if not h.type or _CATCHES.search(ast.unparse(h.type))]
        within = Runs.GUARDED if guards else runs
        yield from self.imports([*node.body, *node.orelse], within, instead_of)
        yield from self.imports(node.finalbody, runs, instead_of)
        tried = tuple(module for each in node.body for module, _, _ in self._named(each))
        others = tuple(each for each in tried if each.partition(".")[0] not in _STANDARD)
        for handler in node.handlers:
            if handler in guards and others:
                yield from self.imports(handler.body, runs, others)
            else:
                yield from self.imports([handler], runs, instead_of)

    def defined(self, tree: ast.Module) -> Iterator[str]:
        """Name all that a package may define, other than by importing a module of its own."""
        for node in ast.walk(tree):
            if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
                yield node.name
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                yield node.id
            elif isinstance(node, ast.Import):
                yield from (each.asname or each.name.partition(".")[0] for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                is_own = self._origin(node) == ".".join(self._package)
                names = (each.asname or each.name for each in node.names)
                yield from (n for n, each in zip(names, node.names) if not is_own or n != each.name)
