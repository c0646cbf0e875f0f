"""Checking that a run used its cluster's fast network."""

import re
from collections.abc import Iterator
from pathlib import Path

from gusset.workloads.launchers.interface import Job
from gusset.workloads.logs import log_of, text_lines


def problems(job: Job, directory: Path, ranks: int) -> Iterator[str]:
    cluster, vendor = job.workload.cluster, job.vendor
    if not (cluster and job.network_variables and vendor.socket_fallback):
        return
    pattern = re.compile(vendor.socket_fallback.encode())
    for rank in range(ranks):
        matches = map(pattern.search, text_lines(log_of(directory, rank)))
        if found := next(filter(None, matches), None):
            packages = ", ".join(f'"{name}"' for name in vendor.image_packages)
            yield (
                f"{cluster.address} declares a fast network, but rank {rank} fell back to sockets: "
                f"{found[0].decode()}\nFor InfiniBand or RoCE, add {packages} to the image's "
                "`system_packages`; other networks need their plugin. Check too that the container "
                "gets the network's devices."
            )
            return
