"""The goal behind `./gusset doctor`."""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterable

from pants.engine.console import Console
from pants.engine.goal import Goal, GoalSubsystem
from pants.engine.process import Process
from pants.engine.rules import Rule, collect_rules, goal_rule
from pants.engine.target import AllTargets
from pants.option.global_options import GlobalOptions
from pants.util.logging import LogLevel

from gusset.backend import engine, programs
from gusset.backend.options import GussetOptions
from gusset.backend.targets.stacks import AcceleratorStack


class DescribeOptions(GoalSubsystem):
    name = "gusset-describe"
    help = "Print the stacks and settings as JSON and try the remote cache, for `./gusset doctor`."


class Describe(Goal):
    subsystem_cls = DescribeOptions
    environment_behavior = Goal.EnvironmentBehavior.LOCAL_ONLY


@goal_rule
async def describe(
    console: Console, targets: AllTargets, options: GlobalOptions, gusset: GussetOptions
) -> Describe:
    stacks = {}
    for target in targets:
        if isinstance(target, AcceleratorStack):
            stack = await engine.stack(target.address)
            stacks[stack.address] = stack.accelerator
    reads, writes = options.remote_cache_read, options.remote_cache_write
    if reads or writes:
        # No cache has this key, so Pants asks the server, and stores the result if it may.
        probe = Process(
            ("/bin/sh", "-c", ":", uuid.uuid4().hex),
            description="Try the remote cache",
            level=LogLevel.DEBUG,
            remote_cache_speculation_delay_millis=programs.REMOTE_CACHE_PATIENCE_MILLIS,
        )
        await engine.execute(probe)
    cache = {"address": options.remote_store_address or "", "read": reads, "write": writes}
    description = {
        "stacks": stacks,
        "remote_cache": cache,
        "parallelism": options.process_execution_local_parallelism,
        "container_runtime": gusset.container_runtime,
    }
    console.print_stdout(json.dumps(description))
    return Describe(0)


def rules() -> Iterable[Rule]:
    return collect_rules()
