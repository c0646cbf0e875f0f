"""A PEX with everything pinned: what the backend asks to have built."""

from dataclasses import dataclass

from gusset.model.codec import Pairs, StrEnum
from gusset.model.requests import Request
from gusset.model.stacks.pins import Environment, Interpreter

# Where the process finds the user's code, without its source roots.
CODE_DIRECTORY = "code"


class PexLayout(StrEnum):
    PACKED = "packed"
    ZIPAPP = "zipapp"


@dataclass(frozen=True)
class PexRequest(Request[None]):
    handler = "pexes.build:build_pex"

    address: str
    environment: Environment
    platform: str
    entry_point: str  # MODULE or MODULE:FUNCTION; empty for an interpreter.
    host_python: Interpreter
    destination: str
    summary: str  # The JSON file to write, among the process's outputs.
    layout: PexLayout = PexLayout.PACKED
    args: tuple[str, ...] = ()
    env: Pairs = ()
    data: tuple[str, ...] = ()  # For the summary.
