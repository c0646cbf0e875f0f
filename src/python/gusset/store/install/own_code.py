"""Compiling the user's own code before it is shipped, in parts, so that an edit redoes only one."""

import json
import re
import subprocess
import zlib
from pathlib import Path

from gusset.files import sha256_of
from gusset.model import codec
from gusset.model.stacks.pins import Interpreter
from gusset.store import parallel
from gusset.store.context import Context
from gusset.store.install import bytecode
from gusset.store.install.interpreters import ensure_interpreter
from gusset.store.install.wheels import File

# It runs on the stack's Python, whose grammar may be older or newer than Gusset's.
_CHECK = """\
import json, sys
for name in json.load(sys.stdin):
    try:
        compile(open(name, "rb").read(), name, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        print(f"{name}:{getattr(error, 'lineno', 1)}: {getattr(error, 'msg', error)}")
"""
_PARTS = 16


def bytecode_of(context: Context, python: Interpreter, tree: Path) -> list[File]:
    sources, parts = bytecode.sources_in(tree), dict[int, dict[str, str]]()
    for name in sources:
        parts.setdefault(zlib.crc32(name.encode()) % _PARTS, {})[name] = sha256_of(tree / name)

    def compiled(hashes: dict[str, str]) -> list[File]:
        def make(path: Path) -> None:
            part = {name: sources[name] for name in hashes}
            bytecode.compile_sources(ensure_interpreter(context, python), part, path)

        key = codec.digest(python.key, hashes)
        return bytecode.files_in(context.store.ensure("own-bytecode", key, make))

    files = (file for part in parallel.each(compiled, list(parts.values())) for file in part)
    return sorted(files, key=lambda file: file.path)


def warn_of_syntax_errors(context: Context, python: Interpreter, tree: Path, address: str) -> None:
    """Warn of each .py file that does not compile. It is no error, as it may be a template."""
    if not tree.exists():
        return
    compiled = {_source_of(file.path) for file in bytecode_of(context, python, tree)}
    if names := sorted(bytecode.sources_in(tree).keys() - compiled):
        command = [str(ensure_interpreter(context, python)), "-IBS", "-Xutf8", "-c", _CHECK]
        report = subprocess.check_output(command, input=json.dumps(names), cwd=tree, text=True)
        for line in report.splitlines():
            context.progress.warn(
                f"{address} ships a file that Python {python.minor_version} cannot import: {line}"
            )


def _source_of(cached: str) -> str:
    return re.sub(r"__pycache__/([^/]*)\.[\w-]+\.pyc$", r"\1.py", cached)
