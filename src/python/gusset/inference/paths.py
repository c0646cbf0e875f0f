"""Paths from the build root, which is itself the empty path."""

from bisect import bisect_left
from collections.abc import Sequence


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def ancestors(path: str) -> list[str]:
    """List the directories above a path, from the nearest to the build root."""
    found = []
    while path:
        found.append(path := parent(path))
    return found


def is_within(path: str, directory: str) -> bool:
    return not directory or f"{path}/".startswith(f"{directory}/")


def within(paths: Sequence[str], directory: str) -> Sequence[str]:
    """Select, from sorted paths, those that are below a directory."""
    if not directory:
        return paths
    return paths[bisect_left(paths, f"{directory}/") : bisect_left(paths, f"{directory}0")]


def is_in_a_template(path: str) -> bool:
    """Say whether a path has a part like `{{project}}`, for which Pants can make no glob."""
    return "{{" in path


def is_utf8(path: str) -> bool:
    """Say whether a name is valid UTF-8, the only kind that Pants can take."""
    return path.isascii() or not any("\ud800" <= letter <= "\udfff" for letter in path)
