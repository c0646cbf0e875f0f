"""Runs pytest in the source of one of a stack's packages."""

import os
from dataclasses import dataclass
from pathlib import Path

from gusset.model.execution.findings import Findings
from gusset.model.tests.run import EXTRA_OUTPUT, PytestRun
from gusset.processes.run_tests import run_here
from gusset.stacks.sources.trees import check_out
from gusset.store.context import Context
from gusset.testing import downstream
from gusset.testing.locations import Location


@dataclass(frozen=True)
class InTheSource(Location):
    context: Context
    run: PytestRun

    def prepare(self, venv: Path) -> None:
        run, upstream = self.run, self.run.upstream
        assert upstream
        if not upstream.package.source:
            self.context.package(upstream.package)
        project = check_out(self.context, upstream.tree, Path("source").absolute()).project
        site_packages = venv / run.environment.interpreter.site_packages
        downstream.prepare(run.name, project, upstream.path, site_packages)
        if not (project / EXTRA_OUTPUT).exists():
            (project / EXTRA_OUTPUT).symlink_to(os.path.relpath(EXTRA_OUTPUT, project))
        os.chdir(project)


def run(context: Context, request: PytestRun) -> Findings:
    return run_here(context, request, InTheSource(context, request))
