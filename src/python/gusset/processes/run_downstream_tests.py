"""Runs pytest in the source of one of a stack's packages."""

import os
from dataclasses import dataclass
from pathlib import Path

from gusset.model.findings import Findings
from gusset.model.tests.elsewhere import DownstreamRequest
from gusset.model.tests.run import EXTRA_OUTPUT
from gusset.processes.hosts import host_of
from gusset.processes.run_sandboxed_tests import run_in_sandbox
from gusset.stacks.sources.trees import check_out
from gusset.store.context import Context
from gusset.testing import downstream
from gusset.testing.runner import Location, run_pytest


@dataclass(frozen=True)
class InTheSource(Location):
    context: Context
    request: DownstreamRequest

    def prepare(self, venv: Path) -> None:
        request, run = self.request, self.request.run
        if not request.package.source:
            self.context.package(request.package)
        project = check_out(self.context, request.tree, Path("source").absolute()).project
        site_packages = venv / run.environment.interpreter.site_packages
        downstream.prepare(run.name, project, request.path, site_packages)
        if not (project / EXTRA_OUTPUT).exists():
            (project / EXTRA_OUTPUT).symlink_to(os.path.relpath(EXTRA_OUTPUT, project))
        os.chdir(project)


def run(context: Context, request: DownstreamRequest) -> Findings:
    location = InTheSource(context, request)
    if request.sandbox:
        return run_in_sandbox(context, request.run, request.sandbox, location)
    return run_pytest(context, host_of(context), request.run, location)
