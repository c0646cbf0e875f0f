"""An image with everything pinned: what the backend asks to have built.

An `ImageRequest` names no path of the machine, so it can be part of a cache key.
"""

from dataclasses import dataclass
from typing import Optional, Union

from gusset.model.bases import DebianPins
from gusset.model.codec import Pairs
from gusset.model.references import Reference
from gusset.model.requests import Request
from gusset.model.stacks.downloads import Download
from gusset.model.stacks.pins import Environment, Interpreter

# Where a process finds the files that a request names: INPUTS/N/CODE, DATA and FILES for the Nth
# image of the chain.
INPUTS = ".gusset/image"
CODE = "code"
DATA = "data"
FILES = "files"
# Records from the remote cache lie there below .gusset, and those for it within the handoff.
LAYER_RECORDS = "layer-records"
APP = "app"  # Where an image has the code.

SUMMARY_SUFFIX = ".json"
PARTIAL_SUFFIX = ".partial"  # Of a layout that lacks the layers that are in the registry.
SBOM_SUFFIX = ".cdx.json"


@dataclass(frozen=True)
class Base:
    address: str
    source: Union[DebianPins, Reference]  # A reference has the digest of one platform's manifest.
    python: str = ""  # The image's own interpreter, if packages are to be added to that.


@dataclass(frozen=True)
class Settings:
    """How a container of an image runs. An empty command is a setting too, unlike None."""

    entrypoint: Optional[tuple[str, ...]] = None
    cmd: Optional[tuple[str, ...]] = None
    env: Pairs = ()
    labels: Pairs = ()
    user: Optional[str] = None
    workdir: Optional[str] = None
    users: Pairs = ()  # (name, UID or UID:GID)
    writable: tuple[str, ...] = ()
    init: Optional[bool] = None
    optional_libraries: tuple[str, ...] = ()


@dataclass(frozen=True)
class Stage:
    """What one image of a chain adds, besides wheels."""

    address: str
    system_packages: tuple[str, ...] = ()
    code_digest: str = ""
    files: Pairs = ()  # (path in the image, path among the inputs)
    files_digest: str = ""
    settings: Settings = Settings()
    downloads: tuple[Download, ...] = ()
    data_digest: str = ""
    links: Pairs = ()  # (path, where it leads), both within APP


@dataclass(frozen=True)
class Provenance:
    """What an image's summary says of the repository's files in it."""

    data: tuple[str, ...] = ()  # That no target owns.
    untracked: tuple[str, ...] = ()
    fallback_versions: tuple[str, ...] = ()  # A message for each project that has one.


@dataclass(frozen=True)
class PackageOrigin:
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
    sources: tuple[PackageOrigin, ...] = ()


@dataclass(frozen=True)
class ImageRequest:
    name: str
    accelerator: str
    stages: tuple[Stage, ...]  # The chain, from the base upwards.
    variants: tuple[Variant, ...]
    compiler: Interpreter
    builder_digest: str
    max_layer_size: int = 2_000_000_000
    compression: str = "gzip"
    description: Optional[str] = None
    replaced_packages: tuple[str, ...] = ()  # Those of the base's own Python to take out.

    @property
    def address(self) -> str:
        return self.stages[-1].address

    @property
    def user(self) -> str:
        return next(filter(None, (stage.settings.user for stage in reversed(self.stages))), "")

    @property
    def has_init(self) -> bool:
        choices = (stage.settings.init for stage in reversed(self.stages))
        return next((choice for choice in choices if choice is not None), False)


# An image to test in, pinned so that it can be in a cache key. A reference has a digest. Our own
# image is named by all that decides its digest, so that a cached test does not build it.
RunnableImage = Union[ImageRequest, Reference]


@dataclass(frozen=True)
class LoadRequest(Request[tuple[str, ...]]):
    """Give an image to the container runtime, and return the command that runs it."""

    handler = "processes.images:load"

    image: ImageRequest
    devices: tuple[str, ...]
    variables: Pairs
    shm_size: str
    arguments: tuple[str, ...]  # More for `docker run`.


@dataclass(frozen=True)
class PackageRequest(Request[str]):
    """Write an image to dist/. The result is a table of its layers, for people."""

    handler = "processes.images:package"

    image: ImageRequest
    layout: str  # The directory to write.
    stem: str  # Of the summary and the SBOM, among the process's outputs.
    archive: bool = False
    provenance: Provenance = Provenance()
    # For `publish`: where it will go, and the tags that earlier images most likely have.
    destination: Optional[Reference] = None
    tags: tuple[str, ...] = ()
    rebuild: bool = False  # Make every layer here, and compare.
    relatives: tuple[Reference, ...] = ()  # As in a `PushRequest`.
    record_keys: tuple[str, ...] = ()  # Under which the remote cache is to have its records.
