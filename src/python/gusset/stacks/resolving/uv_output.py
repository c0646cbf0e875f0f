"""Reading what uv writes, and what it says when it fails."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from gusset.errors import GussetError
from gusset.model.stacks.pins import FOR_TESTS, REQUIRED, canonical_name, name_of
from gusset.model.stacks.stack import GitSource

_FROM_SOURCES = "-r sources"
_GIT = re.compile(r"git\+(\w+://[^/]*/[^@#\s]*)(?:@([^#\s]+))?(?:#(\S*))?")


class UvError(GussetError):
    """A failure of uv. The message is its output, with URLs redacted."""

    @property
    def unsatisfiable(self) -> bool:
        return "No solution found" in str(self) and "authentication" not in str(self)

    @property
    def unbuildable(self) -> str | None:
        """The sdist whose metadata uv could not make, if that is what went wrong."""
        match = re.search(r"Failed to (?:download and )?build `([\w.-]+)==", str(self))
        return canonical_name(match[1]) if match else None


class TakenFromGit(Exception):
    """A stack's projects take these from git. Gusset pins and builds such packages itself."""

    def __init__(self, sources: Iterable[tuple[GitSource, tuple[str, ...]]]) -> None:
        self.sources = tuple(sources)  # Each with its extras.


@dataclass
class Entry:
    """One package in the output of `uv pip compile`."""

    name: str  # Empty for a directory.
    version: str = ""
    url: str = ""
    extras: tuple[str, ...] = ()
    index: str = ""  # Its address.
    via: list[str] = field(default_factory=list)


def parse_entries(output: str) -> list[Entry]:
    entries: list[Entry] = []
    for line in map(str.strip, output.splitlines()):
        if line.startswith("# from "):
            entries[-1].index = line.removeprefix("# from ")
        elif line.startswith("#"):
            entries[-1].via += filter(None, [re.sub(r"^# (via\b)?", "", line).strip()])
        elif pin := re.fullmatch(r"([\w.-]+)(?:\[(.*?)\])?(?:==(\S+)| @ (.+))", line):
            extras = tuple(filter(None, (pin[2] or "").replace(" ", "").split(",")))
            entries.append(Entry(canonical_name(pin[1]), pin[3] or "", pin[4] or "", extras))
        elif line:  # A path, as a file of requirements has it.
            name = name_of(Path(line).name.partition("-")[0]) if line.endswith(".whl") else ""
            entries.append(Entry(name, url=line.removeprefix("-e ")))
    return entries


def causes(entry: Entry, packages: Iterable[str], projects: Iterable[str]) -> tuple[str, ...]:
    """Name what requires a package. A project, a group or a file stands for the stack itself."""
    found, known, own = set(), {*packages, REQUIRED, FOR_TESTS}, set(projects)
    for cause in entry.via:
        is_a_group = cause.endswith(")") and ".toml:" in cause
        if (
            cause in own
            or is_a_group
            or (cause.startswith("-r ") and cause not in (*known, _FROM_SOURCES))
        ):
            found.add(REQUIRED)
        elif cause in known:
            found.add(cause)
    # A source that nothing requires is there for its own sake.
    return tuple(sorted(found or ([REQUIRED] if _FROM_SOURCES in entry.via else ())))


def local_path(url: str, top: Path) -> str | None:
    """Return a path within a copy of the repository from its top, or None for any other address."""
    if "://" in url and not url.startswith("file:"):
        return None
    path = Path(top, unquote(urlsplit(url).path) if "://" in url else url.partition("[")[0])
    relative = os.path.relpath(path, top)
    return None if relative.startswith("..") else relative.removesuffix(".")


def git_source(name: str, url: str) -> GitSource | None:
    if not (match := _GIT.fullmatch(url)):
        return None
    options: Mapping[str, list[str]] = parse_qs(match[3] or "")
    # uv hides a password. git finds it in ~/.netrc or with its helper, as for a `git_source`.
    repository = re.sub(r"^(https?://)[^/]*@", r"\1", unquote(match[1]))
    return GitSource(
        name, repository, unquote(match[2] or "HEAD"), options.get("subdirectory", [""])[0]
    )


def releases_by_name(pylock: str) -> dict[str, Any]:
    return {table["name"]: table for table in tomllib.loads(pylock).get("packages", ())}
