"""The processes that work on stacks and are never cached for long."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

from gusset.files import link_or_copy, remove
from gusset.model import codec
from gusset.model.builds import ToolchainRequest
from gusset.model.codec import Pairs
from gusset.model.environments import (
    ExportRequest,
    FetchRequest,
    InterpreterRequest,
    PyprojectRequest,
)
from gusset.model.projects import GENERATED
from gusset.model.requests import BUILT_WHEELS
from gusset.model.stacks import lockfile
from gusset.model.stacks.pins import canonical_name
from gusset.model.stacks.sources import OverrideRequest, SourceTree
from gusset.processes.virtualenvs import place_generated_files
from gusset.sandboxes.roots import prepare as prepare_sandbox
from gusset.stacks.builds import machine_compilers, tools
from gusset.stacks.reading import pyprojects
from gusset.stacks.reading.toml_files import parse_toml
from gusset.stacks.sources.pinning import overridden
from gusset.stacks.sources.trees import check_out
from gusset.store import downloads, parallel
from gusset.store.context import Context
from gusset.store.install.environments import (
    create_environment,
    ensure_environment,
    first_on_the_path,
)
from gusset.store.install.interpreters import ensure_interpreter
from gusset.testing import lookups


def read_pyproject(context: Context, request: PyprojectRequest) -> tuple[str, ...]:
    project, *siblings = (
        pyprojects.read(path, parse_toml(path, text))
        for path, text in ((request.path, request.text), *request.siblings)
    )
    return tuple(pyprojects.requirements_of(project, request.extras, request.supplied, siblings))


def describe_toolchain(context: Context, request: ToolchainRequest) -> Pairs:
    return machine_compilers.describe(context.machine.environ, request.variables, request.tools)


def override_source(context: Context, request: OverrideRequest) -> SourceTree:
    return overridden(context, request.tree, request.value)


def find_python(context: Context, request: InterpreterRequest) -> str:
    return str(ensure_interpreter(context, request.interpreter))


def fetch(context: Context, request: FetchRequest) -> None:
    # An environment can outlive the wheels that it was made from, which other slices need.
    parallel.each(context.package, [*request.environment.packages, *request.archives])
    additions = lookups.additions(request.environment)
    for mounted in {False, bool(request.sandboxes)}:
        ensure_environment(context, request.environment, additions, mounted=mounted)
    for sandbox in request.sandboxes:
        prepare_sandbox(context, sandbox)
    for tool in request.tools:
        tools.ensure_tool(context, tool)
    for download in request.downloads:
        downloads.fetch(context, download)
    for tree in request.trees:
        check_out(context, tree, Path(f"source-{tree.name}").absolute())


def export(context: Context, request: ExportRequest) -> None:
    directory, interpreter = Path(request.directory), request.environment.interpreter
    # For the activation scripts. Everything else that this writes is replaced below.
    python = ensure_interpreter(context, interpreter)
    subprocess.run([python, "-I", "-m", "venv", "--without-pip", directory], check=True)
    create_environment(context, request.environment, directory, directory)
    # While this link leads somewhere, cleaning up keeps the interpreter.
    context.store.ensure(
        "exports",
        codec.digest(request.directory),
        lambda link: link.symlink_to(directory),
        sealed=False,
    )
    roots = first_on_the_path(request.source_roots)
    (directory / interpreter.site_packages / "source-roots.pth").write_text(roots)
    wheels = directory / BUILT_WHEELS
    wheels.mkdir(exist_ok=True)
    editable = dict(request.editable)
    packages = tuple(pin for pin in request.environment.packages if pin.name not in editable)
    for package in packages:
        if not (wheels / package.filename).exists():
            link_or_copy(context.package(package), wheels / package.filename)
    (directory / ExportRequest.FILE).unlink()
    pylock = lockfile.render_pylock(replace(request.environment, packages=packages), wheels.name)
    (directory / "pylock.toml").write_text(pylock)
    _mark_editable(Path(context.machine.build_root), request)
    place_generated_files(context, directory / GENERATED, request.obsolete)
    remove(directory / GENERATED)


def _mark_editable(root: Path, request: ExportRequest) -> None:
    directory, editable = Path(request.directory), dict(request.editable)
    for package in (pin for pin in request.environment.packages if pin.name in editable):
        (directory / BUILT_WHEELS / package.filename).unlink()
    site = directory / request.environment.interpreter.site_packages
    for info in site.glob("*.dist-info"):
        if (name := canonical_name(info.name.partition("-")[0])) in editable:
            origin = {"url": (root / editable[name]).as_uri(), "dir_info": {"editable": True}}
            (info / "direct_url.json").write_text(json.dumps(origin))
