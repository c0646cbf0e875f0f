"""A PEX with everything pinned: what the backend asks to have built."""

from __future__ import annotations

from dataclasses import dataclass

from gusset.stacks.spec import Pairs
from gusset.store.pins import Environment, Interpreter

# Where the process finds the user's code, without its source roots.
CODE_DIRECTORY = "code"
LAYOUTS = ("packed", "zipapp")


@dataclass(frozen=True)
class PexRequest:
    address: str
    environment: Environment
    platform: str
    entry_point: str  # MODULE or MODULE:FUNCTION; empty for an interpreter.
    host_python: Interpreter
    destination: str
    summary: str  # The JSON file to write, among the process's outputs.
    layout: str = "packed"
    args: tuple[str, ...] = ()
    env: Pairs = ()
