"""`./pants run`."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import dataclass

from pants.base.build_root import BuildRoot
from pants.build_graph.address import Address
from pants.core.goals.run import RunFieldSet, RunInSandboxBehavior, RunRequest
from pants.core.util_rules.distdir import DistDir
from pants.engine.fs import EMPTY_DIGEST
from pants.engine.rules import Rule, collect_rules, rule
from pants.engine.unions import UnionRule

from gusset import codec
from gusset.backend import engine, programs
from gusset.backend.dist import Place
from gusset.backend.images import prepare_image
from gusset.backend.options import GussetOptions
from gusset.backend.pexes import PexFields, build_pex
from gusset.backend.stacks import stack_of
from gusset.backend.targets.images import BaseField
from gusset.devices.inventory import driver_problem
from gusset.errors import GussetError
from gusset.images.containers import Container, Loaded, command_line
from gusset.platforms import ACCELERATORS, host_platform

logger = logging.getLogger(__name__)

# Only the process that has the user's streams can tell whether they are a terminal.
_WITH_TERMINAL = (
    'runtime=$1; shift 2; [ -t 0 ] && [ -t 1 ] && set -- --tty "$@"; exec "$runtime" run "$@"'
)
# Without these, JAX's CUDA plugin logs errors, and libtpu waits for a cloud metadata server.
_ON_THE_CPU = {"JAX_PLATFORMS": "cpu", "PJRT_DEVICE": "CPU", "TPU_SKIP_MDS_QUERY": "1"}


@dataclass(frozen=True)
class RunImageFieldSet(RunFieldSet):
    required_fields = (BaseField,)
    run_in_sandbox_behavior = RunInSandboxBehavior.NOT_SUPPORTED


@dataclass(frozen=True)
class RunPexFieldSet(PexFields, RunFieldSet):
    run_in_sandbox_behavior = RunInSandboxBehavior.NOT_SUPPORTED


async def _devices(address: Address, accelerator: str) -> tuple[tuple[str, ...], dict[str, str]]:
    """The ids of this machine's devices for an accelerator, or the variables to do without."""
    kind = ACCELERATORS[accelerator]
    if kind == "cpu":
        return (), {}
    devices = [device for device in (await engine.inventory()).devices if device.kind == kind]
    if not devices:
        logger.warning(f"This machine has no {kind.upper()}, so {address} runs on the CPU.")
        return (), _ON_THE_CPU
    if problem := driver_problem(accelerator, devices[0].driver):
        raise GussetError(f"{address}: {problem}")
    return tuple(device.id for device in devices), {}


@rule
async def run_image(target: RunImageFieldSet, options: GussetOptions) -> RunRequest:
    image = await prepare_image(target.address, options, only=host_platform())
    accelerator = image.request.accelerator
    ids, variables = await _devices(target.address, accelerator)
    result = await programs.succeed(
        await programs.process(
            "load_image",
            image.request,
            f"Load the image {target.address}",
            inputs=image.inputs,
            wheels=image.wheels,
        )
    )
    loaded = codec.loads(Loaded, result.stdout)
    container = Container(
        loaded.image,
        variables=tuple(variables.items()),
        gpus=ids if ACCELERATORS[accelerator] == "gpu" else (),
        tpu=bool(ids) and accelerator == "tpu",
        shm_size=options.shm_size,
        interactive=True,
        arguments=options.container_args,
    )
    command = command_line(loaded.runtime, container)
    return RunRequest(digest=EMPTY_DIGEST, args=("/bin/sh", "-c", _WITH_TERMINAL, "sh", *command))


@rule
async def run_pex(target: RunPexFieldSet, root: BuildRoot, dist: DistDir) -> RunRequest:
    if target.platform.value != host_platform().name:
        raise GussetError(
            f"{target.address} is for {target.platform.value}, and this machine is "
            f"{host_platform().name}. Use ./pants package, and run it there."
        )
    _, variables = await _devices(target.address, (await stack_of(target.stack)).accelerator)
    request, _ = await build_pex(target, Place.of(target.address, root, dist))
    python = await programs.succeed(
        await programs.process("find_python", request.host_python, "Find the stack's Python")
    )
    chosen = await engine.variables(variables)
    return RunRequest(
        digest=EMPTY_DIGEST,
        args=(python.stdout.decode().removesuffix("\n"), request.destination),
        extra_env={**variables, **chosen},
    )


def rules() -> Iterable[Rule | UnionRule]:
    return [*collect_rules(), *RunImageFieldSet.rules(), *RunPexFieldSet.rules()]
