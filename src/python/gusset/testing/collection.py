"""Reading the settings with which pytest finds a project's tests."""

import configparser
import posixpath
import re
import shlex
from dataclasses import replace
from typing import Any

from gusset.errors import GussetError
from gusset.model.tests.collection import Collection, CollectionRequest
from gusset.stacks.reading.toml_files import entry, parse_toml
from gusset.store.context import Context


def read_collection(context: Context, request: CollectionRequest) -> Collection:
    path, text = request.path, request.text
    try:
        settings = _settings(path, text)
        words = {
            name: tuple(shlex.split(value) if isinstance(value, str) else map(str, value))
            for name in ("addopts", "testpaths", "python_files", "norecursedirs")
            if (value := settings.get(name))
        }
    except (configparser.Error, ValueError, TypeError) as error:
        raise GussetError(
            f"pytest's settings in {path} are malformed: {error}. Correct them."
        ) from None
    flags = words.get("addopts", ())
    ignored = re.findall(r"(?m)^--ignore(?:-glob)?[=\n](.+)", "\n".join(flags))
    testpaths = tuple(map(posixpath.normpath, words.get("testpaths", ())))
    texts = re.findall(r"(?m)^--doctest-glob[=\n](.+)", "\n".join(flags))
    found = Collection(
        posixpath.dirname(path),
        testpaths,
        doctest_texts=(*texts, *(each for each in testpaths if each.endswith((".rst", ".txt")))),
        ignored=tuple(map(posixpath.normpath, ignored)),
        has_doctests="--doctest-modules" in flags,
    )
    return replace(
        found,
        python_files=words.get("python_files", found.python_files),
        norecursedirs=words.get("norecursedirs", found.norecursedirs),
    )


def _settings(path: str, text: str) -> dict[str, Any]:
    if path.endswith(".toml"):
        section = "tool.pytest" if path.endswith("pyproject.toml") else "pytest"
        table = entry(path, parse_toml(path, text), section, dict)
        return entry(path, table, "ini_options", dict) or table
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    section = "tool:pytest" if path.endswith("setup.cfg") else "pytest"
    return dict(parser[section]) if parser.has_section(section) else {}
