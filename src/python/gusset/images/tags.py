"""Tags with placeholders, such as `nightly-{date}`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from gusset.errors import GussetError, choices
from gusset.images.references import TAG, TAG_RULE

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_SHORT = 12


@dataclass(frozen=True)
class Checkout:
    """What one run's tags share."""

    date: str  # In UTC, as YYYY-MM-DD.
    commit: str  # Empty outside a git repository.
    dirty: bool


def expand(
    templates: Iterable[str], origin: str, name: str, digest: str, checkout: Checkout
) -> tuple[str, ...]:
    values = {
        "name": name,
        "date": checkout.date,
        "commit": checkout.commit[:_SHORT] + "-dirty" * checkout.dirty,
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
    """TAG-OS-ARCH."""
    return f"{tag}-{platform.replace('/', '-')}"
