"""The two kinds of base image and their pins, and the requests that go to a registry."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Optional

from gusset.model.codec import Pairs
from gusset.model.platforms import Platform
from gusset.model.references import Reference
from gusset.model.requests import Request
from gusset.model.stacks.stack import Document, Lockable, document


@dataclass(frozen=True)
class DebianBase(Lockable):
    suite: str
    packages: tuple[str, ...]
    platforms: tuple[str, ...]
    # The `system_packages` of the images on this base. They share its lock, and so its versions.
    optional: tuple[str, ...] = ()
    security_updates: Optional[bool] = False  # None if the target does not say.

    @property
    def takes_updates(self) -> bool:
        return self.security_updates is not False

    @property
    def fresh_inputs(self) -> tuple[str, ...]:
        """A target that does not say also accepts a lock without updates, as stored ones are."""
        without = replace(self, security_updates=False).inputs
        return (self.inputs, without) if self.security_updates is None else (self.inputs,)

    def inputs_document(self) -> Document:
        return document(
            suite=self.suite,
            packages=self.packages,
            platforms=self.platforms,
            security_updates=self.takes_updates,
        )


@dataclass(frozen=True)
class DebianPackage:
    name: str
    version: str
    path: str  # Within any mirror.
    sha256: str


@dataclass(frozen=True)
class DebianPins:
    suite: str
    packages: tuple[DebianPackage, ...]
    optional: tuple[DebianPackage, ...] = ()
    # For each name that an image may ask for, those of `optional` that it brings.
    choices: tuple[tuple[str, tuple[str, ...]], ...] = ()

    def added_by(self, names: Iterable[str]) -> tuple[DebianPackage, ...]:
        brought = {each for name in names for each in dict(self.choices)[name]}
        return tuple(package for package in self.optional if package.name in brought)


def debian_pins_file(platform: Platform) -> str:
    return f"debian-{platform.slug}.json"


@dataclass(frozen=True)
class RegistryBase(Lockable):
    reference: Reference
    platforms: tuple[str, ...]

    def inputs_document(self) -> Document:
        image = self.reference
        reference = document(
            registry=image.registry, repository=image.repository, tag=image.tag, digest=image.digest
        )
        return document(reference=reference, platforms=self.platforms)


@dataclass(frozen=True)
class RegistryPin:
    """The pin of one platform's manifest, whose digest covers the configuration and every layer."""

    digest: str
    size: int  # Of the layers, to show what a bump will download.


@dataclass(frozen=True)
class ResolveRequest(Request[Pairs]):
    """Look up the digest that a reference now names, for each platform."""

    handler = "processes.images:resolve"

    reference: Reference
    platforms: tuple[str, ...]
    origin: str  # Where the reference was given, for errors.


@dataclass(frozen=True)
class PushRequest(Request[None]):
    handler = "processes.images:push"

    address: str
    layout: str
    digest: str  # What the layout must hold. Another run may have rewritten it since.
    destination: Reference
    tags: tuple[str, ...]
    docker_format: bool = False
    platform_tags: bool = False
    # Where the image's bases are, or are published. Their blobs can be mounted.
    relatives: tuple[Reference, ...] = ()


def image_pin_file(platform: Platform) -> str:
    return f"image-{platform.slug}.json"
