"""Requirement strings, brought to one spelling."""

from __future__ import annotations

from packaging.requirements import InvalidRequirement, Requirement

from gusset.errors import GussetError
from gusset.store.pins import canonical_name
from gusset.store.urls import redact


def normalise(text: str, origin: str) -> str:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise GussetError(
            f"{origin}: {redact(text)!r} is not a requirement. "
            'Write it as pip does, such as "jax[cuda13]>=0.8".'
        ) from None
    if requirement.url:
        raise GussetError(
            f"{origin}: {requirement.name} is required by URL, and a lock holds no URLs. "
            "Put the file on an index."
        )
    extras = ",".join(sorted(map(canonical_name, requirement.extras)))
    return "".join(
        (
            canonical_name(requirement.name),
            f"[{extras}]" if extras else "",
            ",".join(sorted(map(str, requirement.specifier))),
            f"; {requirement.marker}" if requirement.marker else "",
        )
    )
