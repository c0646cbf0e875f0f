"""`./pants run`."""

import logging
from dataclasses import dataclass

from pants.base.build_root import BuildRoot
from pants.build_graph.address import Address
from pants.core.goals.run import RunFieldSet, RunInSandboxBehavior, RunRequest
from pants.core.util_rules.distdir import DistDir
from pants.engine.fs import EMPTY_DIGEST
from pants.engine.rules import rule

from gusset.backend import engine, processes
from gusset.backend.dist import DistPaths
from gusset.backend.images.pexes import PexFields, build_pex
from gusset.backend.images.requests import prepare_image
from gusset.backend.options import GussetOptions
from gusset.backend.stacks.declarations import stack_of
from gusset.backend.targets.images import BaseField
from gusset.backend.tests.hardware import probed_devices
from gusset.errors import GussetError
from gusset.model.environments import InterpreterRequest
from gusset.model.hardware import Need
from gusset.model.images.image import LoadRequest
from gusset.model.platforms import host_platform
from gusset.model.references import Reference
from gusset.vendors.cpu import CPU
from gusset.vendors.registry import ACCELERATORS

logger = logging.getLogger(__name__)

# Only the process that has the user's streams can tell whether they are a terminal.
_WITH_TERMINAL = (
    'runtime=$1; shift 2; [ -t 0 ] && [ -t 1 ] && set -- --tty "$@"; exec "$runtime" run "$@"'
)


@dataclass(frozen=True)
class RunImageFieldSet(RunFieldSet):
    required_fields = (BaseField,)
    run_in_sandbox_behavior = RunInSandboxBehavior.NOT_SUPPORTED


@dataclass(frozen=True)
class RunPexFieldSet(PexFields, RunFieldSet):
    run_in_sandbox_behavior = RunInSandboxBehavior.NOT_SUPPORTED


async def _devices(address: Address, need: Need) -> tuple[tuple[str, ...], dict[str, str]]:
    """The ids of this machine's devices for an accelerator, or the variables to do without."""
    if (vendor := ACCELERATORS[need.accelerator]) is CPU:
        return (), {}
    if not (devices := (await probed_devices()).of_kind(vendor.kind)):
        logger.warning(f"This machine has no {vendor.kind.upper()}, so {address} runs on the CPU.")
        return (), dict(CPU.platform_variables)
    if problem := vendor.problem(need, devices[0]):
        raise GussetError(f"{address}: {problem.cause}. {problem.fix}.")
    return tuple(device.id for device in devices), {}


@rule
async def run_image(target: RunImageFieldSet, options: GussetOptions) -> RunRequest:
    image = await prepare_image(target.address, only=host_platform())
    on_a_vendors = isinstance(image.request.variants[0].base.source, Reference)
    need = Need(image.request.accelerator, 1, image_checks_driver=on_a_vendors)
    ids, variables = await _devices(target.address, need)
    command = await processes.run(
        LoadRequest(
            image.request, ids, tuple(variables.items()), options.shm_size, options.container_args
        ),
        f"Load the image {target.address}",
        inputs=image.inputs,
        wheels=image.wheels,
    )
    return RunRequest(digest=EMPTY_DIGEST, args=("/bin/sh", "-c", _WITH_TERMINAL, "sh", *command))


@rule
async def run_pex(target: RunPexFieldSet, root: BuildRoot, dist: DistDir) -> RunRequest:
    if target.platform.value != host_platform().name:
        raise GussetError(
            f"{target.address} is for {target.platform.value}, and this machine is "
            f"{host_platform().name}. Use ./pants package, and run it there."
        )
    need = Need((await stack_of(target.stack)).accelerator, 1)
    _, variables = await _devices(target.address, need)
    request, _ = await build_pex(target, DistPaths.of(target.address, root, dist))
    python = await processes.run(InterpreterRequest(request.host_python), "Find the stack's Python")
    chosen = await engine.variables(variables)
    return RunRequest(
        digest=EMPTY_DIGEST,
        args=(python, request.destination),
        extra_env={**variables, **chosen},
    )


EXTRA_RULES = [*RunImageFieldSet.rules(), *RunPexFieldSet.rules()]
