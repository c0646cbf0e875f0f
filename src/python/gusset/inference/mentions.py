"""Finding the modules and files that Python code names, in its syntax tree.

A string counts only if all of it is a name or a path, so a comment or a sentence never does.
"""

from __future__ import annotations

import ast
import re
import shlex
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from gusset.model.mentions import Mentions

_NAME = r"[^\W\d]\w*"
_DOTTED = re.compile(rf"({_NAME}(?:\.{_NAME})+|{_NAME}(?=:))(?::{_NAME}[\w.]*)?")
_PREFIX = re.compile(rf"({_NAME}(?:\.{_NAME})*)\.(?:$|\w*(?:_$|[{{%]))")
_FILE_NAME = re.compile(
    r".*\.(py|ya?ml|jsonl?|toml|ini|cfg|gin|txt|csv|md|log|pth?|np[yz]|pkl|bin)"
)
_PATH = re.compile(r"[\w./*{}@+-]*(/|\.\w)[\w./*{}@+-]*")
_NAMES_A_PATH = re.compile(r"(?i).*(path|dir|directory|file|folder|root)s?")

# Functions, by their last name.
_IMPORTING = {"import_module", "__import__", "spec_from_file_location"}
_LISTING_MODULES = {"iter_modules", "walk_packages"}
_READING_RESOURCES = {"files", "get_data", "read_text", "read_binary", "open_text", "open_binary"}
_TAKING_A_MODULE = {*_IMPORTING, *_READING_RESOURCES, "find_spec", "run_module", "resolve_name"}
_WALKING = {"rglob", "walk", "iterdir", "listdir", "scandir"}
_TAKING_A_PATH = {*_WALKING, "join", "joinpath", "Path", "open", "glob", "with_name"}
_TAKING_A_COMMAND = {"system", "run", "call", "check_call", "check_output", "Popen"}
_NAMING_A_MARK = {"add_marker", "addinivalue_line"}
_CATCHING_IMPORTS = {"ImportError", "ModuleNotFoundError"}


def in_python(source: bytes, package: str) -> Mentions | None:
    """Read a module of `package`. Returns None if this Python cannot parse it."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None
    found = _Reader(source, package).read(tree)
    if b"mark" not in source:
        return found
    marks = set(_marks(tree))
    return replace(
        found,
        marks=tuple(sorted({name for name, _ in marks})),
        conditional_marks=tuple(sorted(name for name, is_conditional in marks if is_conditional)),
    )


def _marks(tree: ast.Module) -> Iterator[tuple[str, bool]]:
    """Yield each use of one of pytest's marks, and whether its case is made conditionally."""
    pending: list[tuple[ast.AST, bool]] = [(tree, False)]
    while pending:
        node, is_conditional = pending.pop()
        if isinstance(node, ast.Attribute) and _last_name(node.value) == "mark":
            yield node.attr, is_conditional
        elif isinstance(node, ast.Call) and _last_name(node.func) in _NAMING_A_MARK and node.args:
            is_conditional = False  # The case exists either way.
            yield re.split(r"[:(]", _text(node.args[-1]))[0].strip(), False
        is_conditional |= isinstance(node, (ast.If, ast.IfExp, ast.Try))
        pending += ((child, is_conditional) for child in ast.iter_child_nodes(node))


def module_in(text: str) -> str:
    """Return the module or attribute that all of a string names, as `a.b` or `a:f` does."""
    match = _DOTTED.fullmatch(text)
    return match[1] if match and not _FILE_NAME.fullmatch(text) else ""


def modules_in_command(words: Sequence[str]) -> Iterator[str]:
    """Yield the modules that a command runs with -m, or as scripts."""
    for before, word in zip(["", *words], words):
        if before == "-m":
            yield word
        elif word.endswith(".py"):
            yield _fixed_part(word[:-3].replace("$", "{")).replace("/", ".")


class _Reader:
    def __init__(self, source: bytes, package: str) -> None:
        self._package = package.split(".") if package else []
        lines = source.splitlines() if b"pants: no-infer-dep" in source else []
        self._waived = {n for n, line in enumerate(lines, 1) if b"pants: no-infer-dep" in line}
        self._imports: dict[str, tuple[int, bool]] = {}
        self._modules, self._paths, self._prefixes = set[str](), set[str](), set[str]()
        self._inspected = set[str]()  # Names whose `__path__` or the like it reads.
        self._imports_by_pattern = self._walks = False

    def read(self, tree: ast.Module) -> Mentions:
        pending: list[tuple[ast.AST, bool]] = [(tree, False)]
        while pending:
            node, is_guarded = pending.pop()
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                continue  # A docstring.
            if getattr(node, "lineno", 0) not in self._waived:
                self._note(node, is_guarded)
            guarded = node.body if isinstance(node, ast.Try) and _catches_imports(node) else ()
            pending += ((c, is_guarded or c in guarded) for c in ast.iter_child_nodes(node))
        by_pattern = self._imports_by_pattern
        return Mentions(
            tuple((name, *self._imports[name]) for name in sorted(self._imports)),
            tuple(sorted(self._modules - {""})),
            tuple(sorted(self._prefixes)) if by_pattern else (),
            tuple(sorted(self._inspected)) if by_pattern else (),
            tuple(sorted(set(map(_fixed_part, self._paths)) - {""})),
            self._walks,
        )

    def _note(self, node: ast.AST, is_guarded: bool) -> None:
        if isinstance(node, ast.Name):
            if node.id in ("__path__", "__package__", "__file__"):
                self._prefixes.add(".")
        elif isinstance(node, ast.Attribute):
            if node.attr in ("__path__", "__name__", "__file__"):
                self._inspected.add(_last_name(node.value))
        elif isinstance(node, ast.Constant):
            if isinstance(node.value, str):
                self._note_string(node.value)
        elif isinstance(node, ast.Call):
            self._note_call(node)
        elif isinstance(node, (ast.List, ast.Tuple)):
            self._modules.update(modules_in_command(list(map(_text, node.elts))))
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
            self._paths.add(_text(node))
        elif isinstance(node, ast.Assign):
            self._note_assignment(_last_name(node.targets[0]), node.value)
        elif isinstance(node, ast.Import):
            for alias in node.names:
                self._note_import(alias.name, node.lineno, is_guarded)
        elif isinstance(node, ast.ImportFrom):
            above = self._package[: len(self._package) + 1 - node.level] if node.level else []
            for alias in node.names:
                name = ".".join(filter(None, [*above, node.module, alias.name.strip("*")]))
                self._note_import(name, node.lineno, is_guarded)

    def _note_import(self, name: str, line: int, is_guarded: bool) -> None:
        """Keep a name's first import that is not guarded, or else its first."""
        known = self._imports.get(name)
        if name and (not known or (is_guarded, line) < known[::-1]):
            self._imports[name] = (line, is_guarded)

    def _note_string(self, text: str) -> None:
        if len(text) > 300:
            return
        self._modules.add(module_in(text))
        self._walks |= text.startswith(("*/", "**/")) or "/**/" in text
        if _PATH.fullmatch(text):
            self._paths.add(text)
        if prefix := _PREFIX.match(text):
            self._prefixes.add(prefix[1])

    def _note_call(self, call: ast.Call) -> None:
        function = _last_name(call.func)
        first = _text(call.args[0]) if call.args else ""
        self._walks |= function in _WALKING
        if function in _TAKING_A_PATH:
            self._paths.add("/".join(map(_text, call.args)))
        if function in _TAKING_A_COMMAND:
            with suppress(ValueError):
                self._modules.update(modules_in_command(shlex.split(first)))
        if function in ("importorskip", "__import__") and re.fullmatch(r"\w[\w.]*", first):
            self._note_import(first, call.lineno, is_guarded=function == "importorskip")
        if function in _TAKING_A_MODULE and re.fullmatch(r"\w[\w.]*", first):
            self._modules.add(first)
            if function in _READING_RESOURCES:
                self._paths.add(first.replace(".", "/"))
        elif function in _IMPORTING or function in _LISTING_MODULES:
            self._imports_by_pattern = True
            names = (node.id for node in ast.walk(call) if isinstance(node, ast.Name))
            if first.startswith(".") or "__name__" in names:
                self._prefixes.add(".")

    def _note_assignment(self, name: str, value: ast.expr) -> None:
        if name == "pytest_plugins":
            listed = value.elts if isinstance(value, (ast.List, ast.Tuple)) else [value]
            self._modules.update(map(_text, listed))
        elif isinstance(value, ast.Constant) and _NAMES_A_PATH.fullmatch(name):
            self._paths.add(_text(value))


def _last_name(node: ast.expr) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", None) or ""


def _text(node: ast.expr) -> str:
    """Spell out a string, or a path that `/` joins, with `{}` for each part that is not known."""
    parts = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        parts.append(_text(node.right))
        node = node.left
    if isinstance(node, ast.JoinedStr):
        start = "".join(map(_text, node.values))
    else:
        start = node.value if isinstance(node, ast.Constant) and type(node.value) is str else "{}"
    return "/".join([start, *reversed(parts)])


def _catches_imports(node: ast.Try) -> bool:
    kinds = (kind for handler in node.handlers if handler.type for kind in ast.walk(handler.type))
    return any(getattr(kind, "id", "") in _CATCHING_IMPORTS for kind in kinds)


def _fixed_part(path: str) -> str:
    """Cut off a path's start, up to an unknown directory, and all from its first wildcard on."""
    parts = path.split("/")
    while parts and (parts[0] in ("", ".", "..") or "{" in parts[0]):
        del parts[0]
    end = next((n for n, part in enumerate(parts) if not re.fullmatch(r"[^*{}]+", part)), None)
    return "/".join(parts[:end])
