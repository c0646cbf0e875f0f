"""Parses the repository's code, on a newer Python than Pants's."""

import zipfile
from pathlib import Path

from gusset.files import read_directory
from gusset.inference.import_statements import parse
from gusset.inference.mentions import in_python
from gusset.model.images.imports import MODULES, ImportsRequest, Module
from gusset.model.mentions import SOURCE, Mentions, ParseRequest
from gusset.store.context import Context


def read(context: Context, request: ImportsRequest) -> tuple[Module, ...]:
    files = read_directory(Path(MODULES))
    for path in context.built.glob("*.whl") if context.built else ():
        with zipfile.ZipFile(path) as wheel:
            files |= {name: wheel.read(name) for name in wheel.namelist() if name.endswith(".py")}
    return tuple(parse(path, content, request.python) for path, content in sorted(files.items()))


def read_mentions(context: Context, request: ParseRequest) -> Mentions | None:
    return in_python(Path(SOURCE).read_bytes(), request.package)
