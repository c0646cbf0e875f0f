"""Asking nvidia-smi for this machine's GPUs."""

from __future__ import annotations

import csv
import shutil
import subprocess
from collections.abc import Mapping

from gusset.devices.inventory import Device, Inventory

TIMEOUT_SECONDS = 20
_FIELDS = ("uuid", "name", "driver_version")


def probe(environ: Mapping[str, str]) -> Inventory:
    program = shutil.which("nvidia-smi", path=environ.get("PATH", ""))
    if not program:
        return _none("nvidia-smi is not on PATH")
    try:
        result = subprocess.run(
            [program, f"--query-gpu={','.join(_FIELDS)}", "--format=csv"],
            env=environ,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return _none(f"nvidia-smi did not answer within {TIMEOUT_SECONDS} s")
    if result.returncode:
        return _none(f"nvidia-smi failed: {(result.stdout + result.stderr).strip()}")
    rows = list(csv.reader(result.stdout.splitlines(), skipinitialspace=True))[1:]
    return Inventory(tuple(Device("gpu", *row) for row in rows if len(row) == len(_FIELDS)))


def _none(reason: str) -> Inventory:
    return Inventory(absences=(("gpu", reason),))
