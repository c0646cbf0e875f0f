"""Builds a wheel from source."""

from __future__ import annotations

from pathlib import Path

from gusset import codec
from gusset.stacks.builds.spec import OUTPUT, BuildRequest
from gusset.stacks.builds.wheel import build_wheel
from gusset.store.fetch import Fetcher


def main(fetcher: Fetcher, request: str) -> int:
    build_wheel(fetcher, codec.loads(BuildRequest, request), Path(OUTPUT))
    return 0
