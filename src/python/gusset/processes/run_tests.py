"""Runs pytest."""

from gusset.model.findings import Findings
from gusset.model.tests.run import PytestRun
from gusset.processes.hosts import host_of
from gusset.store.context import Context
from gusset.testing.runner import Location, run_pytest


def run(context: Context, request: PytestRun) -> Findings:
    return run_pytest(context, host_of(context), request, Location())
