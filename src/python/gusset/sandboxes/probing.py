"""Installing bubblewrap, and finding out whether this machine lets it work."""

from collections.abc import Sequence
from pathlib import Path

from gusset.model.sandboxes import Obstacle, SandboxProbeRequest
from gusset.model.stacks.pins import CondaPackage
from gusset.sandboxes.bubblewrap import Bubblewrap
from gusset.store.context import Context
from gusset.store.install.interpreters import ensure_program


def ensure_bubblewrap(context: Context, pins: Sequence[CondaPackage]) -> Path:
    return ensure_program(context, "bubblewrap", pins) / "bin/bwrap"


def probe(context: Context, request: SandboxProbeRequest) -> tuple[Obstacle, ...]:
    found = Bubblewrap(ensure_bubblewrap(context, request.bubblewrap), Path("/")).obstacle()
    return (found,) if found else ()
