"""The goal behind `./gusset bump` and `./gusset bisect`."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pants.core.goals.test import TestFieldSet
from pants.engine.goal import Goal, GoalSubsystem
from pants.engine.rules import Rule, collect_rules, goal_rule
from pants.engine.target import AllTargets, Target, Targets
from pants.engine.unions import UnionMembership
from pants.option.option_types import StrOption

from gusset import codec
from gusset.backend import engine
from gusset.backend.imports import imported_packages
from gusset.backend.run import Installation
from gusset.backend.stacks import stack_of
from gusset.backend.targets import tests as fields
from gusset.backend.targets.fields import StackField
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.errors import GussetError
from gusset.platforms import host_platform
from gusset.processes import handoff
from gusset.stacks.lockfile import Lock
from gusset.upgrades.survey import Suite, Survey


class SurveyOptions(GoalSubsystem):
    name = "gusset-survey"
    help = "Describe the stacks and what tests use of them, for `./gusset bump` and `bisect`."

    output = StrOption(default="", help="The file to write. It will hold the index's credentials.")


class WriteSurvey(Goal):
    subsystem_cls = SurveyOptions
    environment_behavior = Goal.EnvironmentBehavior.LOCAL_ONLY


async def _suite(tests: list[Target], build_root: str) -> Suite:
    closure = await engine.closure(test.address for test in tests)
    stacks = (each.address.target_name for each in closure if isinstance(each, AcceleratorStack))
    whole = Suite(
        tuple(test.address.spec for test in tests),
        tuple(test.address.path_safe_spec for test in tests),
        tuple(sorted(stacks)),
    )
    first = tests[0]
    uses_an_image = any(each.has_field(StackField) and each not in tests for each in closure)
    if uses_an_image or not first.has_fields((fields.TestSourceField, StackField)):
        return whole
    stack = await stack_of(first[StackField])
    try:
        pins = Lock.read(stack, Path(build_root)).packages(host_platform())
        available = frozenset(pin.name for pin in pins)
        imports = await imported_packages(first.address, closure, stack, available)
    except GussetError:  # Running the test will say so, if it is ever affected.
        return whole
    return replace(whole, stacks=(stack.name,), sliced=True, imports=tuple(sorted(imports)))


@goal_rule
async def write_survey(
    chosen: Targets,
    everything: AllTargets,
    options: SurveyOptions,
    installation: Installation,
    unions: UnionMembership,
) -> WriteSurvey:
    if not options.output:
        raise GussetError("gusset-survey needs --output=FILE. ./gusset bump and bisect run it.")
    settings = (installation.handoff / handoff.SETTINGS_FILE).read_text()
    machine = codec.loads(handoff.Settings, settings).machine
    stacks = []
    for target in everything:
        if isinstance(target, AcceleratorStack):
            stacks.append(await engine.stack(target.address))

    batches: dict[object, list[Target]] = {}
    for test in sorted(chosen, key=lambda target: target.address):
        if any(kind.is_applicable(test) for kind in unions.get(TestFieldSet)):
            tag = test.get(fields.BatchTagField).value
            key = (tag, test[StackField].value, test[fields.DevicesField].value) if tag else test
            batches.setdefault(key, []).append(test)
    suites = []
    for tests in batches.values():
        suites.append(await _suite(tests, machine.build_root))

    with open(os.open(options.output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(codec.dumps(Survey(tuple(stacks), tuple(suites), machine)))
    return WriteSurvey(0)


def rules() -> Iterable[Rule]:
    return collect_rules()
