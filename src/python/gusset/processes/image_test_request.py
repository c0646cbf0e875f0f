"""Apart from the other requests, so that only tests in images have images' code in their keys."""

from __future__ import annotations

from dataclasses import dataclass

from gusset.images.runnable import RunnableImage
from gusset.testing.spec import PytestRun


@dataclass(frozen=True)
class ImageTestRequest:
    run: PytestRun
    image: RunnableImage
    shm_size: str
