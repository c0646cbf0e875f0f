"""Patterns in the syntax of .gitignore, as Pants matches them."""

import re
from collections.abc import Iterable
from functools import cache

from pants.engine.internals.native_engine import FilespecMatcher

from gusset.inference.paths import ancestors


class Patterns:
    """A list of patterns, of which the last that matches decides."""

    def __init__(self, patterns: Iterable[str]) -> None:
        valid = list(filter(is_pattern, patterns))
        self._files = FilespecMatcher(["**/*"], valid)
        # Pants's matcher takes every path for a file's.
        self._directories = FilespecMatcher(["**/*"], [each.rstrip("/ ") for each in valid])

    def unmatched(self, paths: list[str], *, directories: bool = False) -> list[str]:
        """Drop the paths that match, each judged without the directories above it."""
        return (self._directories if directories else self._files).matches(paths)

    def outside(self, paths: Iterable[str]) -> list[str]:
        """The files that neither match nor lie in a directory that does."""
        above = {path: ancestors(path)[:-1] for path in paths}
        directories = list({each for parents in above.values() for each in parents})
        kept = set(self.unmatched(directories, directories=True))
        return self.unmatched([path for path in above if kept.issuperset(above[path])])


def literal(path: str) -> str:
    """The pattern that matches just this path."""
    return "/" + re.sub(r"([^\w/.-])", r"\\\1", path)


def moved_to(directory: str, pattern: str) -> str:
    """Rewrite a line of a directory's .gitignore, so that it means the same in the build root's."""
    negation, body = ("!", pattern[1:]) if pattern.startswith("!") else ("", pattern)
    anywhere = "" if "/" in body.rstrip("/ ") else "**/"
    return f"{negation}{literal(directory).rstrip('/')}/{anywhere}{body.lstrip('/')}"


@cache
def is_pattern(text: str) -> bool:
    try:
        FilespecMatcher([], [text])
    except ValueError:
        return False
    return True
