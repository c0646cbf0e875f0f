"""One run of pytest. All of it is in the cache key, so it holds no path of the machine."""

from dataclasses import dataclass
from typing import Optional, Union

from gusset.model.codec import Pairs
from gusset.model.execution.findings import Findings
from gusset.model.hardware import Hardware, Need
from gusset.model.images.image import RunnableImage
from gusset.model.requests import Request
from gusset.model.sandboxes import Sandbox
from gusset.model.stacks.downloads import Download
from gusset.model.stacks.pins import Environment, Package
from gusset.model.stacks.sources import SourceTree
from gusset.model.tests.verdicts import Expectations, judge
from gusset.model.workloads.workload import KubernetesCluster, SlurmCluster

EXTRA_OUTPUT = "extra-output"
COVERAGE_DATA = ".gusset/coverage"
PYTEST_COV_DATA = ".gusset/pytest-cov"
WRITES = ".gusset/writes"


@dataclass(frozen=True)
class OnThisMachine:
    sandbox: Optional[Sandbox]


@dataclass(frozen=True)
class InImage:
    image: RunnableImage
    shm_size: str


@dataclass(frozen=True)
class OnCluster:
    cluster: Union[KubernetesCluster, SlurmCluster]
    directory: str  # For the cluster's logs, from the build root.
    image: Optional[RunnableImage] = None  # Without one, the nodes see the store.
    # The image is not the test's own, but was made of the run's environment and downloads.
    is_made_for_it: bool = False


Place = Union[OnThisMachine, InImage, OnCluster]


@dataclass(frozen=True)
class Upstream:
    """The tests of one of the stack's packages, for `downstream_tests`."""

    package: Package
    tree: SourceTree
    path: str


@dataclass(frozen=True)
class Coverage:
    config: str
    sources: tuple[str, ...]


@dataclass(frozen=True)
class Share:
    """The part of the suite that one process runs. `testing/pytest_share.py` keeps it to that."""

    paths: tuple[str, ...] = ()  # Files, directories or node ids.
    # Files that pytest's search may pass over, each with the directory where that starts.
    searched_from: Pairs = ()
    left_out: tuple[str, ...] = ()  # The files in those directories that have targets of their own.
    marker: str = ""
    takes_marked: bool = False  # Or else the cases without the marker.
    may_use_workers: bool = True  # pytest-xdist's.
    shard: int = 1
    shards: int = 1


@dataclass(frozen=True)
class PytestRun(Request[Findings]):
    handler = "processes.run_tests:run"

    expected: Expectations
    place: Place
    environment: Environment
    source_roots: tuple[str, ...]
    arguments: tuple[str, ...]
    variables: Pairs
    need: Need
    hardware: Optional[Hardware]  # None on the CPU.
    secrets: tuple[str, ...] = ()  # Their names.
    retries: int = 0
    coverage: Optional[Coverage] = None
    downloads: tuple[Download, ...] = ()
    upstream: Optional[Upstream] = None
    # For a slice: the stack's other scripts, each with its package, to notice a call of one.
    absent_scripts: Pairs = ()
    stops_at_a_miss: bool = False
    share: Share = Share()
    most_at_once: int = 0  # Of CPU tests, if pytest's settings limit that with `-n`.
    caches_compilation: bool = False
    keeps_writes: bool = False  # In WRITES.
    interactive: bool = False
    shell: bool = False  # With `interactive`: start a shell where pytest would start.

    @property
    def name(self) -> str:
        return self.expected.name

    def chosen_handler(self) -> str:
        """Keep the code of images, clusters and sources out of the keys of all other tests."""
        if isinstance(self.place, InImage):
            return "processes.run_image_tests:run"
        if isinstance(self.place, OnCluster):
            return "processes.run_cluster_tests:run"
        return "processes.run_downstream_tests:run" if self.upstream else self.handler

    @property
    def may_be_forked(self) -> bool:
        return super().may_be_forked and not self.interactive

    def is_cacheable(self, result: Findings) -> bool:
        if result.shortfall:
            return False
        counts = result.cut_short or not judge(self.expected, result.attempts).status
        return counts and not result.changed
