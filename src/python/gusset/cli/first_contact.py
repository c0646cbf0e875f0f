"""Check that tests would get this machine's GPUs. Needs no network, and installs nothing."""

from __future__ import annotations

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

if __name__ == "__main__":
    if sys.version_info < (3, 9):  # noqa: UP036
        sys.exit("gusset: first-contact needs python3, 3.9 or later.")
    sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from gusset.devices import placement
from gusset.devices.host import Host
from gusset.errors import exit_status
from gusset.model.hardware import Hardware, Need
from gusset.model.machine import store_root
from gusset.sandboxes.bubblewrap import Bubblewrap, Devices, Mount
from gusset.vendors.interface import Vendor
from gusset.vendors.registry import DEVICE_VENDORS, KINDS

_TIMEOUT_SECONDS = 120


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ask-driver", choices=KINDS, help=argparse.SUPPRESS)
    parser.set_defaults(run=lambda _, options: _run(options))


def _run(options: argparse.Namespace) -> int:
    if options.ask_driver:
        print(json.dumps(KINDS[options.ask_driver].devices_seen()))
        return 0
    system, libc = f"{platform.system()} {platform.release()}", " ".join(platform.libc_ver())
    print(f"{system} {platform.machine()}, {libc}, Python {platform.python_version()}")
    outcomes = []
    with tempfile.TemporaryDirectory() as directory:
        host = Host(os.environ, Path(directory), print, in_pants=False)
        inventory = host.inventory()
        for device in inventory.devices:
            print(f"{device.kind}: {placement.describe(device)}, driver {device.driver or '?'}")
        for absence in inventory.absences:
            print(f"{absence.kind}: {absence.reason}. {absence.fix}")
        for vendor in (vendor for vendor in DEVICE_VENDORS if inventory.of_kind(vendor.kind)):
            for outcome, text in _checks(host, vendor):
                outcomes.append(outcome)
                print(f"{outcome:8}{text}", flush=True)
    if "ok" not in outcomes and "FAILED" not in outcomes:
        print("Nothing was confirmed: this machine has no device whose driver Gusset can ask.")
    return int("FAILED" in outcomes or "ok" not in outcomes)


def _checks(host: Host, vendor: Vendor) -> Iterator[tuple[str, str]]:
    inventory, usable = host.inventory(), []
    for accelerator in vendor.accelerators:
        problem = placement.on_this_machine(Need(accelerator, 1), inventory, accelerator).problem
        if problem:
            yield "note", problem
        else:
            usable.append(accelerator)
    if not usable:
        yield "FAILED", f"no stack can use this machine's {vendor.device_name}s"
        return
    devices = placement.candidates(Need(usable[-1], 1), inventory)
    count = len(devices) if vendor.is_divisible else 1
    rounds: dict[str, Sequence[float]] = {"a CPU test": [0], f"{count} x 1 device": [1] * count}
    if count > 1 and not devices[0].partition:
        rounds[f"1 x {count} devices"] = [count]
    if vendor.is_divisible:
        rounds["2 x 0.5 device"] = [0.5, 0.5]
    for title, amounts in rounds.items():
        needs = [Need(usable[-1], amount) for amount in amounts]
        with ExitStack() as held:
            hardware = devices[0].hardware
            leases = [
                held.enter_context(host.lease(title, need, hardware, may_step_aside=False))
                for need in needs
            ]
            answers = [_ask(host, vendor, need, leased) for need, leased in zip(needs, leases)]
        if None in answers:
            yield "leased", f"{title}; the driver cannot be asked"
        elif wrong := [answer for answer in answers if answer]:
            yield "FAILED", f"{title}: {wrong[0]}"
        elif min(amounts) >= 1 and len(set(leases)) < len(leases):
            yield "FAILED", f"{title}: two leases got the same device"
        else:
            yield "ok", f"{title}: each process sees just what it leased"
    yield _in_a_sandbox(host, vendor, Need(usable[-1], 1), devices[0].hardware)


def _in_a_sandbox(host: Host, vendor: Vendor, need: Need, hardware: Hardware) -> tuple[str, str]:
    """Use this machine's system for the base, with the driver's own places masked."""
    installed = map(str, store_root(host.environ).glob("programs/bubblewrap-*/bin/bwrap"))
    if not (program := next(installed, None) or shutil.which("bwrap")):
        return "note", "the sandbox was not tried: install bubblewrap, or run ./gusset doctor first"
    sandbox = Bubblewrap(Path(program), Path("/"))
    if found := sandbox.obstacle():
        return "note", f"this machine allows no sandbox: {found.cause}. {found.fix}"
    devices = Devices.of(vendor, host.environ)
    own = {os.path.realpath(sys.base_prefix), str(Path(__file__).resolve().parents[1])}
    mounts = [Mount(Path(path), path) for path in sorted(own)]
    masked = {str(file.source) for file in devices.files if file.source.is_relative_to("/usr")}
    mounts += (Mount(Path(os.devnull), path) for path in sorted(masked) if ".so" in path)
    title = f"1 device in a sandbox, with {len(devices.files)} files of the driver"
    with host.lease(title, need, hardware, may_step_aside=False) as leased:
        command, environ = sandbox.invocation(
            _asking(vendor),
            host.variables(need, leased),
            cwd="/",
            private=host.directory,
            mounts=mounts,
            devices=devices,
        )
        answer = _compare(command, environ, leased)
    if answer is None:
        return "leased", f"{title}; the driver cannot be asked"
    return ("FAILED", f"{title}: {answer}") if answer else ("ok", f"{title}: it sees just that")


def _asking(vendor: Vendor) -> list[str]:
    python, script = map(os.path.realpath, (sys.executable, __file__))
    return [python, "-IB", script, f"--ask-driver={vendor.kind}"]


def _ask(host: Host, vendor: Vendor, need: Need, leased: Sequence[str]) -> str | None:
    """Start a process as a test is started."""
    # A CPU test gets the driver's path too, so that it could see a device that was not hidden.
    driver = host.driver_variables(Need(need.accelerator, 1), {})
    return _compare(_asking(vendor), {**host.variables(need, leased), **driver}, leased)


def _compare(command: list[str], environ: dict[str, str], leased: Sequence[str]) -> str | None:
    """Return what is wrong with the devices that a command reports, or None if that is unknown."""
    try:
        child = subprocess.run(
            command, env=environ, capture_output=True, errors="replace", timeout=_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        return f"the driver did not answer within {_TIMEOUT_SECONDS} s"
    if child.returncode:
        return child.stderr.strip().rpartition("\n")[2] or f"exit status {child.returncode}"
    if (seen := json.loads(child.stdout.splitlines()[-1])) is None:
        return None
    if len(seen) == len(leased) and all(map(str.endswith, leased, seen)):
        return ""
    return f"it leased {', '.join(leased) or 'none'}, and sees {', '.join(seen) or 'none'}"


if __name__ == "__main__":
    own_parser = argparse.ArgumentParser("gusset first-contact", description=__doc__)
    declare(own_parser)
    sys.exit(exit_status(lambda: _run(own_parser.parse_args()), "gusset: "))
