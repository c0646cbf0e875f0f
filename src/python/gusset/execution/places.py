"""Where this machine's files are within a sandbox."""

from __future__ import annotations

from pathlib import Path

from gusset.sandboxes.bubblewrap import Mount


class Places:
    def __init__(self) -> None:
        self._mounts: dict[str, Mount] = {}

    @property
    def mounts(self) -> list[Mount]:
        return list(self._mounts.values())

    def add(self, path: Path, place: str, *, writable: bool = False) -> Path:
        self._mounts[place] = Mount(path, place, writable)
        return Path(place)

    def inside(self, path: Path) -> Path:
        mount = next(each for each in self.mounts if path.is_relative_to(each.source))
        return mount.target / path.relative_to(mount.source)
