"""Pinned source trees, as a build names them and as a lock records them."""

import re
from dataclasses import dataclass
from typing import Union

from gusset.errors import GussetError
from gusset.model.requests import Request

PINS_FILE = "sources.json"
# An entry of `patches` with one of these suffixes is a file. Any other is a git ref.
FILE_SUFFIXES = (".patch", ".diff")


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
class GitCommit:
    url: str
    commit: str


@dataclass(frozen=True)
class Archive:
    sha256: str  # Of a blob in the store: an sdist, or a snapshot of a local checkout.


@dataclass(frozen=True)
class InputDirectory:
    path: str  # Among the process's input files.


@dataclass(frozen=True)
class SourceTree:
    name: str
    origin: Union[GitCommit, Archive, InputDirectory]
    subdirectory: str = ""
    patches: tuple[PatchText, ...] = ()


@dataclass(frozen=True)
class OverrideRequest(Request[SourceTree]):
    """Pin the tree that a value of `--gusset-source` puts in the place of this one."""

    handler = "processes.stacks:override_source"

    tree: SourceTree
    value: str


def patch_text(origin: str, content: bytes) -> PatchText:
    return PatchText(origin, content.decode(errors="surrogateescape"))


def patch_bytes(patch: PatchText) -> bytes:
    return patch.text.encode(errors="surrogateescape")


def as_written(content: bytes, name: str) -> bytes:
    """Undo what an editor or a Windows checkout did to a whole patch file.

    Carriage returns in the hunks alone belong to the patched file, and stay.
    """
    if b"\0" in content[:4]:
        raise GussetError(
            f"The patch {name} is in UTF-16, which git cannot apply.\nSave it as UTF-8."
        )
    content = content.removeprefix(b"\xef\xbb\xbf")
    if re.search(rb"(?m)^\+\+\+ .*\r$", content):
        content = content.replace(b"\r\n", b"\n")
    return content if content.endswith(b"\n") or not content else content + b"\n"
