"""The entry point that `backend_packages = ["gusset.backend"]` loads."""

from __future__ import annotations

from gusset.backend import (
    builds,
    generators,
    hardware,
    images,
    import_lists,
    locks,
    pexes,
    programs,
    pytest_runs,
    references,
    results_file,
    run,
    runnable_images,
    stacks,
    tags,
    workload_rows,
)
from gusset.backend.goals import (
    coverage,
    describe,
    export,
    fetch,
    generate_lockfiles,
    matrix,
    package,
    publish,
    survey,
    tailor,
    test,
)
from gusset.backend.goals import run as run_goal
from gusset.backend.targets import tests
from gusset.backend.targets.bases import BaseImageTarget, DebianBaseTarget
from gusset.backend.targets.clusters import KubernetesCluster, SlurmCluster
from gusset.backend.targets.images import AcceleratorImage
from gusset.backend.targets.pexes import AcceleratorPex
from gusset.backend.targets.sources import GitSourceTarget, LocalSourceTarget
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.backend.targets.workloads import WorkloadRow, WorkloadTest


def target_types() -> list[type]:
    return [
        AcceleratorStack,
        *tests.TARGET_TYPES,
        AcceleratorImage,
        AcceleratorPex,
        BaseImageTarget,
        DebianBaseTarget,
        GitSourceTarget,
        LocalSourceTarget,
        WorkloadTest,
        WorkloadRow,
        KubernetesCluster,
        SlurmCluster,
    ]


def rules() -> list[object]:
    shared = (builds, generators, hardware, stacks, import_lists, locks, programs, references, run)
    testing = (pytest_runs, results_file, runnable_images, tags, workload_rows)
    goals = (
        coverage,
        export,
        generate_lockfiles,
        describe,
        fetch,
        matrix,
        package,
        publish,
        run_goal,
        survey,
        tailor,
        test,
    )
    return [
        rule for module in (*shared, *testing, images, pexes, *goals) for rule in module.rules()
    ]
