"""The goal behind `./gusset matrix`."""

from __future__ import annotations

import glob
import posixpath
import re
from collections.abc import Iterable

from pants.engine.console import Console
from pants.engine.goal import Goal, GoalSubsystem
from pants.engine.rules import Rule, collect_rules, goal_rule
from pants.engine.target import AllTargets, FilteredTargets, Target

from gusset import codec
from gusset.backend import engine
from gusset.backend.candidates import candidate_of
from gusset.backend.ci_options import CiOptions
from gusset.backend.goals.test import AcceleratorTestFieldSet
from gusset.backend.targets.sources import PatchesField
from gusset.backend.targets.stacks import RequirementFilesField
from gusset.stacks.requirement_files import included_files
from gusset.stacks.sources.patch_files import FILE_SUFFIXES

_OUTSIDE = ("../", "/")


class CandidatesOptions(GoalSubsystem):
    name = "gusset-tests"
    help = "Print some tests' needs and the CI runners as JSON, for `./gusset matrix`."


class Candidates(Goal):
    subsystem_cls = CandidatesOptions
    environment_behavior = Goal.EnvironmentBehavior.LOCAL_ONLY


async def _named_files(targets: Iterable[Target]) -> list[str]:
    """What stacks are read from beside their locks. No target depends on these."""
    found, pending = set[str](), list[str]()
    for target in targets:
        specs = target.get(RequirementFilesField).value or ()
        pending += (_beside(target, re.sub(r"(?<=\.toml)\[.*", "", spec)) for spec in specs)
        patches = target.get(PatchesField).value or ()
        found |= {_beside(target, each) for each in patches if each.endswith(FILE_SUFFIXES)}
    while pending:
        path = pending.pop()
        if path not in found and not path.startswith(_OUTSIDE):
            found.add(path)
            files = await engine.contents(await engine.globbed([glob.escape(path)]))
            pending += included_files(path, files.get(path, b""))
    return sorted(path for path in found if not path.startswith(_OUTSIDE))


def _beside(target: Target, name: str) -> str:
    return posixpath.normpath(posixpath.join(target.address.spec_path, name))


@goal_rule
async def list_candidates(
    console: Console, targets: FilteredTargets, everything: AllTargets, ci: CiOptions
) -> Candidates:
    tests = []
    for target in filter(AcceleratorTestFieldSet.is_applicable, targets):
        tests.append(await candidate_of(target))
    named = await _named_files(everything)
    document = {
        "tests": tests,
        "runners": list(ci.runners.items()),
        "shard_size": ci.shard_size,
        "max_shards": ci.max_shards,
        "global_inputs": [*ci.global_inputs, *(f":(literal){path}" for path in named)],
    }
    console.print_stdout(codec.dumps(document))
    return Candidates(0)


def rules() -> Iterable[Rule]:
    return collect_rules()
