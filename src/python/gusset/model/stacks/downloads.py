"""Models, data sets and large files, pinned by hash. Their bytes never pass through Pants."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Optional

from gusset.model.codec import Pairs

HUB = "hub"  # The directory that has the layout of Hugging Face's cache.
FILES = "files"  # The one that has the other files, by their paths from the build root.


@dataclass(frozen=True)
class Snapshot:
    repo: str
    repo_type: str
    commit: str
    refs: tuple[str, ...] = ()  # The names that lead to it.


@dataclass(frozen=True)
class Download:
    address: str
    files: Pairs  # (path, sha256). The path is within the snapshot, or else from the build root.
    snapshot: Optional[Snapshot] = None
    url: str = ""

    @property
    def _directory(self) -> str:
        if not (snapshot := self.snapshot):
            return FILES
        return f"{HUB}/{snapshot.repo_type}s--{snapshot.repo.replace('/', '--')}"

    def placed(self) -> Iterator[tuple[str, str]]:
        """Yield each file's place, below HUB or FILES, and its hash."""
        below = f"snapshots/{self.snapshot.commit}" if self.snapshot else ""
        for path, sha256 in self.files:
            yield posixpath.join(self._directory, below, path), sha256

    def refs(self) -> Iterator[tuple[str, str]]:
        """Yield the place and the text of each file that names its commit."""
        if snapshot := self.snapshot:
            yield from ((f"{self._directory}/refs/{ref}", snapshot.commit) for ref in snapshot.refs)


def hub_variables(downloads: Sequence[Download], root: str) -> dict[str, str]:
    if not any(each.snapshot for each in downloads):
        return {}
    return {"HF_HUB_CACHE": f"{root}/{HUB}", "HF_HUB_OFFLINE": "1"}
