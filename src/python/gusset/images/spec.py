"""An image with everything pinned: what the backend asks to have built.

An `ImageRequest` names no path of the machine, so it can be part of a cache key.
"""

from __future__ import annotations

from dataclasses import dataclass

from gusset.images.debian.spec import DebianPins
from gusset.images.references import Reference
from gusset.stacks.spec import Pairs
from gusset.store.pins import Environment, Interpreter

# Where a process finds the files that a request names: INPUTS/N/CODE and INPUTS/N/FILES for the
# Nth image of the chain.
INPUTS = ".gusset/image"
CODE = "code"
FILES = "files"

SUMMARY_SUFFIX = ".json"
SBOM_SUFFIX = ".cdx.json"


@dataclass(frozen=True)
class Base:
    """Exactly one of `debian` and `image` has an element."""

    address: str
    debian: tuple[DebianPins, ...] = ()
    image: tuple[Reference, ...] = ()  # With the digest of one platform's manifest.
    python: str = ""  # The image's own interpreter, if packages are to be added to that.


@dataclass(frozen=True)
class Stage:
    """What one image of a chain adds, besides wheels."""

    address: str
    system_packages: tuple[str, ...] = ()
    code_digest: str = ""
    files: Pairs = ()  # (path in the image, path among the inputs)
    files_digest: str = ""


@dataclass(frozen=True)
class Source:
    """Where a package that is on no index came from."""

    package: str
    url: str = ""
    commit: str = ""  # Empty for a local directory.
    patches: Pairs = ()  # (origin, sha256)


@dataclass(frozen=True)
class Variant:
    """The pins for one platform."""

    platform: str
    base: Base
    environments: tuple[Environment, ...]  # One for each stage. The image holds the last.
    sources: tuple[Source, ...] = ()


@dataclass(frozen=True)
class Settings:
    """With all that is inherited from other images."""

    # Each has one element if it is set, since an empty command is a setting too.
    entrypoint: tuple[tuple[str, ...], ...] = ()
    cmd: tuple[tuple[str, ...], ...] = ()
    env: Pairs = ()
    labels: Pairs = ()
    user: str = ""
    workdir: str = ""


@dataclass(frozen=True)
class ImageRequest:
    name: str
    accelerator: str
    stages: tuple[Stage, ...]  # The chain, from the base upwards.
    variants: tuple[Variant, ...]
    compiler: Interpreter
    builder_digest: str
    max_layer_size: int = 2_000_000_000
    settings: Settings = Settings()
    replaced_packages: tuple[str, ...] = ()  # Those of the base's own Python to take out.

    @property
    def address(self) -> str:
        return self.stages[-1].address


@dataclass(frozen=True)
class PackageRequest:
    image: ImageRequest
    layout: str  # The directory to write.
    stem: str  # Of the summary and the SBOM, among the process's outputs.
    archive: bool = False
