"""Pinning an image in a registry, and later fetching what was pinned."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from gusset.errors import GussetError
from gusset.files import size_text
from gusset.images import oci
from gusset.images.registry.repository import Repository
from gusset.layers.layer import Layer
from gusset.model.bases import RegistryBase, RegistryPin, image_pin_file
from gusset.model.locking import Policy
from gusset.model.platforms import PLATFORMS
from gusset.model.references import DIGEST, Reference
from gusset.model.stacks import lockfile
from gusset.model.stacks.pins import canonical_name
from gusset.stacks.lock_updates import GeneratedLock, previous, report_changes
from gusset.store import parallel
from gusset.store.context import Context

MAX_CONFIG_BYTES = 8_000_000
MAX_LOOKUPS = 100  # Of nested indexes, and of images that an index gives no platform for.


@dataclass(frozen=True)
class Pulled:
    layers: tuple[Layer, ...]
    config: Mapping[str, Any]


def generate(
    context: Context, base: RegistryBase, old: lockfile.Lock, policy: Policy
) -> GeneratedLock:
    names = {platform: image_pin_file(PLATFORMS[platform]) for platform in base.platforms}
    before = {
        platform: pin
        for platform, name in names.items()
        if (pin := previous(policy, old.json, name, RegistryPin))
    }
    name = canonical_name(base.name)
    if policy.keeps(name) and len(before) == len(names) and all(map(old.is_fresh, names.values())):
        after = before
    else:
        after = resolve(context, base.reference, base.platforms, base.address)
    shown = (
        {platform: f"{pin.digest[:19]} ({size_text(pin.size)})" for platform, pin in pins.items()}
        for pins in (before, after)
    )
    files = {names[platform]: lockfile.render_json(base, pin) for platform, pin in after.items()}
    return GeneratedLock(files, report_changes(base.address, *shown), frozenset([name]))


def resolve(
    context: Context, reference: Reference, platforms: tuple[str, ...], origin: str
) -> dict[str, RegistryPin]:
    """Pin each platform's manifest, without fetching any layer.

    The tag is read once, so that all platforms are of one release. With no platform given, the one
    pin, under "", is of the whole index.
    """
    repository = Repository(context, reference)
    with _explaining_errors(origin, reference):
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
            manifest = top if digest == top.digest else repository.manifest(_valid_digest(digest))
            layers = json.loads(manifest.content)["layers"]
            pins[platform] = RegistryPin(digest, sum(layer["size"] for layer in layers))
        return pins


def pull(
    context: Context,
    reference: Reference,
    origin: str,
    is_needless: Callable[[str], bool] = lambda digest: False,
) -> Pulled:
    """Bring the manifest that `reference.digest` names into the store, with the blobs needed.

    The registry is not contacted if they are there.
    """
    repository = cache(lambda: Repository(context, reference))

    def save(path: Path) -> None:
        path.write_bytes(repository().manifest(reference.digest).content)

    def fetch(descriptor: Mapping[str, Any]) -> Path:
        store, sha256 = context.store, oci.hex_of(_valid_digest(descriptor["digest"]))
        is_stored = store.holds("blobs", sha256)
        path = store.blob(sha256) if is_stored else _blob(repository(), descriptor)
        # The size goes into the manifests of the images that are built on this one.
        if (size := path.stat().st_size) != descriptor["size"]:
            raise ValueError(f"{descriptor['digest']} has {size} bytes, not {descriptor['size']}")
        return path

    with _explaining_errors(origin, reference):
        path = context.store.ensure("blobs", oci.hex_of(reference.digest), save)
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

        def fetch_layer(descriptor: Mapping[str, Any]) -> None:
            digest = _valid_digest(descriptor["digest"])
            if context.store.holds("blobs", oci.hex_of(digest)) or not is_needless(digest):
                fetch(descriptor)

        parallel.each(fetch_layer, manifest["layers"])
        return Pulled(tuple(layers), config)


def _images(
    repository: Repository, document: oci.Document, lookups: Iterator[int]
) -> Iterator[tuple[str, str]]:
    """Yield the platform and digest of each image, in order."""
    value = json.loads(document.content)
    if "manifests" not in value:
        config = json.loads(_blob(repository, _config_of(value)).read_bytes())
        yield _platform(config), document.digest
        return
    for entry in value["manifests"]:
        kind = entry.get("mediaType", oci.MANIFEST)
        if kind not in (*oci.INDEXES, *oci.MANIFESTS) or entry.get("artifactType"):
            continue
        if kind in oci.MANIFESTS and entry.get("platform"):
            yield _platform(entry["platform"]), entry["digest"]
        elif next(lookups) > MAX_LOOKUPS:
            raise ValueError(f"over {MAX_LOOKUPS} of its entries are indexes or name no platform")
        else:
            yield from _images(
                repository, repository.manifest(_valid_digest(entry["digest"])), lookups
            )


def _config_of(manifest: Mapping[str, Any]) -> Mapping[str, Any]:
    descriptor: Mapping[str, Any] = manifest["config"]
    if descriptor["size"] > MAX_CONFIG_BYTES:
        raise ValueError(f"its configuration is over {size_text(MAX_CONFIG_BYTES)}")
    return descriptor


def _blob(repository: Repository, descriptor: Mapping[str, Any]) -> Path:
    return repository.blob(_valid_digest(descriptor["digest"]), descriptor["size"])


def _valid_digest(digest: str) -> str:
    """Refuse a malformed digest, since it becomes a path in the store."""
    if not DIGEST.fullmatch(digest):
        raise ValueError(f"{digest!r} is not a sha256 digest")
    return digest


def _platform(fields: Mapping[str, str]) -> str:
    name = f"{fields.get('os', 'unknown')}/{fields.get('architecture', 'unknown')}"
    variant = fields.get("variant", "")
    return name if variant in ("", "v1", "v8") else f"{name}/{variant}"


@contextmanager
def _explaining_errors(origin: str, reference: Reference) -> Iterator[None]:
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
