"""Resolving a path inside an image."""

import posixpath
from collections.abc import Callable

_MAX_LINKS = 40


def real_path(path: str, link_at: Callable[[str], str | None]) -> str:
    """Follow symbolic links as a container would, where nothing is above `/`.

    The result, like the paths that `link_at` is asked about, has no leading slash.
    """
    done, pending, followed = "", path.split("/")[::-1], 0
    while pending:
        step = posixpath.normpath(f"/{done}/{pending.pop()}").lstrip("/")
        if followed < _MAX_LINKS and (target := link_at(step)):
            followed += 1
            pending += target.split("/")[::-1]
            step = "" if target.startswith("/") else done
        done = step
    return done
