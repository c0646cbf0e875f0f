"""Runs pytest on this machine, in a sandbox or without one."""

from concurrent.futures import ThreadPoolExecutor

from gusset.model.execution.findings import Findings
from gusset.model.requests import StartAgain
from gusset.model.tests.run import OnThisMachine, PytestRun
from gusset.processes.hosts import host_of
from gusset.sandboxes import roots
from gusset.sandboxes.bubblewrap import Devices
from gusset.store.context import Context
from gusset.testing.locations import Location
from gusset.testing.runner import run_pytest
from gusset.testing.sandboxed import Sandboxed
from gusset.vendors.registry import vendor_of


def run(context: Context, request: PytestRun) -> Findings:
    return run_here(context, request, Location())


def run_here(context: Context, run: PytestRun, location: Location) -> Findings:
    assert isinstance(run.place, OnThisMachine)
    host, sandbox = host_of(context), run.place.sandbox
    if not sandbox:
        return run_pytest(context, host, run, location)
    # As with its virtualenv, a CPU test does not wait for the search for damage.
    prepared = roots.prepare(context, sandbox, check=run.interactive or bool(run.hardware))
    is_intact = ThreadPoolExecutor(1).submit(context.store.holds, "roots", prepared.root.name)
    devices = Devices.of(vendor_of(run.need), host.environ)
    findings = run_pytest(context, host, run, Sandboxed(prepared, devices, location))
    if not is_intact.result():
        roots.prepare(context, sandbox)
        raise StartAgain
    return findings
