"""Reads the imports of the code that is about to ship."""

import zipfile
from pathlib import Path

from gusset.files import read_directory
from gusset.inference.import_statements import parse
from gusset.model.images.imports import MODULES, ImportsRequest, Module
from gusset.store.context import Context


def read(context: Context, request: ImportsRequest) -> tuple[Module, ...]:
    files = read_directory(Path(MODULES))
    for path in context.built.glob("*.whl") if context.built else ():
        with zipfile.ZipFile(path) as wheel:
            files |= {name: wheel.read(name) for name in wheel.namelist() if name.endswith(".py")}
    return tuple(parse(path, content, request.python) for path, content in sorted(files.items()))
