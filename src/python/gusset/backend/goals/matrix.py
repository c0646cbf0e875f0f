"""The goal behind `./gusset matrix`."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable

from pants.engine.console import Console
from pants.engine.goal import Goal, GoalSubsystem
from pants.engine.rules import Rule, collect_rules, goal_rule
from pants.engine.target import AllTargets, FilteredTargets

from gusset import codec
from gusset.backend.candidates import candidate_of
from gusset.backend.ci_options import CiOptions
from gusset.backend.goals.test import AcceleratorTestFieldSet
from gusset.backend.targets.stacks import RequirementFilesField


class CandidatesOptions(GoalSubsystem):
    name = "gusset-tests"
    help = "Print some tests' needs and the CI runners as JSON, for `./gusset matrix`."


class Candidates(Goal):
    subsystem_cls = CandidatesOptions
    environment_behavior = Goal.EnvironmentBehavior.LOCAL_ONLY


@goal_rule
async def list_candidates(
    console: Console, targets: FilteredTargets, everything: AllTargets, ci: CiOptions
) -> Candidates:
    requirement_files = [
        posixpath.normpath(posixpath.join(stack.address.spec_path, spec.partition("[")[0]))
        for stack in everything
        for spec in stack.get(RequirementFilesField).value or ()
    ]
    tests = []
    for target in filter(AcceleratorTestFieldSet.is_applicable, targets):
        tests.append(await candidate_of(target))
    document = {
        "tests": tests,
        "runners": list(ci.runners.items()),
        "shard_size": ci.shard_size,
        "max_shards": ci.max_shards,
        "global_inputs": [*ci.global_inputs, *requirement_files],
    }
    console.print_stdout(codec.dumps(document))
    return Candidates(0)


def rules() -> Iterable[Rule]:
    return collect_rules()
