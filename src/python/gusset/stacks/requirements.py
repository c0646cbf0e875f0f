"""Requirement strings, brought to one spelling."""

from __future__ import annotations

import re
from collections.abc import Collection

from packaging.requirements import InvalidRequirement, Requirement

from gusset.errors import GussetError
from gusset.store.pins import canonical_name
from gusset.store.urls import redact


def name_of(requirement: str) -> str:
    return canonical_name(re.split(r"[^\w.-]", requirement.strip())[0])


def normalise(text: str, origin: str, supplied: Collection[str] = ()) -> str:
    """A URL is dropped if the package is among those `supplied` another way, and else refused."""
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise GussetError(
            f"{origin}: {redact(text)!r} is not a requirement. "
            'Write it as pip does, such as "jax[cuda13]>=0.8".'
        ) from None
    name = canonical_name(requirement.name)
    if requirement.url and name not in supplied:
        raise GussetError(
            f"{origin}: {name} is required by URL, and a lock holds no URLs. Add a "
            f'git_source(name="{name}", ...) to the stack\'s `git_sources`, or add "{name}" to its '
            "`overrides` to take it from the index."
        )
    extras = ",".join(sorted(map(canonical_name, requirement.extras)))
    return "".join(
        (
            name,
            f"[{extras}]" if extras else "",
            ",".join(sorted(map(str, requirement.specifier))),
            f"; {requirement.marker}" if requirement.marker else "",
        )
    )
