"""`./pants export`."""

import os
from dataclasses import replace
from typing import Union

from pants.base.build_root import BuildRoot
from pants.core.goals.export import (
    ExportRequest,
    ExportResult,
    ExportResults,
    ExportSubsystem,
    PostProcessingCommand,
)
from pants.core.util_rules.distdir import DistDir
from pants.engine.fs import Digest
from pants.engine.rules import rule
from pants.engine.target import AllTargets
from pants.engine.unions import UnionRule
from pants.source.source_root import AllSourceRoots

from gusset.backend import engine, processes
from gusset.backend.goals.generate_lockfiles import by_resolve_name
from gusset.backend.inputs.environments import contents_of
from gusset.backend.inputs.generated_files import for_the_working_tree, roots_on
from gusset.backend.inputs.project_builds import BuiltProject, built, check_fit, with_metadata
from gusset.backend.inputs.projects import all_projects
from gusset.backend.inputs.shadows import announce, shadows_of
from gusset.backend.notices import post
from gusset.backend.session import Installation
from gusset.backend.stacks.builds import Installable, installable_of
from gusset.backend.stacks.locks import LockedStack, host_lock, read_lock
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.errors import GussetError
from gusset.model import codec, environments
from gusset.model.platforms import MACOS, host_platform
from gusset.model.requests import BUILT_WHEELS
from gusset.model.stacks.pins import Environment
from gusset.model.stacks.pylocks import PylockRequest
from gusset.model.stacks.stack import Stack

_NOT_EDITABLE = "Warning: the virtualenv has the code of these projects, but not their metadata:"
_KEPT = "A build rewrites these tracked files. As after `pip install -e`, the virtualenv has yours:"
_FILE = environments.ExportRequest.FILE
_Export = Union[environments.ExportRequest, PylockRequest]


class ExportStacks(ExportRequest):
    pass


async def _editable_projects(environment: Environment, stack: Stack) -> list[BuiltProject]:
    """Build the repository's projects. One that this stack cannot have is no reason to stop."""
    found = []
    listed = {each.directory for each in stack.choice.projects}
    for project in (
        p for p in (await all_projects()).built if not listed or p.spec.directory in listed
    ):
        try:
            (result,) = await built([project], stack)
            check_fit(result, environment, host_platform())
            found.append(result)
        except GussetError as error:
            await post(_NOT_EDITABLE, f"- {error}")
    return found


async def _for_macos(locked: LockedStack) -> Installable:
    """Build the packages that are on no index. An sdist is left for the Mac to build."""
    pins = (await read_lock(locked.stack))[0].packages(MACOS)
    made = await installable_of(replace(locked, platform=MACOS), (p for p in pins if p.source))
    packages = (*(pin for pin in pins if not pin.source), *made.environment.packages)
    return replace(made, environment=replace(made.environment, packages=packages))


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
    results, exported = [], os.path.join(root.path, dist.relpath, "export")
    for name in filter(known.__contains__, dict.fromkeys(options.resolve)):
        if not isinstance(known[name], AcceleratorStack):
            raise GussetError(f"{known[name].address} is no stack, so it has no virtualenv.")
        locked = await host_lock(known[name].address)
        installable = await installable_of(locked, locked.slicer.packages.values())
        shadows = await shadows_of(await contents_of(installable))
        shadowing = {path for shadow in shadows.shadows for path in shadow.files}
        await announce(shadows, locked.stack.address, shadowing)
        projects = await _editable_projects(installable.environment, locked.stack)
        installable = await with_metadata(installable, projects)
        generated = await for_the_working_tree(projects)
        for path in generated.tracked:
            await post(_KEPT, f"- {path}")
        relative = f"python/virtualenvs/{name}"
        request: _Export = environments.ExportRequest(
            installable.environment,
            os.path.join(exported, relative),
            tuple(
                os.path.normpath(os.path.join(root.path, top))
                for top in (*generated.first_roots, *await roots_on(locked.stack, source_roots))
            ),
            tuple((editable.pin.name, editable.project.directory) for editable in projects),
            generated.obsolete,
        )
        title = f"a virtualenv of {locked.stack.address} (Python {locked.interpreter.version})"
        wheels = await engine.prefixed(installable.wheels, BUILT_WHEELS)
        exports: list[tuple[str, str, _Export, tuple[Digest, ...]]]
        exports = [(title, relative, request, (wheels, generated.new))]
        if locked.stack.macos:
            title = f"a pylock.toml of {locked.stack.address} for {MACOS.name}"
            relative, for_macos = f"python/{MACOS.slug}/{name}", await _for_macos(locked)
            pylock = PylockRequest(for_macos.environment, os.path.join(exported, relative))
            wheels = await engine.prefixed(for_macos.wheels, BUILT_WHEELS)
            exports.append((title, relative, pylock, (wheels,)))
        for title, relative, request, digests in exports:
            argv = (
                *(installation.python, "-I", "-X", "utf8"),
                *(installation.code / processes.MAIN, f"gusset.{request.handler}"),
                *(installation.handoff, os.path.join(request.directory, _FILE)),
            )
            # Pants passes each argument through str.format.
            command = PostProcessingCommand(
                str(argument).replace("{", "{{").replace("}", "}}") for argument in argv
            )
            file = await engine.created({_FILE: codec.dumps(request).encode()})
            digest = await engine.merged(file, *digests)
            results.append(
                ExportResult(
                    title, relative, digest=digest, post_processing_cmds=[command], resolve=name
                )
            )
    return ExportResults(results)


EXTRA_RULES = [UnionRule(ExportRequest, ExportStacks)]
