"""Runs a workload."""

from __future__ import annotations

from gusset import codec
from gusset.processes.hosts import host_of
from gusset.store.fetch import Fetcher
from gusset.workloads.run import run_workload
from gusset.workloads.spec import Workload


def main(fetcher: Fetcher, request: str) -> int:
    return run_workload(fetcher, host_of(fetcher), codec.loads(Workload, request))
