"""Notes the paths that a build's Python reads or misses. A .pth file starts it in each process.

A backend opens a file once to copy it. So an open by the project's own code is noted twice.
"""

import os
import sys
from typing import Any

VARIABLE = "GUSSET_OPENED"  # It names the file of notes.

_STDLIB, _SITE = os.path.dirname(os.__file__), os.path.dirname(__file__)


def _is_by_a_tool() -> bool:
    frame = sys._getframe(1).f_back
    while frame and frame.f_code.co_filename.startswith((_STDLIB, "<frozen")):
        if frame.f_globals.get("__name__") in ("shutil", "zipfile"):
            return True
        frame = frame.f_back
    return bool(frame and frame.f_code.co_filename.startswith(_SITE))


def install() -> None:
    if VARIABLE not in os.environ or os.stat.__module__ == __name__:
        return
    log, stat = os.open(os.environ[VARIABLE], os.O_WRONLY | os.O_APPEND), os.stat

    def note(path: Any, times: int = 1, end: str = "") -> None:
        if not isinstance(path, int):
            try:  # noqa: SIM105 (contextlib is slow to import)
                os.write(log, os.fsencode(f"{os.path.abspath(os.fsdecode(path))}{end}\0") * times)
            except OSError:
                pass

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not arguments[2] & os.O_WRONLY:
            note(arguments[0], 1 if _is_by_a_tool() else 2)
        elif event in ("os.listdir", "os.scandir") and arguments[0]:
            note(arguments[0], end="/")

    def noting_stat(path: Any, **options: Any) -> os.stat_result:
        try:
            return stat(path, **options)
        except FileNotFoundError:
            note(path, end="/")  # So that it does not count as an open.
            raise

    for functions in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        functions.add(noting_stat)
    os.stat = noting_stat
    sys.addaudithook(audit)
