"""A root file system in memory. It raises the errors that a real one would."""

import posixpath
import tarfile
from dataclasses import replace
from fnmatch import fnmatchcase

from gusset.layers import links
from gusset.layers.layer import Entry


class Tree:
    def __init__(self) -> None:
        self.entries = {"": Entry.directory("")}

    def resolve(self, path: str, follow: bool = True) -> str:
        """Return where a path leads. Without `follow`, a link at its end is not followed."""
        directory, name = posixpath.split(path)
        if follow or name in ("", ".", ".."):
            return links.real_path(path, self._link_at)
        return posixpath.join(links.real_path(directory, self._link_at), name)

    def find(self, path: str, follow: bool = True) -> Entry | None:
        return self.entries.get(self.resolve(path, follow))

    def get(self, path: str, follow: bool = True) -> Entry:
        if entry := self.find(path, follow):
            return entry
        raise FileNotFoundError(path)

    def is_directory(self, path: str) -> bool:
        entry = self.find(path)
        return bool(entry and entry.kind == tarfile.DIRTYPE)

    def below(self, directory: str) -> list[str]:
        """List everything under a directory, by its path from there."""
        start = posixpath.join(self.resolve(directory), "")
        found = (path for path in self.entries if path and path.startswith(start))
        return sorted(path.removeprefix(start) for path in found)

    def names(self, directory: str, pattern: str = "*") -> list[str]:
        return [n for n in self.below(directory) if "/" not in n and fnmatchcase(n, pattern)]

    def read(self, path: str) -> bytes:
        if self.is_directory(path):
            raise IsADirectoryError(path)
        return b"".join(self.get(path).content())

    def text(self, path: str) -> str:
        return self.read(path).decode(errors="surrogateescape")

    def put(self, path: str, entry: Entry) -> None:
        """Add an entry, or replace what is at `path`."""
        path = self.resolve(path, follow=False)
        if not self.is_directory(posixpath.dirname(path)):
            raise FileNotFoundError(path)
        self.entries[path] = replace(entry, path=path)

    def write(self, path: str, text: str, mode: int = 0o644) -> None:
        """Write through links. `mode` is for a file that does not exist yet."""
        if self.is_directory(path):
            raise IsADirectoryError(path)
        entry = self.find(path) or Entry(path, mode=mode)
        self.put(self.resolve(path), replace(entry, source=text.encode(errors="surrogateescape")))

    def link(self, path: str, target: str) -> None:
        self.put(path, Entry.symlink(path, target))

    def make_directories(self, path: str, mode: int = 0o755) -> None:
        if not self.is_directory(path):
            if self.find(path):
                raise FileExistsError(path)
            path = self.resolve(path)
            self.make_directories(posixpath.dirname(path))
            self.put(path, Entry.directory(path, mode))

    def remove(self, path: str) -> None:
        entry = self.get(path, follow=False)
        for name in self.below(entry.path) if entry.kind == tarfile.DIRTYPE else ():
            del self.entries[posixpath.join(entry.path, name)]
        del self.entries[entry.path]

    def _link_at(self, path: str) -> str | None:
        entry = self.entries.get(path)
        return entry.target if entry else None
