"""Requirement strings, brought to one spelling."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from packaging.requirements import InvalidRequirement, Requirement

from gusset.errors import GussetError
from gusset.store.pins import canonical_name
from gusset.store.urls import redact


def name_of(requirement: str) -> str:
    return canonical_name(re.split(r"[^\w.-]", requirement.strip())[0])


def _parse(text: str, origin: str) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement:
        raise GussetError(
            f"{origin}: {redact(text)!r} is not a requirement. "
            'Write it as pip does, such as "jax[cuda13]>=0.8".'
        ) from None


def refuse_urls(texts: Iterable[str], origin: str, supplied: Collection[str]) -> None:
    """Name them all at once: a research project may follow the main branch of half a dozen."""
    by_url = {name_of(text) for text in texts if _parse(text, origin).url}
    if names := sorted(by_url.difference(supplied)):
        raise GussetError(
            f"{origin}: {', '.join(names)} {'are' if names[1:] else 'is'} required by URL, and a "
            f"lock holds no URLs. {'For each, add' if names[1:] else 'Add'} a target like "
            f'git_source(name="{names[0]}", ...) to the stack\'s `git_sources`, or add the name '
            "to its `overrides` to take the package from the index."
        )


def normalise(text: str, origin: str, supplied: Collection[str] = ()) -> str:
    """A URL is dropped if the package is among those `supplied` another way, and else refused."""
    refuse_urls([text], origin, supplied)
    requirement = _parse(text, origin)
    name = canonical_name(requirement.name)
    extras = ",".join(sorted(map(canonical_name, requirement.extras)))
    return "".join(
        (
            name,
            f"[{extras}]" if extras else "",
            ",".join(sorted(map(str, requirement.specifier))),
            f"; {requirement.marker}" if requirement.marker else "",
        )
    )
