"""Finding the modules that a configuration file or a shell script names, as in `_target_: a.B`."""

import configparser
import shlex
from collections.abc import Iterator
from contextlib import suppress

import yaml

from gusset.inference.mentions import module_in, modules_in_command

_YAML, _INI = (".yaml", ".yml", ".json"), (".ini", ".cfg")
# In these, a comment starts with # and a sentence is in quotes.
_WORDS = (".toml", ".gin", ".jsonnet", ".conf", ".sh")
SUFFIXES = (*_YAML, *_INI, *_WORDS)


def modules_in(path: str, content: bytes) -> set[str]:
    """A malformed file, such as a template, counts as far as it can be read."""
    values: list[str] = []
    with suppress(yaml.YAMLError, configparser.Error, ValueError):
        for value in _values(path, content):
            values.append(value)
    return {*map(module_in, values), *modules_in_command(values)} - {""}


def _values(path: str, content: bytes) -> Iterator[str]:
    if path.endswith(_YAML):
        events = yaml.parse(content, yaml.CSafeLoader)
        yield from (event.value for event in events if isinstance(event, yaml.ScalarEvent))
    elif path.endswith(_INI):
        yield from ini_values(content.decode("utf-8-sig"))
    else:
        lexer = shlex.shlex(content.decode("utf-8-sig"), posix=True)
        lexer.whitespace_split = True
        lexer.whitespace += "=,;@()[]"
        yield from lexer


def ini_values(text: str) -> Iterator[str]:
    """Yield each line of each value."""
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    for section in parser.values():
        yield from (line for value in section.values() for line in value.splitlines())
