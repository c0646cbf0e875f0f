"""Puts all that a stack's tests could need into the store."""

from __future__ import annotations

from pathlib import Path

from gusset import codec
from gusset.processes.pytest_requests import FetchRequest
from gusset.stacks.sources.trees import check_out
from gusset.store import parallel
from gusset.store.environments import ensure_environment
from gusset.store.fetch import Fetcher


def main(fetcher: Fetcher, text: str) -> int:
    request = codec.loads(FetchRequest, text)
    # An environment can outlive the wheels that it was made from, which other slices need.
    parallel.each(fetcher.package, [*request.environment.packages, *request.archives])
    ensure_environment(fetcher, request.environment)
    for tree in request.trees:
        check_out(fetcher, tree, Path(f"source-{tree.name}").absolute())
    return 0
