"""Where torch and DeepSpeed compile their extensions at run time."""

import itertools
from pathlib import Path

from gusset.model import codec
from gusset.model.stacks.pins import Environment
from gusset.store.layout import Store

JIT = "/gusset/jit"  # Where a sandbox has it.


def claim_extensions_directory(store: Store, environment: Environment, system: str = "") -> Path:
    """Claim a directory for this environment, which is this process's until it exits.

    torch guards a build with a file named `lock`, and waits for ever on one that a killed process
    left. With the directory to itself, a process knows that any such file is stale.
    """
    key = codec.digest(environment.stack, environment.key, system)
    slot = next(slot for slot in itertools.count() if store.claim(f"jit-{key}-{slot}"))
    directory = store.path("jit", f"{key}-{slot}")
    directory.mkdir(parents=True, exist_ok=True)
    for stale in directory.glob("**/lock"):
        stale.unlink()
    return directory
