"""Runs of pytest in a sandbox, in an image, and in a package's source.

They are apart from `tests.py` so that the values of images and sources are in no other test's key.
"""

from dataclasses import dataclass
from typing import Optional

from gusset.model.findings import Findings
from gusset.model.images.image import RunnableImage
from gusset.model.requests import Request
from gusset.model.sandboxes import Sandbox
from gusset.model.stacks.pins import Package
from gusset.model.stacks.sources import SourceTree
from gusset.model.tests.run import PytestRun


@dataclass(frozen=True)
class SandboxedTestRequest(Request[Findings]):
    handler = "processes.run_sandboxed_tests:run"

    run: PytestRun
    sandbox: Sandbox

    def is_cacheable(self, result: Findings) -> bool:
        return self.run.is_cacheable(result)


@dataclass(frozen=True)
class ImageTestRequest(Request[Findings]):
    handler = "processes.run_image_tests:run"

    run: PytestRun
    image: RunnableImage
    shm_size: str

    def is_cacheable(self, result: Findings) -> bool:
        return self.run.is_cacheable(result)


@dataclass(frozen=True)
class DownstreamRequest(Request[Findings]):
    handler = "processes.run_downstream_tests:run"

    run: PytestRun
    package: Package
    tree: SourceTree
    path: str
    sandbox: Optional[Sandbox] = None

    def is_cacheable(self, result: Findings) -> bool:
        return self.run.is_cacheable(result)
