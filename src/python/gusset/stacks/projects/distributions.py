"""Building a project's sdist and wheel with its pinned backend."""

import os
import posixpath
import shutil
import tarfile
from pathlib import Path

from packaging.requirements import Requirement

from gusset.errors import GussetError
from gusset.model.platforms import host_platform
from gusset.model.projects import WHEEL, Distributions, DistributionsRequest, Project
from gusset.model.stacks.pins import Environment, canonical_name
from gusset.model.toolchains import RUST, Toolchain
from gusset.sandboxes.bubblewrap import Bubblewrap
from gusset.stacks.builds.directory import BuildDirectory, build_system
from gusset.stacks.builds.needs import rust_series
from gusset.stacks.builds.progress import reporting
from gusset.stacks.projects.checkouts import working_copy
from gusset.stacks.reading.requirement_files import applies, marker_environment
from gusset.stacks.reading.requirements import normalise
from gusset.store.context import Context


def build_distributions(
    context: Context, request: DistributionsRequest, bubblewrap: Bubblewrap | None = None
) -> Distributions:
    root, environment = Path(context.machine.build_root), request.environment
    with working_copy(
        context, root, request.tree, environment, request.toolchain, bubblewrap
    ) as copy:
        build, project = copy.build, request.tree.project
        check_lock(build, project, environment, request.toolchain)
        hooks, output = build.hooks(), build.inside(build.output)
        with reporting(context.progress, build, project.address):
            names = (hooks.build_sdist(output), hooks.build_wheel(output))
        os.makedirs(WHEEL, exist_ok=True)
        for name in names:
            shutil.move(build.output / name, WHEEL)
    with tarfile.open(Path(WHEEL, names[0])) as sdist:
        paths = {posixpath.join(project.directory, n.partition("/")[2]) for n in sdist.getnames()}
    return Distributions(names, tuple(sorted(paths.intersection(request.tree.paths))))


def check_lock(
    build: BuildDirectory, project: Project, environment: Environment, toolchain: Toolchain
) -> None:
    """Raise if the project now has a build requirement that its lock does not meet."""
    versions = {pin.name: pin.version for pin in environment.packages}
    markers = marker_environment(environment.interpreter.version, host_platform())
    # What a stack brings is at the stack's versions, whatever the project asks for.
    of_stack = {pin.name for pin in environment.packages if not pin.via}
    unmet = []
    for text in build_system(build.project)["requires"]:
        wanted = Requirement(normalise(str(text), f"{project.address}: its build requirements"))
        version = versions.get(name := canonical_name(wanted.name))
        is_met = version and wanted.specifier.contains(version, prereleases=True)
        if applies(wanted.marker, markers) and not is_met and name not in of_stack:
            unmet.append(str(wanted))
    for tool in (tool for tool in toolchain.tools if tool.name == RUST):
        if (series := rust_series(build.project, build.scratch, versions)) not in (
            None,
            "",
            tool.series,
        ):
            unmet.append(f"Rust {series}")
    if unmet:
        raise GussetError(
            f"{project.address}: the lock {project.lock_directory} is stale: the build now "
            f"requires {unmet[0]}.\nRun {project.lock_command}"
        )
