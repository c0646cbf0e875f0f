"""Prints the versions of this machine's compilers as JSON."""

from __future__ import annotations

from gusset import codec
from gusset.processes.requests import ToolchainRequest
from gusset.stacks.builds import toolchain
from gusset.store.fetch import Fetcher


def main(fetcher: Fetcher, text: str) -> int:
    request = codec.loads(ToolchainRequest, text)
    print(
        codec.dumps(toolchain.describe(fetcher.machine.environ, request.variables, request.tools))
    )
    return 0
