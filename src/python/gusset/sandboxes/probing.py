"""Installing bubblewrap, and finding out whether this machine lets it work."""

from collections.abc import Sequence
from pathlib import Path

from gusset.model.sandboxes import Obstacle, SandboxProbeRequest
from gusset.model.stacks.pins import CondaPackage
from gusset.sandboxes.bubblewrap import Bubblewrap
from gusset.store.context import Context
from gusset.store.install.interpreters import ensure_program


def ensure_bubblewrap(context: Context, pins: Sequence[CondaPackage]) -> Path:
    if pins:
        return ensure_program(context, "bubblewrap", pins) / "bin/bwrap"
    from gusset.debian.bubblewrap import ensure_debians  # At the top, it would slow amd64's tests.

    return ensure_debians(context)


def probe(context: Context, request: SandboxProbeRequest) -> tuple[Obstacle, ...]:
    found = Bubblewrap(ensure_bubblewrap(context, request.bubblewrap), Path("/")).obstacle()
    return (found,) if found else ()
