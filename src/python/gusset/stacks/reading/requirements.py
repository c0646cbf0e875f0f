"""Requirement strings, brought to one spelling."""

import re
from collections.abc import Collection, Iterable

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import parse_wheel_filename

from gusset.errors import GussetError
from gusset.model.stacks.pins import canonical_name, filename_in, name_of
from gusset.urls import has_credentials, redact


def _parse(text: str, origin: str) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement:
        raise GussetError(
            f"{origin}: {redact(text)!r} is not a requirement. "
            'Write it as pip does, such as "jax[cuda13]>=0.8".'
        ) from None


def refuse_urls(texts: Iterable[str], origin: str, supplied: Collection[str]) -> None:
    """Refuse requirements by URL, all in one error: a research project may have half a dozen."""
    by_url = {name_of(text) for text in texts if _parse(text, origin).url}
    if names := sorted(by_url.difference(supplied)):
        verb, advice = ("are", "For each, add") if len(names) > 1 else ("is", "Add")
        raise GussetError(
            f"{origin}: {', '.join(names)} {verb} required by URL, and a lock holds no URLs. "
            "Only a wheel may be, among a stack's own requirements. "
            f"{advice} a target like "
            f'git_source(name="{names[0]}", ...) to the stack\'s `git_sources`, or add the name '
            "to its `overrides` to take the package from the index."
        )


def normalise(text: str, origin: str, supplied: Collection[str] = ()) -> str:
    """Spell a requirement canonically. A URL is dropped if it is `supplied`, and else refused."""
    refuse_urls([text], origin, supplied)
    requirement = _parse(text, origin)
    name = canonical_name(requirement.name)
    extras = ",".join(sorted(map(canonical_name, requirement.extras)))
    specifier = ",".join(sorted(map(str, requirement.specifier)))
    marker = f"; {requirement.marker}" if requirement.marker else ""
    return f"{name}[{extras}]{specifier}{marker}" if extras else f"{name}{specifier}{marker}"


def declared_requirement(text: str, origin: str, supplied: Collection[str] = ()) -> str:
    """Spell one of a stack's own requirements canonically. It may be a wheel's address."""
    url, name = _parse(text, origin).url or "", name_of(text)
    if name in supplied or not re.match(r"https?://[^?#]*\.whl($|[?#])", url):
        return normalise(text, origin, supplied)
    if has_credentials(url):
        raise GussetError(
            f"{origin}: the address of {name} holds a credential, which would be committed and "
            "reach cache keys. Remove it, and put the login in ~/.netrc."
        )
    try:
        named = parse_wheel_filename(filename_in(url))[0]
    except ValueError:
        named = None
    if named != name:
        raise GussetError(
            f"{origin}: {filename_in(url)} is not the name of a wheel of {name}. Correct the "
            "address, or the name before it."
        )
    plain, _, marker = normalise(text, origin, [name]).partition("; ")
    return f"{plain} @ {url} ; {marker}" if marker else f"{plain} @ {url}"
