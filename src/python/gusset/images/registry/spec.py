"""A `base_image` and its pins, and what to push where."""

from __future__ import annotations

from dataclasses import dataclass

from gusset.images.references import Reference
from gusset.platforms import Platform
from gusset.stacks.spec import Lockable


@dataclass(frozen=True)
class RegistryBase(Lockable):
    reference: Reference
    platforms: tuple[str, ...]


@dataclass(frozen=True)
class RegistryPin:
    """One platform's manifest. Its digest pins the configuration and every layer."""

    digest: str
    size: int  # Of the layers, to show what a bump will download.


@dataclass(frozen=True)
class ResolveRequest:
    reference: Reference
    platforms: tuple[str, ...]
    origin: str  # Where the reference was given, for errors.


@dataclass(frozen=True)
class PushRequest:
    address: str
    layout: str
    digest: str  # What the layout must hold. Another run may have rewritten it since.
    destination: Reference
    tags: tuple[str, ...]
    docker_format: bool = False
    platform_tags: bool = False
    # Where the image's bases are, or are published. Their blobs can be mounted.
    relatives: tuple[Reference, ...] = ()


def pin_file(platform: Platform) -> str:
    return f"image-{platform.slug}.json"
