"""Keeping secrets out of what a process leaves for Pants, which caches and uploads all of it."""

import base64
import mmap
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import quote

from gusset.files import CHUNK

MASK = b"***"
# Any run of this many bytes of a secret is masked, since pytest prints the two ends of a long
# string, and programs escape some characters and wrap lines.
_WINDOW = 8


class Masker:
    def __init__(self, secrets: Iterable[str]) -> None:
        self._pieces: set[bytes] = set()
        for secret in map(os.fsencode, secrets):
            forms = [
                secret,
                quote(secret, safe="").encode(),
                repr(os.fsdecode(secret))[1:-1].encode(),
            ]
            if len(secret) >= _WINDOW:
                # In a Basic header, say, it may start at any of three offsets.
                forms += (base64.b64encode(secret[offset:]) for offset in range(3))
            for form in forms:
                starts = range(max(len(form) - _WINDOW, 0) + 1)
                self._pieces.update(form[start : start + _WINDOW] for start in starts)

    def __bool__(self) -> bool:
        return bool(self._pieces)

    def text(self, text: str) -> str:
        return os.fsdecode(b"".join(self.masked(os.fsencode(text))))

    def copy(self, source: IO[bytes], target: IO[bytes]) -> None:
        if os.fstat(source.fileno()).st_size:
            with mmap.mmap(source.fileno(), 0, access=mmap.ACCESS_READ) as content:
                target.writelines(self.masked(content))
        target.flush()

    def tree(self, root: Path) -> None:
        """Mask the names of files and directories, their content, and the targets of links."""
        for directory, subdirectories, files in os.walk(root, topdown=False) if self else ():
            for path in (Path(directory, name) for name in (*files, *subdirectories)):
                if path.is_symlink():
                    target = self.text(os.readlink(path))
                    path.unlink()
                    path.symlink_to(target)
                elif path.is_file() and self._is_in(path):
                    with path.open("rb") as file:
                        path.unlink()
                        with path.open("wb") as masked:
                            self.copy(file, masked)
                if (name := self.text(path.name)) != path.name:
                    while os.path.lexists(path.with_name(name)):
                        name += "*"
                    path.rename(path.with_name(name))

    def _is_in(self, path: Path) -> bool:
        if not path.stat().st_size:
            return False
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return any(data.find(piece, 0) >= 0 for piece in self._pieces)

    @contextmanager
    def standard_streams(self) -> Iterator[None]:
        """Hold back all that this process and its children print, and print it masked."""
        if not self:
            yield
            return
        with self._held(sys.stdout), self._held(sys.stderr):
            yield

    @contextmanager
    def _held(self, stream: IO[str]) -> Iterator[None]:
        stream.flush()
        with tempfile.TemporaryFile() as held, open(os.dup(stream.fileno()), "wb") as real:
            os.dup2(held.fileno(), stream.fileno())
            try:
                yield
            finally:
                stream.flush()
                os.dup2(real.fileno(), stream.fileno())
                self.copy(held, real)

    def masked(self, content: bytes | mmap.mmap) -> Iterator[bytes]:
        spans = []
        for piece in self._pieces:
            start = content.find(piece, 0)
            while start >= 0:
                spans.append((start, start + len(piece)))
                start = content.find(piece, start + 1)
        position = 0
        for start, end in [*sorted(spans), (len(content), -1)]:
            for offset in range(position, start, CHUNK):
                yield content[offset : min(offset + CHUNK, start)]
            if end > 0 and (start > position or not position):
                yield MASK
            position = max(position, end)
