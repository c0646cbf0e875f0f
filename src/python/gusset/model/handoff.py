"""What a run of Pants tells its processes outside their cache keys.

A process's arguments, variables and input files are its key, and go to the remote cache. So the
store's path, mirrors and credentials travel in a private directory that lasts for one run. The
user's variables, which hold the secrets of tests, are not even written there: a socket in that
directory serves them.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gusset.model.machine import MachineSettings

SETTINGS_FILE = "settings.json"
PYTHON_FILE = "python"
PROGRESS_FILE = "progress.log"
WARNINGS_FILE = "warnings.log"
MISSES_SOCKET = "misses"  # It answers whether a running test has looked for something it lacks.
FORK_SERVER_SOCKET = "fork-server"  # In the daemon's copy of the code, since it outlasts a run.
# The backend adds these to the user's variables: Pants's process slots, and those for CPU tests.
SLOTS = "GUSSET_SLOTS"
CPU_SLOTS = "GUSSET_CPU_SLOTS"
MAX_NODES = "GUSSET_MAX_NODES"  # The test cluster's, which changes no result.


@dataclass(frozen=True, repr=False)
class Settings:
    store: str
    machine: MachineSettings


@contextmanager
def socket_address(directory: Path, name: str = "variables") -> Iterator[str]:
    """Name the socket by way of a descriptor, because an address has at most 107 bytes."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{name}"
    finally:
        os.close(descriptor)
