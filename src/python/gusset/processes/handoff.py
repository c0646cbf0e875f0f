"""What a run of Pants tells its processes outside their cache keys.

A process's arguments, variables and input files are its key, and go to the remote cache. So the
store's path, mirrors and credentials travel in a private directory that lasts for one run.
"""

from __future__ import annotations

from dataclasses import dataclass

from gusset.store.machine import Machine

SETTINGS_FILE = "settings.json"
PYTHON_FILE = "python"
PROGRESS_FILE = "progress.log"
# Not in the handoff but among a process's inputs, beside its request.
BUILT_WHEELS = "wheels"


@dataclass(frozen=True, repr=False)
class Settings:
    store: str
    machine: Machine
