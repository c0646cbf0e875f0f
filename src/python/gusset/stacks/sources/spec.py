"""Pinned source trees, as a build names them and as a lock records them."""

from __future__ import annotations

from dataclasses import dataclass

from gusset.stacks.spec import GitSource

PINS_FILE = "sources.json"


@dataclass(frozen=True)
class FrozenPatch:
    origin: str
    file: str  # Within the lock's directory.
    sha256: str


@dataclass(frozen=True)
class GitPin:
    name: str
    inputs: str  # A digest of the URL and ref that were followed, which the lock must not name.
    commit: str
    patches: tuple[FrozenPatch, ...] = ()


@dataclass(frozen=True)
class GitPins:
    sources: tuple[GitPin, ...]


@dataclass(frozen=True)
class PatchText:
    origin: str
    text: str  # Decoded with surrogate escapes, since a patch may hold any bytes.


@dataclass(frozen=True)
class Tree:
    """Exactly one of `commit`, `archive` and `directory` is set."""

    name: str
    url: str = ""
    commit: str = ""
    archive: str = ""  # The hash of a blob: an sdist, or a snapshot of a local checkout.
    directory: str = ""  # Among the process's input files.
    subdirectory: str = ""
    patches: tuple[PatchText, ...] = ()

    @classmethod
    def at(cls, source: GitSource, commit: str, patches: tuple[PatchText, ...]) -> Tree:
        return cls(
            source.name, source.url, commit, subdirectory=source.subdirectory, patches=patches
        )


def patch_text(origin: str, content: bytes) -> PatchText:
    return PatchText(origin, content.decode(errors="surrogateescape"))


def patch_bytes(patch: PatchText) -> bytes:
    return patch.text.encode(errors="surrogateescape")
