"""Asking nvidia-smi for this machine's GPUs."""

from __future__ import annotations

import contextlib
import csv
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import replace

from gusset.devices.inventory import Device, Inventory

TIMEOUT_SECONDS = 20
_REQUIRED = ("index", "uuid", "name", "driver_version", "memory.total")
# An older nvidia-smi refuses the whole query if it does not know one of these.
_OPTIONAL = (("compute_cap", "mig.mode.current"), ("compute_cap",), ("mig.mode.current",), ())
_INVALID_ARGUMENT = 2
_CORRUPT_INFOROM = 14  # Only a warning: the GPUs are listed, and compute.


class _ProbeError(Exception):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


def probe(environ: Mapping[str, str]) -> Inventory:
    """Never raises: whatever goes wrong becomes the reason why there is no GPU."""
    gpus: list[tuple[str, Device]] = []
    problems = []
    try:
        rows = _query(environ)
        partitioned = any(row.get("mig.mode.current") == "Enabled" for row in rows)
        listing = _ask(environ, "-L") if partitioned else ""
    except _ProbeError as error:
        return Inventory(absences=(("gpu", str(error)),))
    for row in rows:
        gpu = _device(row)
        if not gpu:
            problems.append(f"nvidia-smi cannot identify a GPU ({', '.join(row.values())})")
        elif row.get("mig.mode.current") != "Enabled":
            gpus.append((row["index"], gpu))
        elif instances := _instances(gpu, listing):
            gpus += ((row["index"], instance) for instance in instances)
        else:
            problems.append(f"GPU {row['index']} is in MIG mode and has no instance")
    if not rows:
        problems.append("nvidia-smi lists none")
    devices = _visible(gpus, environ.get("CUDA_VISIBLE_DEVICES"))
    if hidden := len(gpus) - len(devices):
        problems.append(f"CUDA_VISIBLE_DEVICES hides {hidden} of {len(gpus)}")
    return Inventory(tuple(devices), tuple(("gpu", problem) for problem in problems))


def _query(environ: Mapping[str, str]) -> list[dict[str, str]]:
    for optional in _OPTIONAL:
        fields = (*_REQUIRED, *optional)
        try:
            text = _ask(environ, f"--query-gpu={','.join(fields)}", "--format=csv")
            break
        except _ProbeError as error:
            if not optional or error.status != _INVALID_ARGUMENT:
                raise
    rows = [[cell.strip() for cell in row] for row in csv.reader(text.splitlines()) if row]
    # Lines of another shape are warnings, such as the one about a corrupt infoROM.
    table = [row for row in rows if len(row) == len(fields)]
    if rows and not table:
        raise _ProbeError(f"nvidia-smi printed no table of GPUs: {_first_line(text)}")
    return [dict(zip(fields, row)) for row in table if row[0] != "index"]


def _ask(environ: Mapping[str, str], *arguments: str) -> str:
    program = shutil.which("nvidia-smi", path=environ.get("PATH", ""))
    if not program:
        raise _ProbeError("nvidia-smi is not on PATH")
    try:
        child = subprocess.Popen(
            [program, *arguments],
            env=environ,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        raise _ProbeError(f"nvidia-smi cannot be started: {error.strerror}") from None
    try:
        output, errors = child.communicate(timeout=TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        # Not waited for: one that is stuck in the driver cannot be killed.
        with contextlib.suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)
        raise _ProbeError(
            f"nvidia-smi did not answer within {TIMEOUT_SECONDS} s; the driver may be stuck"
        ) from None
    if (status := child.returncode) not in (0, _CORRUPT_INFOROM):
        cause = _first_line(output + errors)
        raise _ProbeError(f"nvidia-smi failed with exit code {status}: {cause}", status)
    return output


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0].rstrip(".")[:300]


def _device(row: Mapping[str, str]) -> Device | None:
    """What nvidia-smi does not know it prints in brackets, as `[N/A]` or `[Unknown Error]`."""
    known = {field: text for field, text in row.items() if not re.match(r"\[|N/A$|ERR!|$", text)}
    if not known.keys() >= {"uuid", "name"} or not _is_version(row["driver_version"]):
        return None
    mebibytes = re.match(r"\d+", known.get("memory.total", ""))
    capability = known.get("compute_cap", "")
    return Device(
        "gpu",
        known["uuid"],
        known["name"],
        known["driver_version"],
        int(mebibytes[0]) * 2**20 / 1e9 if mebibytes else 0,
        capability if _is_version(capability) else "",
    )


def _is_version(text: str) -> bool:
    return bool(re.fullmatch(r"\d+(\.\d+)*", text))


def _instances(gpu: Device, listing: str) -> list[Device]:
    """`nvidia-smi -L` has a line for each GPU, and below it one for each of its MIG instances."""
    section = listing.partition(f"{gpu.id})")[2].partition("\nGPU ")[0]
    found = re.findall(r"MIG (\S*?(\d+)gb\S*) +Device +\d+: \(UUID: (MIG-[^)]+)\)", section)
    return [
        replace(gpu, id=uuid, model=f"{gpu.model} MIG {profile}", memory_gb=int(gb), partition=True)
        for profile, gb, uuid in found
    ]


def _visible(gpus: Sequence[tuple[str, Device]], setting: str | None) -> list[Device]:
    """As CUDA reads it: indexes or the starts of UUIDs, up to the first that names nothing."""
    if setting is None:
        return [gpu for _, gpu in gpus]
    chosen = []
    for name in map(str.strip, setting.split(",")):
        named = [
            gpu for index, gpu in gpus if name == index or ("-" in name and gpu.id.startswith(name))
        ]
        if not named:
            break
        chosen += named
    return list(dict.fromkeys(chosen))
