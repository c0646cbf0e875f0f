"""From an `accelerator_stack`, and the targets and files that it names, to a `Stack`."""

from __future__ import annotations

import glob
import hashlib
import posixpath
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from pants.build_graph.address import Address
from pants.engine.internals.build_files import AddressFamilyDir, OptionalAddressFamily
from pants.engine.process import ProcessCacheScope
from pants.engine.rules import rule
from pants.engine.target import AllTargets, StringSequenceField, Target

from gusset.backend import engine, processes
from gusset.backend.references import referenced
from gusset.backend.targets import sources as source_fields
from gusset.backend.targets import stacks as fields
from gusset.backend.targets.builds import BuildsField, build_settings
from gusset.backend.targets.fields import StackField, invalid
from gusset.backend.targets.projects import BuildField, PythonProject
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.backend.versions import Get
from gusset.errors import GussetError, choices
from gusset.files import decode_leniently, decode_text
from gusset.inference.paths import ancestors
from gusset.model import codec
from gusset.model.environments import PyprojectRequest
from gusset.model.platforms import MACOS, PLATFORMS
from gusset.model.stacks.inheritance import inherit
from gusset.model.stacks.pins import canonical_name, name_of
from gusset.model.stacks.project_pins import FollowRequest
from gusset.model.stacks.sources import FILE_SUFFIXES, as_written
from gusset.model.stacks.stack import Choice, GitSource, ListedProject, LocalSource, Patch, Stack
from gusset.stacks.reading import requirement_files
from gusset.stacks.reading.requirements import declared_requirement, normalise
from gusset.vendors.registry import ACCELERATORS

_METADATA_FILES = re.compile(
    r"(.*/)?(pyproject\.toml|setup\.(py|cfg)|[^/]*requirements.*\.(txt|in))"
)


@dataclass(frozen=True)
class StackRequest:
    address: Address


async def stack_at(address: Address) -> Stack:
    return await Get(Stack, StackRequest(address))


async def stack_of(field: StackField) -> Stack:
    target = await referenced(field.value, field.address, field.alias, AcceleratorStack)
    return await stack_at(target.address)


async def _declared(target: AcceleratorStack, parent: Stack | None) -> Stack:
    address = target.address

    def listed(field: type[StringSequenceField]) -> tuple[str, ...]:
        return target[field].value or ()

    git = await _git_sources(listed(fields.GitSourcesField), address, "git_sources")
    local = []
    for spec in sorted(listed(fields.LocalSourcesField)):
        local.append(await _local_source(spec, address))
    builds = []
    for package, settings in target[BuildsField].value.items():
        helpers = await _git_sources(settings.get("sources", ()), address, "builds")
        builds.append(build_settings(package, settings, helpers, address))

    overrides = _normalised(listed(fields.OverridesField), f"{address}: `overrides`", ())
    sources = [source.name for source in git] + [source.name for source in local]
    sources += parent.source_names if parent else []
    supplied = {*map(name_of, overrides), *map(canonical_name, sources)}
    choice = await _choice(target, has_projects=bool(parent and parent.choice.projects))
    by_uv = {*choice.files, *choice.test_files}
    specs = [s for s in listed(fields.RequirementFilesField) if _beside(address, s) not in by_uv]
    requirements, constraints = await _from_files(address, specs, supplied)
    specs = [
        s for s in listed(fields.TestRequirementFilesField) if _beside(address, s) not in by_uv
    ]
    from_test_files, more_constraints = await _from_files(address, specs, supplied)
    constraints += more_constraints
    requirements += _normalised(
        listed(fields.RequirementsField), f"{address}: `requirements`", supplied
    )
    for_tests = _normalised(
        (*Stack.test_runner, *listed(fields.TestRequirementsField), *from_test_files),
        f"{address}: `test_requirements`",
        supplied,
    )
    substitutes = (target[fields.SubstitutesField].value or {}).items()
    indexes = (target[fields.PackageIndexesField].value or {}).items()
    omitted = (target[fields.OmitFilesField].value or {}).items()
    pins_from = target[fields.PinsFromField].value
    return Stack(
        directory=address.spec_path,
        name=address.target_name,
        accelerator=target[fields.AcceleratorField].value or "",
        python=target[fields.PythonField].value or "",
        platforms=tuple(name for name in listed(fields.StackPlatformsField) if name in PLATFORMS),
        macos=MACOS.name in listed(fields.StackPlatformsField),
        glibc=target[fields.GlibcField].value or "",
        requirements=tuple(sorted(set(requirements))),
        test_runner=for_tests,
        constraints=tuple(sorted(set(constraints))),
        overrides=overrides,
        excludes=tuple(sorted(set(map(name_of, listed(fields.ExcludesField))))),
        substitutes=tuple(
            sorted(
                (name_of(old), normalise(new, f"{address}: `substitutes`"))
                for old, new in substitutes
            )
        ),
        package_indexes=tuple(sorted((canonical_name(name), index) for name, index in indexes)),
        exclude_newer=target[fields.ExcludeNewerField].value or "",
        waive=tuple(sorted(set(listed(fields.WaiveField)))),
        git_sources=git,
        local_sources=tuple(local),
        builds=tuple(builds),
        omit_files=tuple(
            sorted((canonical_name(name), pattern) for name, globs in omitted for pattern in globs)
        ),
        cuda_architectures=tuple(sorted(set(listed(fields.CudaArchitecturesField)))),
        pins_from=_beside(address, pins_from) if pins_from else "",
        choice=choice,
    )


def _normalised(texts: Iterable[str], origin: str, supplied: Collection[str]) -> tuple[str, ...]:
    return tuple(sorted({declared_requirement(text, origin, supplied) for text in texts}))


def _beside(address: Address, name: str) -> str:
    return posixpath.normpath(posixpath.join(address.spec_path, name))


async def _content(path: str) -> bytes | None:
    if path.startswith(("../", "/")):
        return None
    return (await engine.contents(await engine.globbed([glob.escape(path)]))).get(path)


def _unreadable(path: str, address: Address, alias: str) -> Exception:
    problem = f"needs {path}, which is not a file in this repository, or is ignored by git."
    return invalid(alias, address, problem)


@dataclass(frozen=True)
class _RequirementFile:
    path: str
    content: bytes | None
    extras: tuple[str, ...]  # Of a pyproject.toml.
    constrains: bool


async def _requirement_files(paths: Iterable[str]) -> list[_RequirementFile]:
    """Read some files of requirements and all that they include, each after its includer."""
    wanted, found = [(path, False) for path in paths], []
    for spec, constrains in wanted:  # It grows meanwhile.
        path, _, extras = spec.partition("[") if ".toml" in spec else (spec, "", "")
        content = await _content(path)
        names = tuple(re.findall(r"[\w.-]+", extras))
        found.append(_RequirementFile(path, content, names, constrains))
        for other, theirs in requirement_files.included_files(path, content or b""):
            if (other, constrains or theirs) not in wanted:
                wanted.append((other, constrains or theirs))
    return found


async def _is_a_project(directory: str) -> bool:
    """Read one directory's BUILD files. Asking for all targets would be a cycle."""
    if directory.startswith(("..", "/")):
        return False
    family = (await Get(OptionalAddressFamily, AddressFamilyDir(directory))).address_family
    declared = family.name_to_target_adaptors.values() if family else ()
    return any(adaptor.type_alias == PythonProject.alias for _, adaptor in declared)


async def _from_files(
    stack: Address, specs: Iterable[str], supplied: Collection[str]
) -> tuple[list[str], list[str]]:
    """Return the requirements and the constraints in a stack's `requirement_files`."""
    requirements, constraints = list[str](), list[str]()
    files, siblings = await _requirement_files(_beside(stack, spec) for spec in specs), []
    for file in files:
        if file.path.endswith(".toml") and await _is_a_project(posixpath.dirname(file.path)):
            siblings.append((file.path, decode_text(file.content or b"", file.path)))
    for file in files:
        if file.content is None:
            raise _unreadable(file.path, stack, "requirement_files")
        if file.path.endswith(".toml"):
            text, names = decode_text(file.content, file.path), tuple(sorted(supplied))
            requirements += await processes.run(
                PyprojectRequest(file.path, text, file.extras, names, tuple(siblings)),
                f"Read {file.path}",
                cache_scope=ProcessCacheScope.PER_RESTART_SUCCESSFUL,
            )
        else:
            parsed = requirement_files.parse_text(file.path, file.content, supplied)
            (constraints if file.constrains else requirements).extend(parsed.requirements)
    return requirements, constraints


async def _choice(stack: Target, *, has_projects: bool) -> Choice:
    """Read what a stack takes of its projects. It `has_projects` if it inherits some."""
    projects = []
    for spec in stack[fields.ProjectsField].value or ():
        target = await referenced(spec, stack.address, "projects", PythonProject)
        own = target.spec()
        projects.append(
            ListedProject(
                own.directory, own.name, own.python, own.requires, target[BuildField].value
            )
        )
    names = [
        tuple(sorted(set(map(canonical_name, stack[field].value or ()))))
        for field in (fields.ExtrasField, fields.TestGroupsField)
    ]
    if not (projects or has_projects):
        if any(names):
            raise invalid(
                "projects",
                stack.address,
                "is empty, so it has no extras or groups. Name a python_project.",
            )
        return Choice()
    files = [
        tuple(
            _beside(stack.address, spec) for spec in stack[field].value or () if ".toml" not in spec
        )
        for field in (fields.RequirementFilesField, fields.TestRequirementFilesField)
    ]
    return Choice(tuple(dict.fromkeys(projects)), names[0], names[1], files[0], files[1])


def _settings_files(projects: Iterable[ListedProject]) -> list[str]:
    directories = {each for p in projects for each in (p.directory, *ancestors(p.directory))}
    names = ("pyproject.toml", "uv.toml", "uv.lock", "tox.ini")
    return [posixpath.join(directory, name) for directory in sorted(directories) for name in names]


async def _followed(stack: Stack) -> Stack:
    if not (choice := stack.choice).projects:
        return stack
    files = await _requirement_files((*choice.files, *choice.test_files))
    for file in (file for file in files if file.content is None):
        raise GussetError(
            f"{stack.address} needs {file.path}, which is not a file in this repository, or is "
            "ignored by git."
        )
    paths = (*_settings_files(choice.projects), *(file.path for file in files))
    followed = await processes.run(
        FollowRequest(stack.address, choice),
        f"Read the projects of {stack.address}",
        inputs=await engine.globbed(map(glob.escape, paths)),
        cache_scope=ProcessCacheScope.SUCCESSFUL,
    )
    return replace(stack, followed=followed)


async def _git_sources(specs: Iterable[str], owner: Address, alias: str) -> tuple[GitSource, ...]:
    sources = set()
    for spec in specs:
        target = await referenced(spec, owner, alias, source_fields.GitSourceTarget)
        patches = []
        for origin in target[source_fields.PatchesField].value or ():
            if origin.endswith(FILE_SUFFIXES) and "#" not in origin:
                path = _beside(target.address, origin)
                if (content := await _content(path)) is None:
                    raise _unreadable(path, target.address, "patches")
                patches.append(
                    Patch(origin, path, hashlib.sha256(as_written(content, path)).hexdigest())
                )
            else:
                patches.append(Patch(origin))
        sources.add(
            GitSource(
                target.address.target_name,
                target[source_fields.UrlField].value,
                target[source_fields.RefField].value,
                target[source_fields.SubdirectoryField].value,
                tuple(patches),
            )
        )
    return tuple(sorted(sources, key=lambda source: source.name))


async def _local_source(spec: str, owner: Address) -> LocalSource:
    target = await referenced(spec, owner, "local_sources", source_fields.LocalSourceTarget)
    paths = await engine.source_paths(target[source_fields.ProjectSourcesField])
    wanted = [glob.escape(path) for path in paths if _METADATA_FILES.fullmatch(path)]
    files = await engine.contents(await engine.globbed(wanted))
    digest = codec.digest([decode_leniently(content) for content in files.values()])
    address = target.address
    return LocalSource(address.target_name, address.spec, address.spec_path, digest)


@dataclass(frozen=True)
class NamedFiles:
    """The requirement files and patches that stacks name. No target depends on these."""

    paths: frozenset[str]


@rule
async def find_named_files(targets: AllTargets) -> NamedFiles:
    found = set[str]()
    for target in targets:
        for field in (fields.RequirementFilesField, fields.TestRequirementFilesField):
            paths = (_beside(target.address, spec) for spec in target.get(field).value or ())
            found.update(file.path for file in await _requirement_files(paths))
        if target.get(fields.ProjectsField).value:
            projects = (await _choice(target, has_projects=True)).projects
            found.update(
                path for path in _settings_files(projects) if path.endswith(("uv.lock", "uv.toml"))
            )
        patches = target.get(source_fields.PatchesField).value or ()
        found |= {_beside(target.address, name) for name in patches if name.endswith(FILE_SUFFIXES)}
    return NamedFiles(frozenset(found))


@rule
async def read_stack(request: StackRequest) -> Stack:
    chain = [await referenced(request.address.spec, request.address, "stack", AcceleratorStack)]
    while spec := chain[-1][fields.ExtendsField].value:
        parent = await referenced(spec, chain[-1].address, "extends", AcceleratorStack)
        if parent in chain:
            cycle = " extends ".join(str(target.address) for target in (*chain, parent))
            raise GussetError(
                f"Stacks extend each other in a cycle: {cycle}. Remove one `extends`."
            )
        chain.append(parent)

    stack = await _declared(chain.pop(), None)
    if not stack.accelerator:
        raise GussetError(f"{stack.address}: set `accelerator`. {choices('', ACCELERATORS)}")
    stack = replace(
        stack,
        python=stack.python or "3.12",
        platforms=stack.platforms or Stack.platforms,
        glibc=stack.glibc or Stack.glibc,
    )
    stack = await _followed(stack)
    while chain:
        stack = await _followed(inherit(stack, await _declared(chain.pop(), stack)))
    return stack
