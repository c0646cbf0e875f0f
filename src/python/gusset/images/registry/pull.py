"""Pinning an image in a registry, and later fetching what was pinned."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any

from gusset.errors import GussetError
from gusset.images import oci
from gusset.images.layers import Layer
from gusset.images.references import DIGEST, Reference
from gusset.images.registry.repository import Repository
from gusset.images.registry.spec import RegistryBase, RegistryPin, pin_file
from gusset.platforms import PLATFORMS
from gusset.stacks import diff, lockfile
from gusset.stacks.policy import Generated, Policy, previous
from gusset.store import parallel
from gusset.store.fetch import Fetcher
from gusset.store.pins import canonical_name
from gusset.store.progress import size_text

MAX_CONFIG_BYTES = 8_000_000
MAX_LOOKUPS = 100  # Of nested indexes, and of images that an index gives no platform for.


@dataclass(frozen=True)
class Pulled:
    layers: tuple[Layer, ...]
    config: Mapping[str, Any]


def generate(fetcher: Fetcher, base: RegistryBase, old: lockfile.Lock, policy: Policy) -> Generated:
    names = {platform: pin_file(PLATFORMS[platform]) for platform in base.platforms}
    before = {
        platform: pin
        for platform, name in names.items()
        if (pin := previous(partial(old.json, name, RegistryPin), policy))
    }
    name = canonical_name(base.name)
    if policy.keeps(name) and len(before) == len(names) and all(map(old.is_fresh, names.values())):
        after = before
    else:
        after = resolve(fetcher, base.reference, base.platforms, base.address)
    shown = (
        {platform: f"{pin.digest[:19]} ({size_text(pin.size)})" for platform, pin in pins.items()}
        for pins in (before, after)
    )
    files = {names[platform]: lockfile.render_json(base, pin) for platform, pin in after.items()}
    return Generated(files, diff.report(base.address, *shown), frozenset([name]))


def resolve(
    fetcher: Fetcher, reference: Reference, platforms: tuple[str, ...], origin: str
) -> dict[str, RegistryPin]:
    """The tag is read once, so that all platforms are of one release. No layer is fetched.

    With no platform given, the one pin, under "", is of the whole index.
    """
    repository = Repository(fetcher, reference)
    with _explained(origin, reference):
        top = repository.manifest(reference.version)
        available: dict[str, str] = {}
        for name, digest in _images(repository, top, count(1)):
            available.setdefault(name, digest)  # Of several that match, the first is to be used.
            if available.keys() >= set(platforms):
                break
        pins = {} if platforms else {"": RegistryPin(top.digest, 0)}
        for platform in platforms:
            if platform not in available:
                others = ", ".join(sorted(name for name in available if "unknown" not in name))
                raise GussetError(
                    f"{reference} has no image for {platform}, only for {others or 'none'}.\n"
                    "Choose another tag, or drop that platform from `platforms`."
                )
            digest = available[platform]
            manifest = top if digest == top.digest else repository.manifest(_checked(digest))
            layers = json.loads(manifest.content)["layers"]
            pins[platform] = RegistryPin(digest, sum(layer["size"] for layer in layers))
        return pins


def pull(fetcher: Fetcher, reference: Reference, origin: str) -> Pulled:
    """Bring the manifest that `reference.digest` names into the store, with all its blobs.

    The registry is not contacted if they are there.
    """
    repository = cache(lambda: Repository(fetcher, reference))

    def save(path: Path) -> None:
        path.write_bytes(repository().manifest(reference.digest).content)

    def fetch(descriptor: Mapping[str, Any]) -> Path:
        store, sha256 = fetcher.store, oci.hex_of(_checked(descriptor["digest"]))
        path = (
            store.blob(sha256) if store.holds("blobs", sha256) else _blob(repository(), descriptor)
        )
        # The size goes into the manifests of the images that are built on this one.
        if (size := path.stat().st_size) != descriptor["size"]:
            raise ValueError(f"{descriptor['digest']} has {size} bytes, not {descriptor['size']}")
        return path

    with _explained(origin, reference):
        path = fetcher.store.ensure("blobs", oci.hex_of(reference.digest), save)
        manifest = json.loads(path.read_bytes())
        config = json.loads(fetch(_config_of(manifest)).read_bytes())
        layers = []
        for descriptor, diff_id in zip(
            manifest["layers"], config["rootfs"]["diff_ids"], strict=True
        ):
            media_type = oci.LAYER_TYPES.get(descriptor["mediaType"])
            if not media_type:
                raise ValueError(f"it has a layer of type {descriptor['mediaType']}")
            contents = reference.repository
            layers.append(
                Layer(descriptor["digest"], descriptor["size"], diff_id, 0, contents, media_type)
            )
        parallel.each(fetch, manifest["layers"])
        return Pulled(tuple(layers), config)


def _images(
    repository: Repository, document: oci.Document, lookups: Iterator[int]
) -> Iterator[tuple[str, str]]:
    """The platform and digest of each image, in order."""
    value = json.loads(document.content)
    if "manifests" not in value:
        config = json.loads(_blob(repository, _config_of(value)).read_bytes())
        yield _platform(config), document.digest
        return
    for each in value["manifests"]:
        kind = each.get("mediaType", oci.MANIFEST)
        if kind not in (*oci.INDEXES, *oci.MANIFESTS) or each.get("artifactType"):
            continue
        if kind in oci.MANIFESTS and each.get("platform"):
            yield _platform(each["platform"]), each["digest"]
        elif next(lookups) > MAX_LOOKUPS:
            raise ValueError(f"over {MAX_LOOKUPS} of its entries are indexes or name no platform")
        else:
            yield from _images(repository, repository.manifest(_checked(each["digest"])), lookups)


def _config_of(manifest: Mapping[str, Any]) -> Mapping[str, Any]:
    descriptor: Mapping[str, Any] = manifest["config"]
    if descriptor["size"] > MAX_CONFIG_BYTES:
        raise ValueError(f"its configuration is over {size_text(MAX_CONFIG_BYTES)}")
    return descriptor


def _blob(repository: Repository, descriptor: Mapping[str, Any]) -> Path:
    return repository.blob(_checked(descriptor["digest"]), descriptor["size"])


def _checked(digest: str) -> str:
    """A digest becomes a path in the store."""
    if not DIGEST.fullmatch(digest):
        raise ValueError(f"{digest!r} is not a sha256 digest")
    return digest


def _platform(fields: Mapping[str, str]) -> str:
    name = f"{fields.get('os', 'unknown')}/{fields.get('architecture', 'unknown')}"
    variant = fields.get("variant", "")
    return name if variant in ("", "v1", "v8") else f"{name}/{variant}"


@contextmanager
def _explained(origin: str, reference: Reference) -> Iterator[None]:
    try:
        yield
    except GussetError as error:
        raise GussetError(f"{origin}: {error}") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise GussetError(
            f"{origin}: {reference} is not an OCI or Docker schema 2 image: {cause[:200]}.\n"
            "Choose another image."
        ) from None
