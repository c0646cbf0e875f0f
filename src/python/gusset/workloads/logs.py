"""Each rank's log, written while it runs."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

from gusset.execution.secrets import Masker
from gusset.files import CHUNK

_STAMP = re.compile(rb"(\d{4}-\d\d-\d\dT\S+) ")
_ESCAPE = re.compile(rb"\x1b\[[\d;:?]*[A-Za-z]")  # Colours, and moves of the cursor.
_TAIL_BYTES, _TAIL_LINES = 8000, 40


def log_of(directory: Path, rank: int) -> Path:
    return directory / f"rank-{rank}.log"


def output_of(directory: Path, rank: int) -> Path:
    return directory / f"rank-{rank}"


def whole_lines(stream: io.BufferedIOBase) -> Iterator[bytes]:
    """Yield chunks of whole lines as soon as they arrive. Only a line of over 1 MB is cut."""
    rest = b""
    while chunk := stream.read1(CHUNK):
        rest += chunk
        end = rest.rfind(b"\n") + 1
        if not end and len(rest) >= CHUNK:
            end = rest.rfind(b"\r") + 1 or len(rest)
        if end:
            yield rest[:end]
            rest = rest[end:]
    if rest:
        yield rest


def text_lines(log: Path) -> Iterator[bytes]:
    """Read a log as a terminal shows it: with no colours, and a line for each redrawn bar."""
    with log.open("rb") as file:
        for lines in whole_lines(file):
            yield _ESCAPE.sub(b"", lines).replace(b"\r\n", b"\n").replace(b"\r", b"\n")


class Logs:
    def __init__(self, directory: Path, nodes: int, ranks_per_node: int, masker: Masker) -> None:
        self.directory = directory
        # In the order in which they ended. Only for naming ranks: no verdict is taken from a log.
        self.exits: dict[int, int] = {}
        self._per_node = ranks_per_node
        self._masker = masker
        for rank in range(nodes * ranks_per_node):
            log_of(directory, rank).touch()

    def ranks_of(self, node: int) -> range:
        return range(node * self._per_node, (node + 1) * self._per_node)

    def follow_stamped(self, node: int, stream: io.BufferedIOBase, after: bytes) -> bytes:
        """Take the lines whose leading time is after the given one, and return the last time."""
        last = after
        for lines in whole_lines(stream):
            fresh = []
            for line in io.BytesIO(lines):
                stamp = _STAMP.match(line)
                if stamp and stamp[1] <= after:
                    continue
                after, last = b"", stamp[1] if stamp else last
                fresh.append(line[stamp.end() :] if stamp else line)
            self.write(node, b"".join(fresh))
        return last

    def write(self, node: int, lines: bytes) -> None:
        """Take what a node's agent printed. With several ranks, each line starts with `RANK|`."""
        ranks = self.ranks_of(node)
        by_rank: dict[int, list[bytes]] = {ranks[0]: [lines]}
        if len(ranks) > 1:
            by_rank, prefixes = {}, {b"%d" % rank: rank for rank in ranks}
            for line in io.BytesIO(lines):
                prefix, _, text = line.partition(b"|")
                if prefix in prefixes:
                    by_rank.setdefault(prefixes[prefix], []).append(text)
                elif prefix[:1] == b"!" and prefix[1:] in prefixes and text.strip().isdigit():
                    self.exits[prefixes[prefix[1:]]] = int(text)
                else:
                    by_rank.setdefault(ranks[0], []).append(line)
        for rank, parts in by_rank.items():
            with log_of(self.directory, rank).open("ab") as file:
                file.writelines(self._masker.masked(b"".join(parts)))

    def tail(self, rank: int) -> str:
        with log_of(self.directory, rank).open("rb") as file:
            file.seek(max(file.seek(0, io.SEEK_END) - _TAIL_BYTES, 0))
            return "\n".join(file.read().decode(errors="replace").splitlines()[-_TAIL_LINES:])
