"""The names that images are published under: repositories, and tags such as `nightly-{date}`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from gusset.errors import GussetError, choices
from gusset.model.references import TAG, TAG_RULE, Reference, has_host

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_SHORT = 12


@dataclass(frozen=True)
class Checkout:
    """What one run's tags share."""

    date: str  # In UTC, as YYYY-MM-DD.
    commit: str  # Empty outside a git repository.
    dirty: bool


def destination(address: str, repository: str, registry: str) -> Reference | None:
    """Join `[gusset].registry` and an image's `repository`. None if neither has a host."""
    name, origin = repository, f"{address}: `repository`"
    if not has_host(name):
        if not registry:
            return None
        name, origin = f"{registry.rstrip('/')}/{name}", f"{origin} or [gusset].registry"
    reference = Reference.parse(name, origin)
    if not has_host(name):  # A slip must not publish to a public registry.
        raise GussetError(
            f"[gusset].registry is {registry!r}. Start it with a host, as in "
            "registry.example.com/team."
        )
    if reference.tag or reference.digest:
        raise GussetError(f"{origin} holds a tag or a digest. Put tags in `image_tags`.")
    return reference


def independent_of_content(templates: Iterable[str], name: str) -> set[str]:
    """The tags that two images would both get, if they had the same ones."""
    return {tag.replace("{name}", name) for tag in templates if "{digest}" not in tag}


@dataclass(frozen=True, eq=False)
class Claims:
    """The image and the digest that each name is to get in one run of `publish`."""

    by_name: dict[str, tuple[str, str]]

    def take(self, name: str, address: str, digest: str) -> None:
        other, its_digest = self.by_name.setdefault(name, (address, digest))
        if other != address and its_digest != digest:
            raise GussetError(
                f"{' and '.join(sorted((address, other)))} would both be published as {name}. "
                "Put {name} in the tags, or publish one of them."
            )


def expand(
    templates: Iterable[str], origin: str, name: str, digest: str, checkout: Checkout
) -> tuple[str, ...]:
    values = {
        "name": name,
        "date": checkout.date,
        "commit": checkout.commit[:_SHORT] + ("-dirty" if checkout.dirty else ""),
        "digest": digest.removeprefix("sha256:")[:_SHORT],
    }

    def value(match: re.Match[str]) -> str:
        if match[1] not in values:
            raise GussetError(
                f"{origin}: {match[0]} is no placeholder. {choices(match[1], values)}"
            )
        if not values[match[1]]:
            raise GussetError(
                f"{origin}: a tag holds {match[0]}, but git finds no commit here. "
                "Commit first, or use {digest}."
            )
        return values[match[1]]

    tags = [checked(_PLACEHOLDER.sub(value, template), origin) for template in templates]
    return tuple(dict.fromkeys(tags))


def validate(templates: Iterable[str], origin: str, name: str) -> None:
    """Refuse what could give no valid tag, before anything is built."""
    expand(templates, origin, name, "0" * _SHORT, Checkout("2000-01-01", "0" * _SHORT, False))


def checked(tag: str, origin: str) -> str:
    if not TAG.fullmatch(tag):
        raise GussetError(f"{origin}: {tag!r} is not a valid tag: {TAG_RULE}. Correct it.")
    return tag


def for_platform(tag: str, platform: str) -> str:
    """The tag of one platform's manifest: TAG-OS-ARCH."""
    return f"{tag}-{platform.replace('/', '-')}"
