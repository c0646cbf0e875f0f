"""Runs pytest in a sandbox."""

from concurrent.futures import ThreadPoolExecutor

from gusset.model.findings import Findings
from gusset.model.requests import StartAgain
from gusset.model.sandboxes import Sandbox
from gusset.model.tests.elsewhere import SandboxedTestRequest
from gusset.model.tests.run import PytestRun
from gusset.processes.hosts import host_of
from gusset.sandboxes import roots
from gusset.sandboxes.bubblewrap import Devices
from gusset.store.context import Context
from gusset.testing.runner import Location, run_pytest
from gusset.testing.sandboxed import Sandboxed
from gusset.vendors.registry import vendor_of


def run(context: Context, request: SandboxedTestRequest) -> Findings:
    return run_in_sandbox(context, request.run, request.sandbox, Location())


def run_in_sandbox(context: Context, run: PytestRun, sandbox: Sandbox, inner: Location) -> Findings:
    # As with its virtualenv, a CPU test does not wait for the search for damage.
    prepared = roots.prepare(context, sandbox, check=run.interactive or bool(run.hardware))
    is_intact = ThreadPoolExecutor(1).submit(context.store.holds, "roots", prepared.root.name)
    host = host_of(context)
    location = Sandboxed(prepared, Devices.of(vendor_of(run.need), host.environ), inner)
    findings = run_pytest(context, host, run, location)
    if not is_intact.result():
        roots.prepare(context, sandbox)
        raise StartAgain
    return findings
