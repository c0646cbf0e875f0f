"""An image to test in, pinned so that it can be in a cache key."""

from __future__ import annotations

from dataclasses import dataclass

from gusset.images.references import Reference
from gusset.images.spec import ImageRequest


@dataclass(frozen=True)
class RunnableImage:
    """Exactly one has an element.

    Our own is named by all that decides its digest, so that a cached test does not build it.
    """

    ours: tuple[ImageRequest, ...] = ()
    outside: tuple[Reference, ...] = ()  # With a digest.
