"""The entry point that `backend_packages = ["gusset.backend"]` loads."""

import importlib
import pkgutil

from pants.engine.rules import collect_rules

from gusset import backend
from gusset.backend import versions
from gusset.backend.targets.bases import BaseImageTarget, DebianBaseTarget
from gusset.backend.targets.clusters import KubernetesClusterTarget, SlurmClusterTarget
from gusset.backend.targets.downloads import HuggingFaceRepo, RemoteFileTarget
from gusset.backend.targets.downstream import DownstreamTest, DownstreamTests
from gusset.backend.targets.images import AcceleratorImage
from gusset.backend.targets.needs import TestNeeds
from gusset.backend.targets.pexes import AcceleratorPex
from gusset.backend.targets.projects import PythonProject
from gusset.backend.targets.sources import GitSourceTarget, LocalSourceTarget
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.backend.targets.tests import AcceleratorFileTest, AcceleratorTest, AcceleratorTests
from gusset.backend.targets.workloads import WorkloadRow, WorkloadTest


def target_types() -> list[type]:
    return [
        AcceleratorStack,
        AcceleratorTest,
        AcceleratorFileTest,
        AcceleratorTests,
        DownstreamTest,
        DownstreamTests,
        TestNeeds,
        AcceleratorImage,
        AcceleratorPex,
        PythonProject,
        BaseImageTarget,
        DebianBaseTarget,
        GitSourceTarget,
        LocalSourceTarget,
        HuggingFaceRepo,
        RemoteFileTarget,
        WorkloadTest,
        WorkloadRow,
        KubernetesClusterTarget,
        SlurmClusterTarget,
    ]


def rules() -> list[object]:
    """Collect every module's `@rule` functions and `EXTRA_RULES`, and apply the patches."""
    names = (each.name for each in pkgutil.walk_packages(backend.__path__, "gusset.backend."))
    modules = [importlib.import_module(name) for name in names if ".versions." not in name]
    for module in modules:
        if module.__name__.startswith("gusset.backend.pants."):
            module.apply()
    extra = (rule for module in modules for rule in getattr(module, "EXTRA_RULES", ()))
    return versions.linked([*collect_rules(*modules), *extra])
