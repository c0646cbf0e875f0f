"""Reading a project's declaration without its build backend, and so with no network."""

import ast
import configparser
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import tomllib

from gusset.inference.configuration import ini_values
from gusset.model.mentions import Declaration, DeclarationRequest
from gusset.store.context import Context

_ENTRY_POINT = re.compile(r"\s*[\w.-]+\s*=\s*([A-Za-z_][\w.]*)\s*(:\s*[\w.]+\s*)?(\[.*\])?\s*")
_REQUIREMENT = re.compile(r"\s*([\w.-]+)\s*($|[\[(<>=!~@;])")
_TABLES_OF_ENTRY_POINTS = {"scripts", "gui-scripts", "entry-points", "plugins"}


def read_declaration(_: Context, request: DeclarationRequest) -> Declaration:
    lines: list[str] = []
    for path in map(Path, request.paths):
        # The project's build will say what is wrong with a malformed file.
        with suppress(SyntaxError, ValueError, configparser.Error):
            lines += (line for value in _strings(path) for line in value.splitlines())
    return Declaration(
        tuple(sorted({match[1] for match in map(_ENTRY_POINT.fullmatch, lines) if match})),
        tuple(sorted({match[1] for match in map(_REQUIREMENT.match, lines) if match})),
    )


def _strings(path: Path) -> Iterator[str]:
    if path.suffix == ".toml":
        yield from _in_toml(tomllib.loads(path.read_text("utf-8-sig")), ())
    elif path.suffix == ".cfg":
        yield from ini_values(path.read_text("utf-8-sig"))
    else:
        nodes = ast.walk(ast.parse(path.read_bytes()))
        constants = (node for node in nodes if isinstance(node, ast.Constant))
        yield from (node.value for node in constants if isinstance(node.value, str))


def _in_toml(value: object, keys: tuple[str, ...]) -> Iterator[str]:
    """Yield keys and strings, and each entry point as setup.py would have it."""
    if isinstance(value, dict):
        yield from value
        for key, item in value.items():
            yield from _in_toml(item, (*keys, key))
    elif isinstance(value, list):
        for item in value:
            yield from _in_toml(item, keys)
    elif isinstance(value, str):
        yield f"name = {value}" if _TABLES_OF_ENTRY_POINTS.intersection(keys) else value
