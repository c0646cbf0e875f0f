"""Describe this machine, with a fix for each problem. Exits with 1 if something is broken."""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
import subprocess
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from gusset.devices import host
from gusset.devices.inventory import LEAST_DRIVER, Inventory, describe, driver_problem
from gusset.errors import GussetError
from gusset.store.layout import Store
from gusset.store.machine import Machine, container_variables, network_variables
from gusset.store.progress import size_text
from gusset.store.urls import redact

_ENOUGH_SHM = 10**9
_ENOUGH_DISK = 20 * 10**9  # A CUDA stack, downloaded and unpacked, and its image.
_RUNTIME_TIMEOUT_SECONDS = 15


@dataclass(frozen=True)
class Finding:
    check: str
    # A warning limits what can run here. An error breaks something that is meant to work.
    status: Literal["ok", "warning", "error"]
    detail: str
    fix: str = ""


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=_doctor)


def _doctor(root: Path, options: Namespace) -> int:
    inventory = host.probe(os.environ)
    findings = [*_devices(inventory), _shm(), _disk(Store.locate(os.environ).root)]
    # Without the daemon, which does not repeat a warning about the remote cache on every run.
    pants = subprocess.run(
        [
            root / "pants",
            "--no-pantsd",
            "--no-colors",
            "--level=warn",
            "--remote-cache-warnings=backoff",
            "gusset-describe",
        ],
        capture_output=True,
        errors="replace",
    )
    if pants.returncode:
        cause = redact(pants.stderr.strip())
        findings.append(
            Finding("pants", "error", cause, "Mend that; ./pants list :: shows it too.")
        )
        findings.append(_container_runtime(""))
    else:
        settings = json.loads(pants.stdout)
        findings += _stacks(settings["stacks"], inventory)
        findings += _parallelism(settings["parallelism"], inventory)
        findings.append(_container_runtime(settings["container_runtime"]))
        findings.append(_remote_cache(settings["remote_cache"], pants.stderr))

    healthy = all(finding.status != "error" for finding in findings)
    if options.json:
        devices, checks = list(map(asdict, inventory.devices)), list(map(asdict, findings))
        print(
            json.dumps({"format": 1, "ok": healthy, "devices": devices, "checks": checks}, indent=2)
        )
    else:
        for finding in findings:
            print(f"{finding.status:<8} {finding.check}: {finding.detail}")
            if finding.fix:
                print(f"{'':<8} Fix: {finding.fix}")
    return 0 if healthy else 1


def _devices(inventory: Inventory) -> Iterator[Finding]:
    for device in inventory.devices:
        yield Finding(device.kind, "ok", f"{describe(device)}, {device.id}")
    for driver in sorted({device.driver for device in inventory.devices if device.kind == "gpu"}):
        yield Finding("driver", "ok", f"NVIDIA {driver}")
    for kind, reason in inventory.absences:
        if "CUDA_VISIBLE_DEVICES" in reason:
            fix = "Unset CUDA_VISIBLE_DEVICES to test on all of them."
        elif "MIG" in reason:
            fix = "Create instances with `nvidia-smi mig`, or turn MIG off."
        else:
            fix = (
                "If this machine has a GPU, install or reload NVIDIA's driver until `nvidia-smi` "
                "lists it. Without one, GPU tests are not run."
            )
        broken = reason.startswith("nvidia-smi") and "not on PATH" not in reason
        yield Finding(kind, "error" if broken else "warning", reason, fix)
    if not any(device.kind == "tpu" for device in inventory.devices):
        yield Finding("tpu", "ok", "none, so TPU tests are not run")


def _stacks(stacks: Mapping[str, str], inventory: Inventory) -> Iterator[Finding]:
    driver = next((device.driver for device in inventory.devices if device.kind == "gpu"), "")
    for address, accelerator in sorted(stacks.items()):
        if accelerator not in LEAST_DRIVER:
            continue
        if driver and (problem := driver_problem(accelerator, driver)):
            detail, _, fix = problem.partition(". ")
            yield Finding(f"stack {address}", "error", detail, fix)
        else:
            here = f"this machine has {driver}" if driver else "only its CPU tests run here"
            needs = f"{accelerator} needs driver {LEAST_DRIVER[accelerator]} or later"
            yield Finding(f"stack {address}", "ok", f"{needs}; {here}")


def _parallelism(slots: int, inventory: Inventory) -> Iterator[Finding]:
    if slots < (gpus := sum(device.kind == "gpu" for device in inventory.devices)):
        yield Finding(
            "parallelism",
            "warning",
            f"Pants runs {slots} processes at once, too few to keep {gpus} GPUs busy",
            f"Set [GLOBAL].process_execution_local_parallelism to {8 * gpus}.",
        )


def _shm() -> Finding:
    size = shutil.disk_usage("/dev/shm").total if os.path.isdir("/dev/shm") else 0
    if size >= _ENOUGH_SHM:
        return Finding("shm", "ok", f"/dev/shm has {size_text(size)}")
    return Finding(
        "shm",
        "warning",
        f"/dev/shm has {size_text(size)}, too little for NCCL and PyTorch's data loaders",
        "Start this container with --shm-size=16g, or mount a larger tmpfs there.",
    )


def _disk(store: Path) -> Finding:
    free = shutil.disk_usage(store).free
    detail = f"{size_text(free)} free for the store at {store}"
    if free >= _ENOUGH_DISK:
        return Finding("disk", "ok", detail)
    fix = "Run ./gusset cache gc --max-size=SIZE, or point GUSSET_CACHE at a larger disk."
    return Finding("disk", "warning", f"{detail}; a CUDA stack takes about 10 GB", fix)


def _container_runtime(chosen: str) -> Finding:
    from gusset.images import runtimes  # At the top, it would slow every command's start.

    def give_up(*_: object) -> None:
        raise GussetError(f"It did not answer within {_RUNTIME_TIMEOUT_SECONDS} s.\nRestart it.")

    machine = Machine(
        network_variables(os.environ),
        container_variables=container_variables(os.environ),
        container_runtime_option=chosen,
    )
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(_RUNTIME_TIMEOUT_SECONDS)
    try:
        return Finding("container runtime", "ok", runtimes.find(machine).program)
    except GussetError as error:
        detail, _, fix = str(error).partition("\n")
        fix = f"{fix} Only running images and testing in them needs it.".lstrip()
        return Finding("container runtime", "warning", detail, fix)
    finally:
        signal.alarm(0)


def _remote_cache(settings: Mapping[str, Any], log: str) -> Finding:
    verbs = " and ".join(f"{verb}s" for verb in ("read", "write") if settings[verb])
    if not verbs:
        return Finding("remote cache", "ok", "none is set; docs/remote-cache.md says how")
    address = redact(settings["address"])
    failure = re.search(r"Failed to (read from|write to) remote cache \(.*?\): (.*)", log)
    if not failure:
        return Finding("remote cache", "ok", f"{address} answers {verbs}")
    if re.search("Unauthenticated|PermissionDenied", failure[2]):
        fix = f"The server refused your token. Get one that may {failure[1]} this cache."
    else:
        fix = (
            "Check that the server is up, and the options remote_store_address, "
            "remote_instance_name and remote_ca_certs_path."
        )
    return Finding(
        "remote cache", "error", f"cannot {failure[1]} {address}: {redact(failure[2])}", fix
    )
