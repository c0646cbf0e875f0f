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

from gusset.model.hardware import Absence, Device, Inventory

KIND = "gpu"
TIMEOUT_SECONDS = 20
_REQUIRED = ("index", "uuid", "name", "driver_version", "memory.total")
# An older nvidia-smi refuses the whole query if it does not know one of these.
_OPTIONAL = (("compute_cap", "mig.mode.current"), ("compute_cap",), ("mig.mode.current",), ())
_INVALID_ARGUMENT = 2
_CORRUPT_INFOROM = 14  # Only a warning: the GPUs are listed, and compute.
_MEND_THE_DRIVER = (
    "If this machine has a GPU, install or reload NVIDIA's driver until `nvidia-smi` lists it. "
    "Without one, GPU tests are not run."
)


class _ProbeError(Exception):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


def probe(environ: Mapping[str, str]) -> Inventory:
    """List the GPUs that this environment may use, and say why any others cannot be used."""
    if not shutil.which("nvidia-smi", path=environ.get("PATH", "")):
        return Inventory(absences=(Absence(KIND, "nvidia-smi is not on PATH", _MEND_THE_DRIVER),))
    gpus: list[tuple[str, Device]] = []
    absences = []
    try:
        rows = _query(environ)
        partitioned = any(row.get("mig.mode.current") == "Enabled" for row in rows)
        listing = _ask(environ, "-L") if partitioned else ""
    except _ProbeError as error:
        return Inventory(absences=(_broken(str(error)),))
    for row in rows:
        gpu = _device(row)
        if not gpu:
            absences.append(
                _broken(f"nvidia-smi cannot identify a GPU ({', '.join(row.values())})")
            )
        elif row.get("mig.mode.current") != "Enabled":
            gpus.append((row["index"], gpu))
        elif instances := _instances(gpu, listing):
            gpus += ((row["index"], instance) for instance in instances)
        else:
            reason = f"GPU {row['index']} is in MIG mode and has no instance"
            fix = "Create instances with `nvidia-smi mig`, or turn MIG off."
            absences.append(Absence(KIND, reason, fix))
    if not rows:
        absences.append(_broken("nvidia-smi lists none"))
    devices = _visible(gpus, environ.get("CUDA_VISIBLE_DEVICES"))
    if hidden := len(gpus) - len(devices):
        reason = f"CUDA_VISIBLE_DEVICES hides {hidden} of {len(gpus)}"
        absences.append(Absence(KIND, reason, "Unset CUDA_VISIBLE_DEVICES to test on all of them."))
    return Inventory(tuple(devices), tuple(absences))


def _broken(reason: str) -> Absence:
    return Absence(KIND, reason, _MEND_THE_DRIVER, is_broken=True)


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
    try:
        child = subprocess.Popen(
            ["nvidia-smi", *arguments],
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
    """Read one row. nvidia-smi prints what it does not know in brackets, as in `[N/A]`."""
    known = {field: text for field, text in row.items() if not re.match(r"\[|N/A$|ERR!|$", text)}
    if not known.keys() >= {"uuid", "name"} or not _is_version(row["driver_version"]):
        return None
    mebibytes = re.match(r"\d+", known.get("memory.total", ""))
    capability = known.get("compute_cap", "")
    return Device(
        KIND,
        known["uuid"],
        known["name"],
        known["driver_version"],
        int(mebibytes[0]) * 2**20 / 1e9 if mebibytes else 0,
        capability if _is_version(capability) else "",
    )


def _is_version(text: str) -> bool:
    return bool(re.fullmatch(r"\d+(\.\d+)*", text))


def _instances(gpu: Device, listing: str) -> list[Device]:
    """Read a GPU's MIG instances, which `nvidia-smi -L` lists below that GPU's line."""
    section = listing.partition(f"{gpu.id})")[2].partition("\nGPU ")[0]
    found = re.findall(r"MIG (\S*?(\d+)gb\S*) +Device +\d+: \(UUID: (MIG-[^)]+)\)", section)
    return [
        replace(gpu, id=uuid, model=f"{gpu.model} MIG {profile}", memory_gb=int(gb), partition=True)
        for profile, gb, uuid in found
    ]


def _visible(gpus: Sequence[tuple[str, Device]], setting: str | None) -> list[Device]:
    """Apply CUDA_VISIBLE_DEVICES: indexes or starts of UUIDs, up to the first unknown one."""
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
