"""Describe this machine, with a fix for each problem. Exits with 1 if something is broken."""

import json
import os
import re
import shutil
import signal
import subprocess
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path

from gusset.devices import host
from gusset.devices.placement import candidates, describe
from gusset.errors import GussetError
from gusset.files import size_text
from gusset.model import codec
from gusset.model.codec import Pairs
from gusset.model.hardware import Inventory, Need
from gusset.model.machine import container_variables, network_variables
from gusset.model.queries import DoctorInputs
from gusset.pants_program import pants_of
from gusset.store.layout import Store
from gusset.store.network.machine import Machine
from gusset.urls import redact
from gusset.vendors.registry import ACCELERATORS, DEVICE_VENDORS

_ENOUGH_SHM = 10**9
_ENOUGH_DISK = 20 * 10**9  # For a CUDA stack, downloaded and unpacked, and its image.
_RUNTIME_TIMEOUT_SECONDS = 15


class Severity(StrEnum):
    OK = "ok"
    WARNING = "warning"  # It limits what can run here.
    ERROR = "error"  # It breaks something that is meant to work.


@dataclass(frozen=True)
class Finding:
    check: str
    status: Severity
    detail: str
    fix: str = ""


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=_doctor)


def _doctor(root: Path, options: Namespace) -> int:
    inventory = host.probe(os.environ)
    store = _store(Store.locate(os.environ).root)
    findings = [*_devices(inventory), _shm(), store]
    if store.status is Severity.ERROR:  # Pants cannot start either, and would only say the same.
        findings.append(_container_runtime(""))
    else:
        findings += _from_pants(root, inventory)

    healthy = all(finding.status is not Severity.ERROR for finding in findings)
    if options.json:
        document = {"format": 1, "ok": healthy, "devices": inventory.devices, "checks": findings}
        print(json.dumps(document, default=asdict, indent=2))
    else:
        for finding in findings:
            print(f"{finding.status:<8} {finding.check}: {finding.detail}")
            if finding.fix:
                print(f"{'':<8} Fix: {finding.fix}")
    return 0 if healthy else 1


def _from_pants(root: Path, inventory: Inventory) -> Iterator[Finding]:
    # A daemon would not repeat a warning about the remote cache on every run.
    flags = ("--no-pantsd", "--no-colors", "--level=warn", "--remote-cache-warnings=backoff")
    pants = subprocess.run(
        [pants_of(root), *flags, "gusset-describe"], capture_output=True, errors="replace"
    )
    if pants.returncode:
        fix = "Mend that; ./pants list :: shows it too."
        yield Finding("pants", Severity.ERROR, redact(pants.stderr.strip()), fix)
        yield _container_runtime("")
        return
    settings = codec.loads(DoctorInputs, pants.stdout)
    yield from _stacks(settings.accelerators, inventory)
    yield _sandbox(settings)
    yield _container_runtime(settings.container_runtime)
    yield _remote_cache(settings, pants.stderr)


def _devices(inventory: Inventory) -> Iterator[Finding]:
    for device in inventory.devices:
        yield Finding(device.kind, Severity.OK, f"{describe(device)}, {device.id}")
    for vendor in DEVICE_VENDORS:
        devices = inventory.of_kind(vendor.kind)
        absences = [absence for absence in inventory.absences if absence.kind == vendor.kind]
        if vendor.driver_name:
            for driver in sorted({device.driver for device in devices}):
                yield Finding("driver", Severity.OK, f"{vendor.driver_name} {driver}")
        for absence in absences:
            status = Severity.ERROR if absence.is_broken else Severity.WARNING
            yield Finding(absence.kind, status, absence.reason, absence.fix)
        if not (devices or absences):
            yield Finding(
                vendor.kind, Severity.OK, f"none, so {vendor.kind.upper()} tests are not run"
            )


def _stacks(accelerators: Pairs, inventory: Inventory) -> Iterator[Finding]:
    for address, accelerator in sorted(accelerators):
        vendor = ACCELERATORS[accelerator]
        if accelerator not in vendor.least_drivers:
            continue
        need = Need(accelerator, 1)
        device = next(iter(candidates(need, inventory)), None)
        if device and (problem := vendor.problem(need, device)):
            yield Finding(f"stack {address}", Severity.ERROR, problem.cause, f"{problem.fix}.")
        else:
            here = f"this machine has {device.driver}" if device else "only its CPU tests run here"
            needs = f"{accelerator} needs driver {vendor.least_drivers[accelerator]} or later"
            yield Finding(f"stack {address}", Severity.OK, f"{needs}; {here}")


def _sandbox(settings: DoctorInputs) -> Finding:
    if settings.sandbox == "off":
        detail = 'off, so tests see this machine; sandbox = "auto" in [gusset] turns it on'
        return Finding("sandbox", Severity.OK, detail)
    if not (found := settings.sandbox_obstacle):
        return Finding("sandbox", Severity.OK, f"{settings.sandbox}, and it works here")
    if settings.sandbox == "strict":
        return Finding("sandbox", Severity.ERROR, f"no test can run: {found.cause}", found.fix)
    return Finding("sandbox", Severity.WARNING, f"tests run without it: {found.cause}", found.fix)


def _shm() -> Finding:
    size = shutil.disk_usage("/dev/shm").total if os.path.isdir("/dev/shm") else 0
    detail = f"/dev/shm has {size_text(size)}"
    if size >= _ENOUGH_SHM:
        return Finding("shm", Severity.OK, detail)
    detail += ", too little for NCCL and PyTorch's data loaders"
    fix = "Start this container with --shm-size=16g, or mount a larger tmpfs there."
    return Finding("shm", Severity.WARNING, detail, fix)


def _store(store: Path) -> Finding:
    for path in (store, *sorted(store.glob("*"))):
        if not os.access(path, os.W_OK):
            fix = "Make it writable, or point GUSSET_CACHE at a directory that you can write to."
            return Finding(
                "disk", Severity.ERROR, f"the store is read-only: cannot write to {path}", fix
            )
    free = shutil.disk_usage(store).free
    detail = f"{size_text(free)} free for the store at {store}"
    if free >= _ENOUGH_DISK:
        return Finding("disk", Severity.OK, detail)
    fix = "Run ./gusset cache gc --max-size=SIZE, or point GUSSET_CACHE at a larger disk."
    return Finding("disk", Severity.WARNING, f"{detail}; a CUDA stack takes about 10 GB", fix)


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
        return Finding("container runtime", Severity.OK, runtimes.find(machine).program)
    except GussetError as error:
        detail, fix = error.problem
        fix = f"{fix} Only running images and testing in them needs it.".lstrip()
        return Finding("container runtime", Severity.WARNING, detail, fix)
    finally:
        signal.alarm(0)


def _remote_cache(settings: DoctorInputs, log: str) -> Finding:
    """Judge the remote cache by Pants's warning, since its counters give no cause of failure."""
    uses = {"reads": settings.reads_remote_cache, "writes": settings.writes_remote_cache}
    verbs = " and ".join(verb for verb, is_used in uses.items() if is_used)
    if not verbs:
        return Finding("remote cache", Severity.OK, "none is set; docs/reference/ci.md says how")
    address = redact(settings.remote_cache_address)
    failure = re.search(r"Failed to (read from|write to) remote cache \(.*?\): (.*)", log)
    if not failure:
        return Finding("remote cache", Severity.OK, f"{address} answers {verbs}")
    if re.search("Unauthenticated|PermissionDenied", failure[2]):
        fix = f"The server refused your token. Get one that may {failure[1]} this cache."
    else:
        fix = (
            "Check that the server is up, and the options remote_store_address, "
            "remote_instance_name and remote_ca_certs_path."
        )
    detail = f"cannot {failure[1]} {address}: {redact(failure[2])}"
    return Finding("remote cache", Severity.ERROR, detail, fix)
