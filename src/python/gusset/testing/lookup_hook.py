"""Notes what a test looks for, in every Python process that it starts.

A .pth file in the test's environment imports this, so it needs nothing of Gusset and little else.
It finds nothing and refuses nothing: the backend holds the notes against what the stack and the
repository have, which must stay out of the test's key. The notes' kinds are those of `Lookups`.
"""

import os
import sys
from _frozen_importlib_external import PathFinder
from os import (
    access,
    close,
    fsdecode,
    getcwd,
    readlink,
    write,
)  # By name, since tests replace these.
from os import open as open_file
from os.path import basename, join, normpath
from types import FrameType

TYPE_CHECKING = False  # typing is slow to import.
if TYPE_CHECKING:
    from typing import Any

VARIABLE = "GUSSET_LOOKUPS"  # The file of notes, the repository's copy and the source roots.

_SITE = os.path.dirname(__file__)
_STDLIB = (os.path.dirname(os.__file__), "<frozen")
_ESCAPES = {ord(letter): f"[{letter}]" for letter in "*?["}

# Audit events. Python has none for the functions of `_STATS`.
_STATS = ("stat", "lstat", "access", "readlink")
_READS = ("os.chdir", "os.chmod", "os.remove", "os.utime", "ctypes.dlopen", "sqlite3.connect")
_MOVES = ("os.rename", "os.link", "os.symlink", "shutil.copytree")
_LISTINGS = {
    "os.listdir": "*",
    "os.scandir": "*",
    "os.walk": "**",
    "os.fwalk": "**",
    "pathlib.Path.walk": "**",
    "pathlib.Path.glob": "{}",
    "pathlib.Path.rglob": "**/{}",
}
_GLOB = "glob.glob/2" if sys.version_info >= (3, 10) else "glob.glob"
_STARTS = ("subprocess.Popen", "os.posix_spawn", "os.exec")
_CONNECTS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect")
_THIS_HOST = ("localhost", "sandbox", "127.", "::", "0.0.0.0")

# Modules, by the start of their names.
_METADATA = ("importlib.metadata", "importlib_metadata")
_IMPORT_SYSTEM = ("importlib._", "_frozen_importlib", "site")
_PYTEST = ("_pytest", "pluggy")
_PATH_LIBRARIES = ("_pytest._py.", "py._path.")
# A test is given all that the first could find. The whole suite's report looks for the second.
# The third lists every module on the path as JAX is imported, to find its plugins' wheels.
_UNHEEDED = ("_pytest.config.findpaths", "coverage.", "jaxlib.plugin_support")


class _Notes:
    __name__ = "Lookups"  # Python's own finders are classes, and some code expects a name.

    def __init__(self, file: str, repository: str, source_roots: list[str]) -> None:
        self._file, self._repository, self._source_roots = file, f"{repository}/", source_roots
        self._programs = os.environ.get("PATH", "").split(":")
        self._noted: set[tuple[str, str]] = set()

    def note(self, kind: str, value: str) -> None:
        if (kind, value) in self._noted:
            return
        self._noted.add((kind, value))
        try:
            descriptor = open_file(self._file, os.O_WRONLY | os.O_APPEND)
            write(descriptor, f"{kind} {value}".replace("\0", "").encode(errors="replace") + b"\0")
            close(descriptor)
        except OSError:  # The test has ended, or this process has given up its rights.
            pass

    def _relative(self, path: "Any") -> "str | None":
        """Return a path from the top of the repository, if it lies within that."""
        text = fsdecode(path)
        absolute = text if text[:1] == "/" else join(getcwd(), text)
        if "/." in absolute or "//" in absolute:
            absolute = normpath(absolute)
        if not f"{absolute}/".startswith(self._repository):
            return None
        return absolute[len(self._repository) :].rstrip("/")

    def note_path(self, kind: str, path: "Any", unless_by: tuple[str, ...] = ()) -> None:
        relative = None if isinstance(path, int) else self._relative(path)
        if not relative or (kind, relative) in self._noted:
            return
        *steps, caller = _callers()
        # These open names from a directory's descriptor, which their events leave out.
        by_descriptor = any(f.f_code.co_name.startswith(("_rmtree", "_fwalk")) for f in steps)
        is_a_step = by_descriptor or any(map(_is_a_glob, steps))
        if not (is_a_step or _module(caller).startswith((*_UNHEEDED, *unless_by))):
            self.note(kind, relative)
            if "/../" in (text := fsdecode(path)):
                self.note_path("directories", text.partition("/../")[0])

    def _note_glob(self, directory: "Any", pattern: str) -> None:
        if relative := self._relative(join(fsdecode(directory).translate(_ESCAPES), pattern)):
            self.note("globs", relative)

    def note_stat(self, path: "Any", was_found: bool) -> None:
        # As it collects, pytest stats every entry that it passes, and looks for packages there.
        is_in_passing = was_found or fsdecode(path).endswith("__init__.py")
        self.note_path("paths", path, _PYTEST if is_in_passing else ())
        if not was_found and any(frame.f_code.co_name == "which" for frame in _callers()[:-1]):
            self._note_program(basename(path))

    # Imports

    def searched(self, name: str, entries: "Any", spec: "Any") -> None:
        """Note the places of the repository that Python searched before it found a module."""
        if not spec:
            self.note("modules", name)
        for entry in map(fsdecode, entries):
            stem = join(entry, name.rpartition(".")[2])
            if spec and spec.origin and spec.origin.startswith((f"{stem}.", f"{stem}/")):
                return
            # Once installed, the source roots would come after all else.
            is_last = entry in self._source_roots and spec and spec.origin
            if not is_last and (relative := self._relative(stem)):
                self.note("imports", relative)
                if not spec and entry not in self._source_roots:
                    self.note("paths", relative)  # It may be a package without an __init__.py.

    def path_hook(self, entry: str) -> "Any":
        """Note a place for modules that is not there. Python's own hooks come before this."""
        _quietly(self.note_path, "paths", entry)
        raise ImportError

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """Find nothing. This is a finder for the sake of `find_distributions`."""

    def find_distributions(self, context: object = None) -> tuple[()]:
        if name := getattr(context, "name", None):
            self.note("distributions", name)
            return ()
        frame, group = sys._getframe(1), None
        while frame.f_back and _module(frame).startswith(_METADATA):
            if frame.f_code.co_name == "entry_points":
                group = frame.f_locals.get("params", {}).get("group")
            frame = frame.f_back
        if group:
            self.note("groups", group)
        elif not _module(frame).startswith(_PYTEST):  # Every slice has all of pytest's plugins.
            self.note("installed", "")
        return ()

    # Audit events

    def opened(self, event: str, path: "Any", *others: "Any") -> None:
        if event == "sqlite3.connect":
            path = fsdecode(path).removeprefix("file:").partition("?")[0]
        self.note_path("paths", path)
        if event == "os.mkdir" or (event == "open" and others[1] & os.O_CREAT):
            self.note_path("directories", join(fsdecode(path), ".."))

    def moved(self, event: str, source: "Any", target: "Any", *_: "Any") -> None:
        if event == "os.symlink":
            source = join(fsdecode(target), "..", fsdecode(source))
        self.note_path("paths", source)
        self._note_glob(source, "**")
        self.opened("os.mkdir", target)

    def globbed(self, event: str, pattern: "Any", _: bool, root: "Any" = None, *__: "Any") -> None:
        if not _module(_callers()[-1]).startswith(_UNHEEDED):
            self._note_glob(root or "", fsdecode(pattern))

    def listed(self, event: str, start: "Any", *arguments: "Any") -> None:
        start = readlink(f"/proc/self/fd/{start}") if isinstance(start, int) else start or "."
        directory = normpath(join(getcwd(), fsdecode(start)))
        is_installed = f"{directory}/".startswith(f"{_SITE}/")
        if not is_installed and (relative := self._relative(directory)) is None:
            return
        *steps, caller = frames = _callers()
        if _module(frames[0]).startswith((*_IMPORT_SYSTEM, *_METADATA)):
            return
        # pip, setuptools and others search the path for distributions with code of their own.
        seeks_metadata = (
            any(word in _module(caller) for word in ("metadata", "pkg_resources"))
            and "-packages/" in caller.f_code.co_filename
            and directory in (*sys.path, getcwd())
        )
        is_by_pytest = _module(caller).startswith(_PYTEST)
        if is_installed:
            if not is_by_pytest:
                self.note("installed", directory[len(_SITE) + 1 :].replace("/", "."))
        elif "glob" not in event and any(map(_is_a_glob, steps)):
            return  # The glob has an event of its own.
        elif _LISTINGS[event] == "*" and any("walk" in f.f_code.co_name for f in steps):
            return  # So has the walk.
        elif is_by_pytest and _LISTINGS[event] == "*":
            self.note("collected", relative or "")
        elif not (seeks_metadata or _module(caller).startswith(_UNHEEDED)):
            self._note_glob(directory, _LISTINGS[event].format(*arguments))

    def started(self, event: str, program: "Any", arguments: "Any" = (), *others: "Any") -> None:
        """Note a program, and take its arguments for paths, since nothing watches native code."""
        if event == "os.system":
            program, arguments = "/bin/sh", ("sh", "-c", program)
        directory = fsdecode(others[0] or "") if event == "subprocess.Popen" else ""
        self.note_path("paths", directory)
        if "/" in (name := fsdecode(program)):
            self.note_path("paths", join(directory, name))
        else:
            self._note_program(name)
        words = [] if basename(name).startswith("python") else list(map(fsdecode, arguments))
        for before, word in zip(words, words[1:]):
            if before == "-C":  # As git, make and tar take their working directory.
                directory = join(directory, word)
                self.note_path("paths", directory)
                continue
            is_script = before.startswith("-") and before.endswith("c")  # As in `bash -ec`.
            patterns = [each for each in _words(word) if each.strip("./*?")] if is_script else []
            value = word.rpartition("=")[2]
            for part, pattern in ((value, value.translate(_ESCAPES)), *zip(patterns, patterns)):
                if 0 < len(part) < 300 and part[0] != "-":
                    self.note_path("paths", join(directory, part))
                    self._note_glob(directory, f"{pattern}/**")

    def _note_program(self, program: "Any") -> None:
        *steps, _ = _callers()
        for frame in (frame for frame in steps if frame.f_code.co_name == "_findLib_gcc"):
            self.note("libraries", f"lib{frame.f_locals['name']}")  # ldconfig has not found it.
        # The standard library does without the programs that it tries.
        if not any(_module(frame) in ("ctypes.util", "platform", "uuid") for frame in steps):
            name = fsdecode(program)
            if not any(access(join(place, name), os.X_OK) for place in self._programs):
                self.note("programs", name)

    def connected(self, event: str, first: "Any", *others: "Any") -> None:
        host = others[0][0] if event == "socket.connect" and type(others[0]) is tuple else first
        if host and isinstance(host, str) and not host.startswith(_THIS_HOST):
            self.note("hosts", host)

    def told(self, event: str, kind: str, text: str) -> None:
        """Note what `pytest_checks.py` says of a failure or a skip."""
        self.note(kind, text if len(text) < 2000 else f"{text[:1000]}\n{text[-1000:]}")

    def named(self, event: str, text: str) -> None:
        """Note all that may be a path in the text of an error."""
        text = text[:10_000] + text[10_000:][-10_000:]
        for word in (*_words(text), *text.split("'"), *text.split('"')):
            if len(word) < 300 and "\n" not in word and ("/" in word or "." in word):
                self.note_path("paths", word.rstrip("."))


class _NotingStat:
    """A function of `os` that notes its path. Like a built-in, it does not bind as a method."""

    def __init__(self, notes: _Notes, name: str) -> None:
        self._notes, self.__name__, self.__wrapped__ = notes, name, getattr(os, name)
        self.__qualname__, self.__module__ = name, "os"

    def __reduce__(self) -> str:
        return self.__name__

    def __call__(self, path: "Any", *arguments: "Any", **options: "Any") -> "Any":
        __tracebackhide__ = True
        result = False
        try:
            result = self.__wrapped__(path, *arguments, **options)
            return result
        finally:
            if options.get("dir_fd") is None:
                _quietly(self._notes.note_stat, path, bool(result))


def _quietly(function: "Any", *arguments: "Any") -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        function(*arguments)
    except Exception:  # It would be raised in the test, as if by the test's own call.
        pass


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _callers() -> list[FrameType]:
    """List the standard library's frames that led here, and last the one that called those."""
    frame, frames = sys._getframe(1), []
    while True:
        if frame.f_globals is not globals():
            frames.append(frame)
            file = frame.f_code.co_filename
            is_standard = file.startswith(_STDLIB) and "-packages/" not in file
            if not (is_standard or _module(frame).startswith(_PATH_LIBRARIES)):
                return frames
        if not frame.f_back:
            return frames or [frame]
        frame = frame.f_back


def _is_a_glob(frame: FrameType) -> bool:
    name = frame.f_code.co_name
    return name in ("glob", "rglob", "_iglob", "select_wildcard", "select_recursive")


def _words(text: str) -> list[str]:
    return text.translate(dict.fromkeys(b"'\"`:;,=|&<>()[]{}", " ")).split()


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
    file, repository, *roots = found.split("\n")
    # Your own code is there whatever PYTHONPATH has become, as it is once installed.
    at = sys.path.index(_SITE)
    sys.path[at:at] = [root for root in roots if root not in sys.path]
    notes, find_spec = _Notes(file, repository, roots), PathFinder.find_spec
    sys.meta_path.append(notes)
    sys.path_hooks.append(notes.path_hook)

    def noting_find_spec(_: type, fullname: str, path: "Any" = None, target: "Any" = None) -> "Any":
        spec = find_spec(fullname, path, target)
        _quietly(notes.searched, fullname, sys.path if path is None else path, spec)
        return spec

    PathFinder.find_spec = classmethod(noting_find_spec)  # type: ignore[method-assign,assignment]
    for name in _STATS:
        noting = _NotingStat(notes, name)
        setattr(os, name, noting)
        for option in ("dir_fd", "fd", "follow_symlinks", "effective_ids"):
            if noting.__wrapped__ in (functions := getattr(os, f"supports_{option}")):
                functions.add(noting)

    handlers: dict[str, Any] = {
        **dict.fromkeys(("open", "os.mkdir", *_READS), notes.opened),
        **dict.fromkeys(_MOVES, notes.moved),
        **dict.fromkeys(_LISTINGS, notes.listed),
        **dict.fromkeys(("os.system", *_STARTS), notes.started),
        **dict.fromkeys(_CONNECTS, notes.connected),
        _GLOB: notes.globbed,
        "gusset.tell": notes.told,
        "gusset.error": notes.named,
    }

    def audit(event: str, arguments: tuple[object, ...]) -> None:
        if event in handlers:
            _quietly(handlers[event], event, *arguments)

    sys.addaudithook(audit)
