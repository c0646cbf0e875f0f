"""Gives the peers the very wheels that Gusset ships."""

from __future__ import annotations

import os
from pathlib import Path

from gusset.model.platforms import AMD64
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.slices import Slicer
from gusset.model.stacks.stack import Lockable
from harness import Checkout


def link_wheels(repo: Checkout, directory: str, stack: str, store: Path) -> str:
    """Link a stack's wheels into the scratch directory's wheels/, and return its requirements."""
    pins = Slicer(Lock.read(Lockable(directory, stack), repo.root).packages(AMD64)).shipped()
    (repo.scratch / "wheels").mkdir(exist_ok=True)
    for pin in pins:
        if not (wheel := repo.scratch / "wheels" / pin.filename).exists():
            os.link(store / "v1/blobs" / pin.sha256, wheel)
    return "".join(f"{pin.name}=={pin.version}\n" for pin in pins)
