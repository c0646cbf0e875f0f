"""Pins the value of `--gusset-source`, and prints the tree as JSON."""

from __future__ import annotations

from gusset import codec
from gusset.processes.requests import OverrideRequest
from gusset.stacks.sources.overrides import overridden
from gusset.store.fetch import Fetcher


def main(fetcher: Fetcher, text: str) -> int:
    request = codec.loads(OverrideRequest, text)
    print(codec.dumps(overridden(fetcher, request.tree, request.value)))
    return 0
