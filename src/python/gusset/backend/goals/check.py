"""`./pants check`, with mypy against the real packages of each file's stack."""

from __future__ import annotations

import glob
import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pants.backend.python.target_types import PythonSourceField
from pants.base.build_root import BuildRoot
from pants.build_graph.address import Address
from pants.core.goals.check import CheckRequest, CheckResult, CheckResults
from pants.engine.fs import EMPTY_DIGEST, Digest
from pants.engine.internals.options_parsing import _Options
from pants.engine.process import ProcessCacheScope
from pants.engine.rules import rule
from pants.engine.target import AllTargets, FieldSet, SourcesField
from pants.engine.unions import UnionMembership, UnionRule
from pants.source.source_root import AllSourceRoots
from pants.util.logging import LogLevel

from gusset.backend import engine, processes
from gusset.backend.inputs.generated_files import with_generated_files
from gusset.backend.inputs.project_builds import built
from gusset.backend.inputs.projects import all_projects
from gusset.backend.options import GussetOptions
from gusset.backend.stacks.choice import declared_stack, default_stack
from gusset.backend.stacks.locks import host_lock
from gusset.backend.tools.environments import tool_of
from gusset.backend.tools.mypy_config import nearest_configs
from gusset.backend.tools.options import MypyOptions, is_skipped
from gusset.backend.tools.program_environments import environment_for
from gusset.backend.versions import Get, MultiGet
from gusset.errors import GussetError
from gusset.inference.paths import ancestors, parent
from gusset.model.linting import MypyRun


@dataclass(frozen=True)
class MypyFieldSet(FieldSet):
    required_fields = (PythonSourceField,)

    source: PythonSourceField


class MypyRequest(CheckRequest):  # type: ignore[type-arg]
    field_set_type = MypyFieldSet
    tool_name = "mypy"


@dataclass(frozen=True)
class Partition:
    """The files of one run of mypy."""

    stack: Address
    config: str | None
    files: tuple[str, ...]
    named: tuple[str, ...] = ()  # Those of them that the command line names.


@dataclass(frozen=True)
class AllCode:
    digest: Digest


@rule
async def gather_code(targets: AllTargets, unions: UnionMembership) -> AllCode:
    """Gather every Python file. mypy also reads stubs, plugins and imports that no target shows."""
    digest = await engine.globbed(["**/*.py", "**/*.pyi", "**/py.typed"])
    generators = [t for t in targets if t.get(SourcesField).can_generate(PythonSourceField, unions)]
    generated = (await engine.python_sources(generators)).source_files.snapshot.digest
    return AllCode(await engine.merged(digest, generated))


def _root_of(path: str, roots: Sequence[str]) -> str:
    return next((directory for directory in ancestors(path) if directory in roots), "")


def _root_paths(roots: AllSourceRoots) -> list[str]:
    return sorted("" if root.path == "." else root.path for root in roots)


def _without_namesakes(files: Iterable[str], roots: Sequence[str]) -> list[list[str]]:
    """Split files by source root if two have one module name, which mypy would refuse."""
    by_root: dict[str, list[str]] = {}
    for path in sorted(files):
        by_root.setdefault(_root_of(path, roots), []).append(path)
    names = [path[len(root) :].lstrip("/") for root in by_root for path in by_root[root]]
    return [sorted(files)] if len(set(names)) == len(names) else list(by_root.values())


async def _named_paths(specs: Iterable[str], root: BuildRoot) -> set[str]:
    """Find the paths on the command line, which start from the directory that Pants was run in."""
    here = (await engine.variables(["PWD"])).get("PWD", root.path)
    paths = (spec.partition("@")[0].partition(":")[0] for spec in specs)
    return {
        path[2:] if path.startswith("//") else posixpath.relpath(f"{here}/{path}", root.path)
        for path in paths
    }


@rule
async def check_partition(
    partition: Partition, options: MypyOptions, code: AllCode, source_roots: AllSourceRoots
) -> CheckResult:
    locked = await host_lock(partition.stack)
    stack, tool = await environment_for(locked), None
    if options.stack or "mypy" not in locked.slicer.packages:
        tool = await tool_of("mypy", options.stack)
    config, roots = partition.config, _root_paths(source_roots)
    settings = await engine.globbed([glob.escape(config)]) if config else EMPTY_DIGEST
    if config and settings == EMPTY_DIGEST:
        raise GussetError(
            f"[gusset-mypy].config is {config}, which is not a file in this repository, or is "
            "one that Pants ignores. Give its path from the build root."
        )
    own_roots = sorted({_root_of(path, roots) for path in partition.files}.intersection(roots))
    request = MypyRun(
        environment=stack.environment,
        tool=tool.environment if tool else None,
        directory=parent(config) if config and not options.config else "",
        config=config,
        source_roots=tuple(dict.fromkeys([*own_roots, *roots])),
        arguments=options.args,
        files=partition.files,
        named=partition.named,
    )
    known = await all_projects()
    files = await with_generated_files(code.digest, await built(known.built, locked.stack))
    call = await processes.prepare(
        request,
        f"Run mypy on {len(partition.files)} files against {partition.stack}",
        inputs=await engine.merged(files, settings),
        wheels=await engine.merged(stack.wheels, tool.wheels if tool else EMPTY_DIGEST),
        cache_scope=ProcessCacheScope.SUCCESSFUL,
    )
    output, _ = await processes.run_for_any_result(call)
    description = f"{partition.stack}{f' with {config}' if config else ''}"
    return CheckResult(output.status, output.stdout, output.stderr, description)


@rule(desc="Check with mypy", level=LogLevel.DEBUG)
async def check(
    request: MypyRequest,
    options: MypyOptions,
    gusset: GussetOptions,
    command_line: _Options,
    root: BuildRoot,
    source_roots: AllSourceRoots,
    unions: UnionMembership,
) -> CheckResults:
    if is_skipped(options, unions.get(CheckRequest)):
        return CheckResults([], checker_name=request.tool_name)
    targets = await engine.targets(field_set.address for field_set in request.field_sets)
    paths = [target[PythonSourceField].file_path for target in targets]
    configs = {} if options.config else await nearest_configs(paths)
    groups: dict[tuple[Address, str | None], set[str]] = {}
    default = None
    for target, path in zip(targets, paths):
        if not (stack := await declared_stack(target)):
            stack = default = default or await default_stack(gusset, path)
        config = posixpath.normpath(options.config) if options.config else configs[parent(path)]
        groups.setdefault((stack, config), set()).add(path)

    named = await _named_paths(command_line.options.specs, root)
    partitions = [
        Partition(stack, config, tuple(files), tuple(path for path in files if path in named))
        for stack, config in sorted(groups, key=str)
        for files in _without_namesakes(groups[stack, config], _root_paths(source_roots))
    ]
    results = await MultiGet(Get(CheckResult, Partition, partition) for partition in partitions)
    return CheckResults(results, checker_name=request.tool_name)


EXTRA_RULES = [UnionRule(CheckRequest, MypyRequest)]
