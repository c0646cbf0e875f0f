"""Runs pytest in the source of one of a stack's packages."""

from __future__ import annotations

from pathlib import Path

from gusset import codec
from gusset.processes.hosts import host_of
from gusset.processes.pytest_requests import DownstreamRequest
from gusset.stacks.sources.trees import check_out
from gusset.store.fetch import Fetcher
from gusset.testing import downstream
from gusset.testing.runner import run_pytest


def main(fetcher: Fetcher, text: str) -> int:
    request = codec.loads(DownstreamRequest, text)
    run = request.run

    def lay_out(venv: Path) -> Path:
        if not request.package.source:
            fetcher.package(request.package)
        project = check_out(fetcher, request.tree, Path("source").absolute()).project
        site_packages = venv / run.environment.interpreter.site_packages
        downstream.prepare(run.name, project, [request.path], site_packages)
        return project

    return run_pytest(fetcher, host_of(fetcher), run, lay_out)
