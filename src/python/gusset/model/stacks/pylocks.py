"""The request to export a stack for a platform that Gusset does not run on."""

from dataclasses import dataclass

from gusset.model.requests import Request
from gusset.model.stacks.pins import Environment


@dataclass(frozen=True)
class PylockRequest(Request[None]):
    """Write a pylock.toml, with its files beside it, so that it names no mirror or credential."""

    handler = "stacks.pylocks:export"

    environment: Environment
    directory: str
