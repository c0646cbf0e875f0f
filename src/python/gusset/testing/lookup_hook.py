"""Notes what a test looks for, in every Python process that it starts.

A .pth file in the test's environment imports this, so it needs nothing of Gusset and little else.
It finds nothing and refuses nothing: the backend holds the notes against what the stack and the
repository have, which must stay out of the test's key.
"""

import os
import sys
from os import close, fsdecode, getcwd, write  # By name, since tests replace these in `os`.
from os import open as open_file
from os.path import join, normpath
from types import FrameType

VARIABLE = "GUSSET_LOOKUPS"  # The file of notes, the sandbox and the source roots, a line each.

_APPEND = os.O_WRONLY | os.O_APPEND
_SITE = os.path.dirname(__file__)
_STDLIB = os.path.dirname(os.__file__)
_PATTERNS = {
    "os.listdir": "*",
    "os.scandir": "*",
    "os.walk": "**/*",
    "glob.glob": "{}",
    "pathlib.Path.glob": "{}",
    "pathlib.Path.rglob": "**/{}",
}
# The events with which a test reaches for what a sandbox may hide.
_PROGRAMS = ("subprocess.Popen", "gusset.which")
_HOSTS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect")
_THIS_HOST = ("localhost", "sandbox", "127.", "::", "0.0.0.0")
_METADATA = ("importlib.metadata", "importlib_metadata")
_IMPORT_SYSTEM = ("importlib._", "_frozen_importlib")
_PYTEST = ("_pytest", "pluggy")


class _Notes:
    __name__ = "Lookups"  # Python's own finders are classes, and some code expects a name.

    def __init__(self, file: str, sandbox: str) -> None:
        self._file, self._sandbox = file, sandbox
        self._path = os.environ.get("PATH", "").split(":")
        self._noted: set[tuple[str, str]] = set()

    def _note(self, kind: str, value: str) -> None:
        if (kind, value) in self._noted:
            return
        self._noted.add((kind, value))
        try:
            descriptor = open_file(self._file, _APPEND)
            write(descriptor, f"{kind} {value}\0".encode(errors="replace"))
            close(descriptor)
        except OSError:  # The test has ended, or this process has given up its rights.
            pass

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """Note a module. This is the last finder, so it is asked only for what the others lack."""
        self._note("module", name)

    def find_distributions(self, context: object = None) -> tuple[()]:
        if name := getattr(context, "name", None):
            self._note("distribution", name)
            return ()
        frame, group = sys._getframe(1), None
        while frame.f_back and _module(frame).startswith(_METADATA):
            if frame.f_code.co_name == "entry_points":
                group = frame.f_locals.get("params", {}).get("group")
            frame = frame.f_back
        if group:
            self._note("group", group)
        elif not _module(frame).startswith(_PYTEST):  # Every slice has all of pytest's plugins.
            self._note("installed", "")
        return ()

    def listed(self, event: str, arguments: tuple[object, ...]) -> None:
        start, pattern = arguments[0] or ".", _PATTERNS[event].format(*arguments[1:])
        if event == "glob.glob":
            start, pattern = ".", fsdecode(start)
        if not isinstance(start, (str, bytes, os.PathLike)):
            return
        directory = normpath(join(getcwd(), fsdecode(start)))
        frame = sys._getframe(2)
        caller = _module(frame)
        if f"{directory}/".startswith(f"{_SITE}/"):
            if caller != "site" and not caller.startswith((*_METADATA, *_PYTEST, *_IMPORT_SYSTEM)):
                self._note("installed", directory[len(_SITE) + 1 :].replace("/", "."))
        elif caller == "pkgutil":
            self._in_sandbox("package", directory)
        else:
            while frame.f_back and frame.f_code.co_filename.startswith((_STDLIB, "<frozen")):
                if event.startswith("os.") and frame.f_code.co_name not in ("iterdir", "walk"):
                    return  # It is a step of a glob, an import or a copy.
                frame = frame.f_back
            if frame.f_code.co_filename.startswith(self._sandbox):
                self._in_sandbox("glob", normpath(join(directory, pattern)))

    def reached(self, event: str, arguments: tuple[object, ...]) -> None:
        if event in _PROGRAMS:
            frame = sys._getframe(2)
            while frame.f_back and _module(frame) in ("subprocess", "__main__"):
                frame = frame.f_back
            if _module(frame) == "ctypes.util":  # Once ldconfig has failed it, it tries compilers.
                if frame.f_code.co_name == "_findLib_gcc":
                    self._note("library", f"lib{frame.f_locals['name']}")
                return
            name = fsdecode(arguments[0])  # type: ignore[arg-type]
            if "/" not in name and not any(os.access(join(p, name), os.X_OK) for p in self._path):
                self._note("program", name)
            return
        is_inet = event == "socket.connect" and isinstance(arguments[1], tuple)
        host = arguments[1][0] if is_inet else arguments[0]  # type: ignore[index]
        if host and isinstance(host, str) and not host.startswith(_THIS_HOST):
            self._note("host", host)

    def _in_sandbox(self, kind: str, path: str) -> None:
        if f"{path}/".startswith(f"{self._sandbox}/"):
            self._note(kind, path[len(self._sandbox) + 1 :])


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _settings() -> str:
    """Read the hook's variable, from an ancestor if this process was started without it."""
    if VARIABLE in os.environ:
        return os.environ[VARIABLE]
    pid = os.getppid()
    try:
        while True:
            with open(f"/proc/{pid}/environ", "rb") as file:
                found = (b"\0" + file.read()).partition(f"\0{VARIABLE}=".encode())[2]
            if found:
                return fsdecode(found.partition(b"\0")[0])
            with open(f"/proc/{pid}/stat", "rb") as file:
                pid = int(file.read().rpartition(b")")[2].split()[1])
    except OSError:
        return ""


def install() -> None:
    if any(isinstance(finder, _Notes) for finder in sys.meta_path) or not (found := _settings()):
        return
    file, sandbox, *roots = found.split("\n")
    # Your own code is there whatever PYTHONPATH has become, as it is once installed.
    at = sys.path.index(_SITE)
    sys.path[at:at] = [root for root in roots if root not in sys.path]
    notes = _Notes(file, sandbox)
    sys.meta_path.append(notes)
    if finder := sys.path_importer_cache.get(_SITE):  # Some code asks the path's finders directly.
        find = finder.find_spec
        finder.find_spec = lambda name, target=None: find(name, target) or notes.find_spec(name)  # type: ignore[method-assign,func-returns-value]

    handlers = dict.fromkeys(_PATTERNS, notes.listed)
    if "GUSSET_SANDBOX" in os.environ:
        handlers.update(dict.fromkeys((*_PROGRAMS, *_HOSTS), notes.reached))

    def audit(event: str, arguments: tuple[object, ...]) -> None:
        if event in handlers:
            try:  # noqa: SIM105 (contextlib is slow to import)
                handlers[event](event, arguments)
            except Exception:  # It would be raised in the test, as if by the call itself.
                pass

    sys.addaudithook(audit)
