"""How many compilers this machine can run at once."""

import os
from contextlib import suppress
from pathlib import Path

from gusset.store.parallel import CORES

# What nvcc takes for one architecture of a heavy kernel. A C++ file that includes torch takes half.
_BYTES_OF_A_JOB = 4e9


def memory(system: Path = Path("/")) -> int:
    """Return the machine's memory, or the limit of a container or Slurm job if that is lower."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for line in (system / "proc/self/cgroup").read_text().splitlines():
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for each in (group, *group.parents):
            for file in (f"{each}/memory.max", f"memory/{each}/memory.limit_in_bytes"):
                with suppress(OSError, ValueError):
                    limits.append(int((system / "sys/fs/cgroup" / file).read_text()))
    return min(limits)


def jobs_and_threads(memory: int, cores: int = CORES) -> tuple[int, int]:
    """Return the number of compilers, and of the architectures that each may work on at once."""
    room = max(1, round(memory / _BYTES_OF_A_JOB))
    jobs = min(cores, room)
    return jobs, min(cores, room // jobs)
