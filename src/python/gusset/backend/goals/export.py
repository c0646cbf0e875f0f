"""`./pants export`."""

from __future__ import annotations

import os
from collections.abc import Iterable

from pants.base.build_root import BuildRoot
from pants.core.goals.export import (
    ExportRequest,
    ExportResult,
    ExportResults,
    ExportSubsystem,
    PostProcessingCommand,
)
from pants.core.util_rules.distdir import DistDir
from pants.engine.rules import Rule, collect_rules, rule
from pants.engine.target import AllTargets
from pants.engine.unions import UnionRule
from pants.source.source_root import AllSourceRoots

from gusset import codec
from gusset.backend import engine, programs
from gusset.backend.goals.generate_lockfiles import by_resolve_name
from gusset.backend.run import Installation
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.errors import GussetError
from gusset.launcher import runtime
from gusset.platforms import host_platform
from gusset.processes import handoff, requests


class ExportStacks(ExportRequest):
    pass


@rule
async def export_stacks(
    _: ExportStacks,
    options: ExportSubsystem,
    targets: AllTargets,
    installation: Installation,
    source_roots: AllSourceRoots,
    root: BuildRoot,
    dist: DistDir,
) -> ExportResults:
    known = by_resolve_name(targets)
    results = []
    for name in filter(known.__contains__, dict.fromkeys(options.resolve)):
        if not isinstance(known[name], AcceleratorStack):
            raise GussetError(f"{known[name].address} is no stack, so it has no virtualenv.")
        stack = await engine.stack(known[name].address)
        locked = await engine.locked(stack, host_platform())
        everything = tuple(locked.slicer.packages.values())
        installable = await engine.installable(
            stack, locked.platform, locked.interpreter, everything
        )
        relative = f"python/virtualenvs/{name}"
        request = requests.ExportRequest(
            installable.environment,
            os.path.join(root.path, dist.relpath, "export", relative),
            tuple(os.path.normpath(os.path.join(root.path, each.path)) for each in source_roots),
        )
        argv = (
            *(runtime.python(installation.runtime), "-IB", "-X", "utf8"),
            *(programs.PACKAGE / "processes/main.py", "gusset.processes.export"),
            *(installation.handoff, os.path.join(request.directory, request.FILE)),
        )
        # Pants passes each argument through str.format.
        command = PostProcessingCommand(str(a).replace("{", "{{").replace("}", "}}") for a in argv)
        results.append(
            ExportResult(
                f"a virtualenv of {stack.address} (Python {locked.interpreter.version})",
                relative,
                digest=await engine.merged(
                    await engine.created({request.FILE: codec.dumps(request).encode()}),
                    await engine.prefixed(installable.wheels, handoff.BUILT_WHEELS),
                ),
                post_processing_cmds=[command],
                resolve=name,
            )
        )
    return ExportResults(results)


def rules() -> Iterable[Rule | UnionRule]:
    return [*collect_rules(), UnionRule(ExportRequest, ExportStacks)]
