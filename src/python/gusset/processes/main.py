"""Reads a request, calls its handler and writes the result.

Run as: main.py HANDLER HANDOFF_DIRECTORY REQUEST_FILE
"""

import gc
import os
import pkgutil
import sys
import traceback
import typing
from pathlib import Path

if __name__ == "__main__":
    gc.disable()  # Imports make many objects and no garbage.
    sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from gusset.errors import exit_status
from gusset.model import codec, handoff
from gusset.model.requests import BUILT_WHEELS, RESULT_FILE, START_AGAIN, StartAgain
from gusset.store.context import Context
from gusset.store.layout import Store
from gusset.store.network.machine import Machine
from gusset.store.progress import Progress
from gusset.store.repairs import repairing


class _ProgressInPants(Progress):
    """Appends to files that the backend follows, since Pants holds back a process's output."""

    def __init__(self, directory: Path) -> None:
        log = (directory / handoff.PROGRESS_FILE).open("ab", 0)
        super().__init__(lambda line: log.write(line.encode()))
        self._warnings = (directory / handoff.WARNINGS_FILE).open("ab", 0)

    def warn(self, message: str) -> None:
        self._warnings.write(f"{message}\n".encode())


def main(name: str, directory: Path, request_file: Path) -> int:
    # A handler may change directory, even while its threads use these.
    directory, request_file = directory.absolute(), request_file.absolute()
    result_file = Path(RESULT_FILE).absolute()
    settings = codec.loads(handoff.Settings, (directory / handoff.SETTINGS_FILE).read_text())
    context = Context(
        Store(Path(settings.store), notes=directory),
        Machine(**vars(settings.machine)),
        _ProgressInPants(directory),
        request_file.with_name(BUILT_WHEELS),
    )
    handler = pkgutil.resolve_name(name)
    request = codec.loads(typing.get_type_hints(handler)["request"], request_file.read_text())
    gc.freeze()
    gc.enable()
    try:
        result = repairing(context, lambda: handler(context, request))
    except StartAgain:
        return START_AGAIN
    if result is not None:
        result_file.parent.mkdir(exist_ok=True)
        result_file.write_text(codec.dumps(result))
    return 0 if request.is_cacheable(result) else 1


def answer(arguments: list[str]) -> int:
    """Answer a request, and return the exit status. The caller must end with `os._exit`."""
    name, directory, request_file = arguments
    try:
        status = exit_status(lambda: main(name, Path(directory), Path(request_file)))
    except Exception:
        traceback.print_exc()
        status = 1
    sys.stdout.flush()
    sys.stderr.flush()
    return status


if __name__ == "__main__":
    # py-rattler's threads can crash an interpreter that shuts down in order.
    os._exit(answer(sys.argv[1:]))
