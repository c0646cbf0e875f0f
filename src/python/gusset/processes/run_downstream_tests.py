"""Runs pytest in the source of one of a stack's packages."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from gusset import codec
from gusset.processes.hosts import host_of
from gusset.processes.pytest_requests import DownstreamRequest
from gusset.stacks.sources.trees import check_out
from gusset.store.fetch import Fetcher
from gusset.testing import downstream
from gusset.testing.runner import Place, run_pytest
from gusset.testing.spec import EXTRA_OUTPUT


@dataclass(frozen=True)
class InTheSource(Place):
    fetcher: Fetcher
    request: DownstreamRequest

    def prepare(self, venv: Path) -> None:
        request, run = self.request, self.request.run
        if not request.package.source:
            self.fetcher.package(request.package)
        project = check_out(self.fetcher, request.tree, Path("source").absolute()).project
        site_packages = venv / run.environment.interpreter.site_packages
        downstream.prepare(run.name, project, request.path, site_packages)
        if not (project / EXTRA_OUTPUT).exists():
            (project / EXTRA_OUTPUT).symlink_to(Path(EXTRA_OUTPUT).absolute())
        os.chdir(project)


def main(fetcher: Fetcher, text: str) -> int:
    request = codec.loads(DownstreamRequest, text)
    return run_pytest(fetcher, host_of(fetcher), request.run, InTheSource(fetcher, request))
