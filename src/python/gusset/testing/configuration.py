"""Reading pytest's settings, and keeping it from those outside the repository."""

import argparse
import configparser
import os
import posixpath
import shlex
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from gusset.errors import GussetError
from gusset.model.tests.collection import (
    ONLY_FOR_PYTEST,
    SETTINGS_FILES,
    Collection,
    CollectionRequest,
)
from gusset.store.context import Context

_MALFORMED = (configparser.Error, argparse.ArgumentError, ValueError, TypeError, AttributeError)


def hide_above(repository: Path) -> None:
    """Stop pytest's search for settings at the test's copy, since anybody can write above that."""
    above = (each / name for each in repository.parents for name in (*SETTINGS_FILES, "setup.py"))
    own = filter(Path.is_file, map(repository.joinpath, SETTINGS_FILES))
    with suppress(*_MALFORMED):  # Then pytest stops there too.
        if any(map(os.path.lexists, above)) and all(_settings_in(path) is None for path in own):
            (repository / "pytest.ini").touch()


def read_collection(context: Context, request: CollectionRequest) -> Collection:
    try:
        for path in request.paths:
            if (settings := _settings_in(Path(path))) is not None:
                return _collection(posixpath.dirname(path), settings)
        return Collection()
    except _MALFORMED as error:
        raise GussetError(
            f"pytest's settings in {path} are malformed: {error}. Correct them, or if that is a "
            "template, add its directory to `pants_ignore`."
        ) from None


def _settings_in(path: Path) -> dict[str, Any] | None:
    """Read a file's settings. Returns None if pytest would pass it over."""
    text, table = path.read_text("utf-8-sig"), None
    if path.suffix == ".toml":
        document = tomllib.loads(text)
        table = (document if path.name in ONLY_FOR_PYTEST else document.get("tool", {})).get(
            "pytest"
        )
        table = table and table.get("ini_options", table)
    else:
        parser = configparser.RawConfigParser(strict=False)
        parser.read_string(text)
        if parser.has_section(section := "tool:pytest" if path.suffix == ".cfg" else "pytest"):
            table = dict(parser[section])
    return {} if table is None and path.name in ONLY_FOR_PYTEST else table


def _collection(root: str, settings: dict[str, Any]) -> Collection:
    def words(name: str) -> tuple[str, ...]:
        value = settings.get(name, ())
        return tuple(shlex.split(value) if isinstance(value, str) else map(str, value))

    def lines(name: str) -> list[str]:
        value = settings.get(name, ())
        listed = value.splitlines() if isinstance(value, str) else value
        return [line.strip() for line in listed if line.strip()]

    return Collection(
        root,
        tuple(map(posixpath.normpath, words("testpaths"))),
        words("python_files") or Collection.python_files,
        words("norecursedirs") or Collection.norecursedirs,
        markers=tuple(
            line.partition(":")[0].partition("(")[0].strip() for line in lines("markers")
        ),
    ).with_arguments([*words("addopts"), *(f"-W{line}" for line in lines("filterwarnings"))])
