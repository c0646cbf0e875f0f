"""Where torch and DeepSpeed compile their extensions at run time."""

from __future__ import annotations

import itertools
from pathlib import Path

from gusset import codec
from gusset.store.layout import Store
from gusset.store.pins import Environment


def claim_extensions_directory(store: Store, environment: Environment) -> Path:
    """A directory for this environment, which no other process has until this one exits.

    torch guards a build with a file named `lock`, and waits for ever on one that a killed process
    left. With the directory to itself, a process knows that any such file is stale.
    """
    key = codec.digest(environment.stack, environment.key)
    slot = next(slot for slot in itertools.count() if store.claim(f"jit-{key}-{slot}"))
    directory = store.path("jit", f"{key}-{slot}")
    directory.mkdir(parents=True, exist_ok=True)
    for stale in directory.glob("**/lock"):
        stale.unlink()
    return directory
