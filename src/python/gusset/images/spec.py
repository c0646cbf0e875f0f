"""An image with everything pinned: what the backend asks to have built."""

from __future__ import annotations

from dataclasses import dataclass

from gusset.images.debian.spec import DebianPins
from gusset.store.pins import Environment, Interpreter

# Where the process finds the user's code, laid out as it will be under /app.
CODE_DIRECTORY = "code"


@dataclass(frozen=True)
class Variant:
    """The pins for one platform."""

    platform: str
    base: DebianPins
    environment: Environment


@dataclass(frozen=True)
class ImageRequest:
    address: str
    tag: str
    accelerator: str
    variants: tuple[Variant, ...]
    compiler: Interpreter
    code_digest: str
    builder_digest: str
    max_layer_size: int
    layout: str  # The directory to write.
    summary: str  # The JSON file to write.
