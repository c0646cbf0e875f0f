"""The goals through which `./gusset doctor`, `matrix`, `bump` and `bisect` query the backend."""

import json
import os
import uuid

from pants.core.goals.test import TestFieldSet
from pants.core.util_rules.distdir import DistDir
from pants.engine.console import Console
from pants.engine.goal import Goal, GoalSubsystem
from pants.engine.process import Process
from pants.engine.rules import goal_rule
from pants.engine.target import FilteredTargets, Tags, Target, Targets
from pants.engine.unions import UnionMembership
from pants.option.global_options import GlobalOptions
from pants.option.option_types import StrOption
from pants.util.logging import LogLevel

from gusset.backend import engine, processes, versions
from gusset.backend.ci_options import CiOptions
from gusset.backend.goals.test import AcceleratorTestFieldSet
from gusset.backend.inputs.closures import closure_of
from gusset.backend.inputs.imports import imported_packages
from gusset.backend.options import GussetOptions, SandboxMode
from gusset.backend.session import Installation
from gusset.backend.stacks import sandboxes
from gusset.backend.stacks.choice import known_stacks
from gusset.backend.stacks.declarations import stack_at, stack_of
from gusset.backend.targets import tests as fields
from gusset.backend.targets.fields import StackField, TestImageField
from gusset.backend.targets.images import BaseField
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.backend.targets.workloads import WorkloadRow
from gusset.backend.tests.batches import batches
from gusset.backend.tests.hardware import need_of
from gusset.backend.tests.markers import is_never_marked
from gusset.backend.tests.records import stack_name
from gusset.backend.tests.unowned import check_all_are_owned
from gusset.backend.workloads.rows import shape_of
from gusset.errors import GussetError
from gusset.model import codec, handoff
from gusset.model.hardware import Need
from gusset.model.queries import Batch, CiTest, DoctorInputs, MatrixInputs, UpgradeInputs
from gusset.model.stacks.contents import Contents
from gusset.model.stacks.stack import Stack


async def _all_stacks() -> tuple[Stack, ...]:
    stacks = []
    for address in (await known_stacks()).addresses:
        stacks.append(await stack_at(address))
    return tuple(stacks)


class DoctorQueryOptions(GoalSubsystem):
    name = "gusset-describe"
    help = "Print the stacks and settings as JSON and try the remote cache, for `./gusset doctor`."


class DoctorQuery(Goal):
    subsystem_cls = DoctorQueryOptions
    environment_behavior = Goal.EnvironmentBehavior.LOCAL_ONLY


@goal_rule
async def print_doctor_inputs(
    console: Console, options: GlobalOptions, gusset: GussetOptions
) -> DoctorQuery:
    inputs = DoctorInputs(
        tuple((stack.address, stack.accelerator) for stack in await _all_stacks()),
        gusset.container_runtime,
        options.remote_store_address or "",
        options.remote_cache_read,
        options.remote_cache_write,
        gusset.sandbox.value,
        None if gusset.sandbox is SandboxMode.OFF else await sandboxes.obstacle(),
    )
    if inputs.reads_remote_cache or inputs.writes_remote_cache:
        # No cache has this key, so Pants asks the server, and stores the result if it may.
        probe = Process(
            ("/bin/sh", "-c", ":", uuid.uuid4().hex),
            description="Try the remote cache",
            level=LogLevel.DEBUG,
            remote_cache_speculation_delay_millis=processes.REMOTE_CACHE_PATIENCE_MILLIS,
        )
        await engine.execute(probe)
    console.print_stdout(codec.dumps(inputs))
    return DoctorQuery(0)


class MatrixQueryOptions(GoalSubsystem):
    name = "gusset-tests"
    help = "Print some tests' needs and the CI runners as JSON, for `./gusset matrix`."


class MatrixQuery(Goal):
    subsystem_cls = MatrixQueryOptions
    environment_behavior = Goal.EnvironmentBehavior.LOCAL_ONLY


@goal_rule
async def print_matrix_inputs(
    console: Console, targets: FilteredTargets, ci: CiOptions
) -> MatrixQuery:
    await check_all_are_owned()
    tests = []
    for batch in batches(filter(AcceleratorTestFieldSet.is_applicable, targets)):
        # A CPU lane asks pytest. If a plugin does mark a case, that is listed as not run.
        is_idle = await is_never_marked(batch)
        for test in batch:
            need = await need_of(test)
            described = CiTest(
                test.address.spec,
                await stack_name(test),
                Need(need.accelerator, 0) if is_idle else need,
                nodes=(await shape_of(test)).nodes if isinstance(test, WorkloadRow) else 0,
                batch=batch[0].address.spec if len(batch) > 1 else "",
                nightly="nightly" in (test[Tags].value or ()),
                has_image=bool(test.get(TestImageField).value),
            )
            tests.append(described)
    inputs = MatrixInputs(
        tuple(tests),
        not ci.options.is_default("runners"),
        json.dumps(ci.runners, sort_keys=not versions.KEEPS_THE_ORDER_OF_TABLES),
        ci.shard_size,
        ci.max_shards,
    )
    console.print_stdout(codec.dumps(inputs))
    return MatrixQuery(0)


class UpgradeQueryOptions(GoalSubsystem):
    name = "gusset-survey"
    help = "Describe the stacks and what tests use of them, for `./gusset bump` and `bisect`."

    output = StrOption(default="", help="The file to write. It will hold the index's credentials.")


class UpgradeQuery(Goal):
    subsystem_cls = UpgradeQueryOptions
    environment_behavior = Goal.EnvironmentBehavior.LOCAL_ONLY


async def _describe_batch(tests: list[Target]) -> Batch:
    closure = await closure_of(test.address for test in tests)
    stacks = (dep.address.target_name for dep in closure if isinstance(dep, AcceleratorStack))
    has_image = any(dep.has_field(BaseField) for dep in closure)
    host_only = tests[0].has_field(fields.TestSourceField) and not has_image
    sliced = host_only and tests[0][fields.SliceStackField].value
    imports: set[str] = set()
    if sliced:
        imports = await imported_packages(closure, await stack_of(tests[0][StackField]), Contents())
    addresses = tuple(test.address.spec for test in tests)
    return Batch(addresses, tuple(sorted(stacks)), sliced, tuple(sorted(imports)), host_only)


@goal_rule
async def write_upgrade_inputs(
    targets: Targets,
    options: UpgradeQueryOptions,
    installation: Installation,
    unions: UnionMembership,
    dist: DistDir,
) -> UpgradeQuery:
    if not options.output:
        raise GussetError("gusset-survey needs --output=FILE. ./gusset bump and bisect run it.")
    settings = (installation.handoff / handoff.SETTINGS_FILE).read_text()
    machine = codec.loads(handoff.Settings, settings).machine
    kinds = unions.get(TestFieldSet)
    tests = (test for test in targets if any(kind.is_applicable(test) for kind in kinds))
    described = []
    for batch in batches(sorted(tests, key=lambda test: test.address)):
        described.append(await _describe_batch(batch))
    inputs = UpgradeInputs(await _all_stacks(), tuple(described), str(dist.relpath), machine)
    with open(os.open(options.output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(codec.dumps(inputs))
    return UpgradeQuery(0)
