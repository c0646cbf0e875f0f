"""From a row of a workload to the process that runs it, here or on a cluster."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace

from pants.engine.fs import EMPTY_DIGEST
from pants.engine.process import Process, ProcessCacheScope
from pants.engine.target import Target

from gusset.backend import engine, programs
from gusset.backend.hardware import Placement, on_this_machine
from gusset.backend.imports import imported_packages
from gusset.backend.options import GussetOptions
from gusset.backend.pytest_runs import TestOptions, report_file, variables_of
from gusset.backend.runnable_images import image_of
from gusset.backend.targets import workloads as fields
from gusset.backend.targets.clusters import ClusterTarget
from gusset.backend.targets.fields import TestImageField
from gusset.backend.targets.tests import SecretsField
from gusset.backend.workload_rows import checks_of, command_of, shape_of, stack_of_row
from gusset.errors import GussetError, choices
from gusset.images.references import has_host
from gusset.platforms import host_platform
from gusset.store.files import decode_text
from gusset.testing.spec import EXTRA_OUTPUT
from gusset.workloads.judging import baselines
from gusset.workloads.spec import SOURCES, Cluster, Shape, Workload


async def _cluster(options: GussetOptions) -> Cluster | None:
    if not (wanted := options.cluster.removeprefix("//")):
        return None
    clusters = [each for each in await engine.all_targets() if isinstance(each, ClusterTarget)]
    names = {each: f"{each.address.spec_path}:{each.address.target_name}" for each in clusters}
    found = [each for each, name in names.items() if wanted in (name, each.address.target_name)]
    if len(found) != 1:
        known = [names[each] for each in found] or [each.address.target_name for each in clusters]
        raise GussetError(
            f"--gusset-cluster names {wanted!r}, which is not one kubernetes_cluster or "
            f"slurm_cluster. {choices(wanted, known)}"
        )
    return found[0].spec(options.registry)


async def placement_of_row(row: Target, options: TestOptions) -> Placement:
    shape, cluster = await shape_of(row), await _cluster(options.gusset)
    if cluster:
        if shape.kind not in ("cpu", cluster.kind):
            reason = (
                f"needs {shape.kind.upper()}s, but {cluster.address} has {cluster.kind.upper()}s"
            )
            return Placement(shape.need, shortfall=reason)
        return Placement(shape.need)
    if options.gusset.dry_run:
        return Placement(shape.need)
    wanted = shape.nodes * row[fields.HostMemoryField].value
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    if shape.kind == "tpu" and shape.nodes > 1:
        return Placement(
            shape.need,
            shortfall=f"needs {shape.nodes} TPU hosts; --gusset-cluster runs it on a cluster",
        )
    placement = await on_this_machine(row, shape.need, row.address.spec)
    if wanted > memory and not placement.shortfall:
        reason = f"needs {wanted} GB of memory, but this machine has {memory:.0f}"
        return Placement(shape.need, shortfall=reason)
    return placement


@dataclass(frozen=True)
class Plan:
    """What can be known, and be wrong, whether or not the row can run here."""

    row: Target
    workload: Workload


async def plan_of(row: Target, options: TestOptions) -> Plan:
    shape, cluster = await shape_of(row), await _cluster(options.gusset)
    command, env = command_of(row, shape)
    secrets = row[SecretsField].value or ()
    variables = {**await variables_of(row, options), **env}
    (path,) = row[fields.BaselineSourcesField].globs
    digest = await engine.sources(row[fields.BaselineSourcesField])
    for name, file in (await engine.file_digests(digest)).items():
        baselines.check_size(name, file.serialized_bytes_length)
    stored = await engine.contents(digest)
    checks = replace(
        checks_of(row),
        baseline_file=os.path.join(row.address.spec_path, path),
        baselines="".join(decode_text(content) or " " for content in stored.values()),
    )
    workload = Workload(
        row.address.spec,
        shape,
        command,
        variables=tuple(sorted(item for item in variables.items() if item[0] not in secrets)),
        secrets=secrets,
        shm_gb=row[fields.ShmField].value,
        host_memory_gb=row[fields.HostMemoryField].value,
        timeout=row[fields.WorkloadTimeoutField].calculate_from_global_options(options.test) or 0,
        checks=checks,
        cluster=(cluster,) if cluster else (),
        report=report_file([row]),
        directory=f"{options.dist}/workloads/{row.address.path_safe_spec}",
        dry_run=options.gusset.dry_run,
    )
    return Plan(row, workload)


def _hardware(shape: Shape, cluster: tuple[Cluster, ...], placement: Placement) -> str:
    if cluster:
        return shape.on(
            cluster[0].hardware
            if shape.kind == cluster[0].kind
            else f"CPU of {cluster[0].hardware}"
        )
    return shape.on(placement.hardware.partition(", driver")[0] or "CPU")


async def workload_process(plan: Plan, placement: Placement, options: TestOptions) -> Process:
    row, workload = plan.row, plan.workload
    stack, has_image = await stack_of_row(row), bool(row[TestImageField].value)
    cluster = next(iter(workload.cluster), None)
    in_image = (
        cluster.needs_image
        if cluster
        else has_image and (not stack or bool(options.gusset.test_image))
    )
    if cluster and not (has_image if in_image else stack):
        needed = "an `image`" if in_image else "a `stack`"
        raise GussetError(f"{row.address} needs {needed} to run on {cluster.address}. Give it one.")

    inputs, wheels = [EMPTY_DIGEST], EMPTY_DIGEST
    if in_image:
        image = await image_of(row, options.gusset, local=not cluster)
        if cluster and image.image.ours and not has_host(f"{cluster.registry}/"):
            raise GussetError(
                f"{cluster.address} has no registry to push {row[TestImageField].value} to. Set "
                "its "
                '`registry`, or [gusset].registry, as in "registry.example.com/team".'
            )
        workload, inputs, wheels = (
            replace(workload, image=(image.image,)),
            [image.inputs],
            image.wheels,
        )
    elif stack:
        locked = await engine.locked(stack, host_platform())
        closure = await engine.closure([row.address])
        # All of the stack, as in an image, since a command's imports cannot be known.
        packages = locked.slicer.shipped()
        await imported_packages(
            row.address, closure, stack, frozenset(pin.name for pin in packages)
        )
        if workload.dry_run:  # Nothing is compiled for it.
            packages = tuple(pin for pin in packages if not pin.needs_build)
        installable = await engine.installable(stack, locked.platform, locked.interpreter, packages)
        sources = await engine.python_sources(closure)
        workload = replace(
            workload, environment=(installable.environment,), source_roots=sources.source_roots
        )
        inputs = [await engine.prefixed(sources.source_files.snapshot.digest, SOURCES)]
        wheels = installable.wheels
    for name in (SOURCES, EXTRA_OUTPUT):
        inputs.append(await engine.directory(name))
    workload = replace(
        workload,
        hardware=_hardware(workload.shape, workload.cluster, placement),
        local_hardware=placement.hardware,
    )
    forced = options.test.force or options.test.debug or workload.dry_run
    return await programs.process(
        "run_workload",
        workload,
        f"Run the workload {row.address}",
        inputs=await engine.merged(*inputs),
        wheels=wheels,
        output_files=[workload.report],
        output_directories=[EXTRA_OUTPUT],
        cache_scope=ProcessCacheScope.PER_SESSION if forced else ProcessCacheScope.SUCCESSFUL,
    )
