"""From a row of a workload to the process that runs it, here or on a cluster."""

from __future__ import annotations

import os
from dataclasses import replace

from pants.engine.fs import EMPTY_DIGEST, Digest
from pants.engine.target import Target

from gusset.backend import engine, processes
from gusset.backend.execution.needs import needs_of
from gusset.backend.execution.options import TestOptions, variables_of
from gusset.backend.execution.plans import Plan, Scope
from gusset.backend.images.runnable import image_of
from gusset.backend.inputs import own_code
from gusset.backend.inputs.closures import closure_of
from gusset.backend.inputs.environments import contents_of
from gusset.backend.inputs.project_builds import with_metadata
from gusset.backend.inputs.shadows import announce, shadows_of
from gusset.backend.inputs.widening import Reach, files_for
from gusset.backend.stacks.builds import installable_of
from gusset.backend.stacks.downloads import downloads_of
from gusset.backend.stacks.locks import locked_stack
from gusset.backend.stacks.sandboxes import sandbox_of
from gusset.backend.targets import workloads as fields
from gusset.backend.targets.fields import TestImageField
from gusset.backend.targets.tests import CompilationCacheField
from gusset.backend.workloads.rows import chosen_cluster, declared, shape_of, stack_of_row
from gusset.devices.placement import Placement
from gusset.errors import GussetError
from gusset.files import decode_text
from gusset.inference.misses import Given
from gusset.model.hardware import Hardware
from gusset.model.images.image import ImageRequest
from gusset.model.platforms import host_platform
from gusset.model.references import has_host
from gusset.model.tests.run import EXTRA_OUTPUT
from gusset.model.tests.verdicts import Expectations
from gusset.model.workloads.checks import check_baseline_size
from gusset.model.workloads.workload import SOURCES, DryRunRequest, Workload
from gusset.vendors.registry import vendor_of


async def workload_of(row: Target, options: TestOptions) -> Workload:
    """Work out all that can be known, and be wrong, whether or not the row can run here."""
    shape, cluster = await shape_of(row), await chosen_cluster(options.gusset)
    command, env = declared(row).invocation(shape)
    variables = await variables_of(row, options, tuple(env.items()))
    (path,) = row[fields.BaselineSourcesField].globs
    digest = await engine.sources(row[fields.BaselineSourcesField])
    for name, file in (await engine.file_digests(digest)).items():
        check_baseline_size(name, file.serialized_bytes_length)
    stored = await engine.contents(digest)
    checks = replace(
        declared(row).checks(),
        baseline_file=os.path.join(row.address.spec_path, path),
        baselines="".join(decode_text(content, name) or " " for name, content in stored.items()),
    )
    return Workload(
        row.address.spec,
        shape,
        command,
        variables=variables.plain,
        secrets=variables.secrets,
        shm_gb=row[fields.ShmField].value,
        host_memory_gb=row[fields.HostMemoryField].value,
        timeout=row[fields.WorkloadTimeoutField].calculate_from_global_options(options.test) or 0,
        checks=checks,
        cluster=cluster,
        directory=f"{options.dist}/workloads/{row.address.path_safe_spec.lstrip('.')}",
    )


def _hardware(workload: Workload, placement: Placement) -> Hardware:
    if not (cluster := workload.cluster):
        return placement.hardware or workload.hardware
    is_its_kind = vendor_of(workload.shape.need).kind == cluster.kind
    return Hardware(cluster.hardware if is_its_kind else f"CPU of {cluster.hardware}")


async def _completed(
    row: Target, workload: Workload, placement: Placement, scope: Scope, options: TestOptions
) -> tuple[Workload, Digest, Digest, Reach | None]:
    """Add what the workload runs in and on. The digests are its inputs and its built wheels."""
    stack, has_image = await stack_of_row(row), bool(row[TestImageField].value)
    if cluster := workload.cluster:
        in_image = cluster.needs_image
    else:
        in_image = has_image and (not stack or bool(options.gusset.test_image))
    if cluster and not (has_image if in_image else stack):
        needed = "an `image`" if in_image else "a `stack`"
        raise GussetError(f"{row.address} needs {needed} to run on {cluster.address}. Give it one.")

    inputs, wheels, reach = [EMPTY_DIGEST], EMPTY_DIGEST, None
    if in_image:
        image = await image_of(row, options.gusset, local=not cluster)
        if (
            cluster
            and isinstance(image.image, ImageRequest)
            and not has_host(f"{cluster.registry}/")
        ):
            raise GussetError(
                f"{cluster.address} has no registry to push {row[TestImageField].value} to. Set "
                'its `registry`, or [gusset].registry, as in "registry.example.com/team".'
            )
        workload = replace(workload, runs_in=image.image)
        inputs, wheels = [image.inputs], image.wheels
    elif stack:
        locked = await locked_stack(stack, host_platform())
        # All of the stack, as in an image, since a command's imports cannot be known.
        packages = locked.slicer.shipped()
        if options.gusset.dry_run:  # Nothing is compiled for it.
            installable = await installable_of(locked, (p for p in packages if not p.needs_build))
            code = await own_code.for_tests(closure := await closure_of([row.address]))
        else:
            needs = await needs_of([row], locked)
            given = Given((), (), tuple(sorted({*needs.inputs, *scope.inputs})))
            files = await files_for(
                [row.address], stack, given, EMPTY_DIGEST, (), everything=scope.whole_repository
            )
            code, closure, reach = files.code, files.closure, files.reach
            installable = await installable_of(locked, packages)
            shadows = await shadows_of(await contents_of(installable))
            await announce(shadows, stack.address, code.sources)
            installable = await with_metadata(installable, files.projects)
            sandbox = None if cluster else await sandbox_of(row, needs.system_packages)
            wish = row[CompilationCacheField].value
            caches = not workload.checks.may_judge_time if wish is None else wish
            workload = replace(
                workload,
                sandbox=sandbox,
                stops_at_a_miss=scope.stops_at_a_miss,
                caches_compilation=caches and not cluster,
            )
        workload = replace(
            workload,
            runs_in=installable.environment,
            source_roots=code.source_roots,
            downloads=await downloads_of(closure),
        )
        inputs = [await engine.prefixed(code.digest, SOURCES)]
        wheels = installable.wheels
    for name in (SOURCES, EXTRA_OUTPUT):
        inputs.append(await engine.directory(name))
    workload = replace(workload, hardware=_hardware(workload, placement))
    return workload, await engine.merged(*inputs), wheels, reach


async def describe(
    row: Target, workload: Workload, placement: Placement, options: TestOptions
) -> str:
    workload, inputs, wheels, _ = await _completed(row, workload, placement, Scope(), options)
    description = f"Describe the workload {row.address}"
    return await processes.run(DryRunRequest(workload), description, inputs=inputs, wheels=wheels)


async def plan_workload(
    row: Target, workload: Workload, placement: Placement, scope: Scope, options: TestOptions
) -> Plan:
    workload, inputs, wheels, reach = await _completed(row, workload, placement, scope, options)
    call = await processes.prepare(
        workload,
        f"Run the workload {row.address}",
        inputs=inputs,
        wheels=wheels,
        output_directories=[EXTRA_OUTPUT],
        cache_scope=options.cache_scope(row),
    )
    stack = await stack_of_row(row) if reach else None
    hardware = workload.shape.tpu.name if workload.shape.tpu else workload.hardware.model
    return Plan(call, Expectations(workload.name), reach, workload.sandbox, stack, hardware)
