"""Finding syntax errors in the user's own code before it is shipped."""

import json
import subprocess
from pathlib import Path

from gusset.files import sha256_of, walk
from gusset.model import codec
from gusset.model.pins import Interpreter
from gusset.store.context import Context
from gusset.store.interpreters import ensure_interpreter

# It runs on the stack's Python, whose grammar may be older or newer than Gusset's.
_CHECK = """\
import json, sys
for name in json.load(sys.stdin):
    try:
        compile(open(name, "rb").read(), name, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        print(f"{name}:{getattr(error, 'lineno', 1)}: {getattr(error, 'msg', error)}")
"""


def warn_of_syntax_errors(context: Context, python: Interpreter, tree: Path, address: str) -> None:
    """Warn of each .py file that does not compile. It is no error, as it may be a template."""
    sources = [path for path in walk(tree) if path.suffix == ".py"] if tree.exists() else []
    hashes = {str(path.relative_to(tree)): sha256_of(path) for path in sources}

    def check(path: Path) -> None:
        command = [str(ensure_interpreter(context, python)), "-IBS", "-Xutf8", "-c", _CHECK]
        names = json.dumps(list(hashes)).encode()
        result = subprocess.run(command, input=names, cwd=tree, capture_output=True, check=True)
        path.write_bytes(result.stdout)

    if hashes:
        report = context.store.ensure("syntax", codec.digest(_CHECK, python.key, hashes), check)
        for line in report.read_text().splitlines():
            context.progress.warn(
                f"{address} ships a file that Python {python.minor_version} cannot import: {line}"
            )
