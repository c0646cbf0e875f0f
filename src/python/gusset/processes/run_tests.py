"""Runs pytest."""

from __future__ import annotations

from gusset import codec
from gusset.processes.hosts import host_of
from gusset.store.fetch import Fetcher
from gusset.testing.runner import Place, run_pytest
from gusset.testing.spec import PytestRun


def main(fetcher: Fetcher, request: str) -> int:
    return run_pytest(fetcher, host_of(fetcher), codec.loads(PytestRun, request), Place())
