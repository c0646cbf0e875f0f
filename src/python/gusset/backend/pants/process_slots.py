"""Gives Pants more process slots, for this machine's devices and for a test cluster's.

A test takes a slot while it waits for a device, and while it runs elsewhere. Tests on this
machine's CPU still run one to a core. A scheduler's slots are fixed, and only a scheduler can read
the cluster's target. So a run that finds too few starts a new one before it begins.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pants.bin.local_pants_runner import LocalPantsRunner
from pants.engine.env_vars import CompleteEnvironmentVars
from pants.engine.environment import EnvironmentName
from pants.engine.internals.scheduler import ExecutionError
from pants.engine.rules import QueryRule, rule
from pants.option.global_options import GlobalOptions
from pants.pantsd.pants_daemon_core import PantsDaemonCore

from gusset.backend import session
from gusset.backend.options import GussetOptions
from gusset.backend.pants.specs import ask
from gusset.backend.targets.clusters import MaxNodesField
from gusset.backend.versions import ExecutionOptions
from gusset.backend.workloads.rows import cluster_target
from gusset.vendors.registry import DEVICE_VENDORS

_OPTION = "process_execution_local_parallelism"
_FOR_EACH_DEVICE = 8
_MOST_WAITING_FOR_A_CLUSTER = 64

_from_options = ExecutionOptions.from_options
_initialize = PantsDaemonCore._initialize
_create, _run = LocalPantsRunner.create, LocalPantsRunner.run
_cluster_slots = 0
_new_scheduler: Callable[[], Any]


@dataclass(frozen=True)
class _TestClusterRequest:
    pass


@dataclass(frozen=True)
class _TestCluster:
    max_nodes: int = 0
    slots: int = 0


@rule
async def size_test_cluster(
    _: _TestClusterRequest, options: GussetOptions, global_options: GlobalOptions
) -> _TestCluster:
    if not (target := await cluster_target(options, for_tests=True)):
        return _TestCluster()
    size = target.spec("").node_size(global_options.process_execution_local_parallelism)
    running = size * (target[MaxNodesField].value or 1)
    slots = min(_FOR_EACH_DEVICE * running, running + _MOST_WAITING_FOR_A_CLUSTER)
    return _TestCluster(target[MaxNodesField].value or 0, slots)


def _with_more_slots(options: Any, *rest: Any) -> ExecutionOptions:
    execution = _from_options(options, *rest)
    vendors = DEVICE_VENDORS if options.is_default(_OPTION) else ()
    count = sum(len(vendor.probe(os.environ).devices) for vendor in vendors)
    session.device_slots = _FOR_EACH_DEVICE * count + _cluster_slots
    return replace(execution, **{_OPTION: getattr(execution, _OPTION) + session.device_slots})


def _needs_other_slots(runner: LocalPantsRunner) -> bool:
    """A few slots too many cost less than a new scheduler."""
    global _cluster_slots
    if "test" not in runner.options.goals:
        return False
    cluster = _TestCluster()
    if runner.options.for_scope("gusset").test_cluster:
        with suppress(ExecutionError):  # The run itself will report it.
            scheduler = runner.graph_session.scheduler_session
            cluster = ask(scheduler, _TestCluster, _TestClusterRequest())
    session.max_nodes = cluster.max_nodes
    if 0 <= _cluster_slots - cluster.slots <= _MOST_WAITING_FOR_A_CLUSTER:
        return False
    _cluster_slots = cluster.slots
    return True


def _initialize_repeatably(core: PantsDaemonCore, *arguments: Any) -> None:
    def again() -> Any:
        with core._lifecycle_lock:
            _initialize(core, *arguments)
        return core._scheduler

    global _new_scheduler
    _new_scheduler = again
    _initialize(core, *arguments)


def _create_in_the_daemon(*arguments: Any, **named: Any) -> LocalPantsRunner:
    runner = _create(*arguments, **named)
    if not (runner.is_pantsd_run and _needs_other_slots(runner)):
        return runner
    second = _create(*arguments, **{**named, "scheduler": _new_scheduler()})
    vars(second)["first"] = runner  # The end of its session would cancel the client's run.
    return second


def _run_with_slots(runner: LocalPantsRunner, *arguments: Any) -> Any:
    """Without a daemon, `create` is what loads the backend, and so cannot be patched."""
    if not runner.is_pantsd_run and _needs_other_slots(runner):
        values = runner.graph_session.scheduler_session.py_session.session_values
        environ = values[CompleteEnvironmentVars]
        runner = _create(environ, runner.working_dir, runner.options_bootstrapper)
    return _run(runner, *arguments)


def apply() -> None:
    ExecutionOptions.from_options = _with_more_slots  # type: ignore[assignment,method-assign]
    PantsDaemonCore._initialize = _initialize_repeatably  # type: ignore[assignment,method-assign]
    LocalPantsRunner.create = _create_in_the_daemon  # type: ignore[method-assign]
    LocalPantsRunner.run = _run_with_slots  # type: ignore[assignment,method-assign]


EXTRA_RULES = [QueryRule(_TestCluster, [_TestClusterRequest, EnvironmentName])]
