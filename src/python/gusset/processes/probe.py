"""Prints this machine's devices as JSON."""

from __future__ import annotations

from gusset import codec
from gusset.processes.hosts import host_of
from gusset.store.fetch import Fetcher


def main(fetcher: Fetcher, request: str) -> int:
    print(codec.dumps(host_of(fetcher).inventory()))
    return 0
