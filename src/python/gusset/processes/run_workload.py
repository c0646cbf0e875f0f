"""Runs a workload."""

from gusset.model.execution.findings import Findings
from gusset.model.workloads.workload import DryRunRequest, Workload
from gusset.processes.hosts import host_of
from gusset.store.context import Context
from gusset.workloads.run import describe_workload, run_workload


def run(context: Context, request: Workload) -> Findings:
    return run_workload(context, host_of(context), request)


def describe(context: Context, request: DryRunRequest) -> str:
    return describe_workload(context, host_of(context), request.workload)
