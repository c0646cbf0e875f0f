"""From an `accelerator_stack`, and the targets and files that it names, to a `Stack`."""

from __future__ import annotations

import glob
import hashlib
import json
import posixpath
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from pants.build_graph.address import Address
from pants.engine.process import ProcessCacheScope
from pants.engine.rules import Rule, collect_rules, rule
from pants.engine.target import (
    FieldSet,
    InferDependenciesRequest,
    InferredDependencies,
    StringSequenceField,
)
from pants.engine.unions import UnionRule

from gusset import codec
from gusset.backend import engine, programs
from gusset.backend.products import StackRequest
from gusset.backend.references import follow, referenced
from gusset.backend.targets import sources as source_fields
from gusset.backend.targets import stacks as fields
from gusset.backend.targets.builds import BuildsField, build_settings
from gusset.backend.targets.fields import StackField, invalid
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.errors import GussetError, choices
from gusset.platforms import ACCELERATORS
from gusset.stacks import requirement_files
from gusset.stacks.inheritance import inherit
from gusset.stacks.requirements import name_of, normalise
from gusset.stacks.sources.patch_files import FILE_SUFFIXES, as_written
from gusset.stacks.spec import GitSource, LocalSource, Patch, Stack
from gusset.store.files import decode_text
from gusset.store.pins import canonical_name

_METADATA_FILES = re.compile(
    r"(.*/)?(pyproject\.toml|setup\.(py|cfg)|[^/]*requirements.*\.(txt|in))"
)


async def stack_of(field: StackField) -> Stack:
    target = await follow(field, AcceleratorStack)
    return await engine.stack(target.address)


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
    sources = [each.name for each in git] + [each.name for each in local]
    sources += parent.source_names if parent else []
    supplied = {*map(name_of, overrides), *map(canonical_name, sources)}
    requirements, constraints = await _from_files(
        listed(fields.RequirementFilesField), address, supplied
    )
    requirements += _normalised(
        listed(fields.RequirementsField), f"{address}: `requirements`", supplied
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
        platforms=listed(fields.StackPlatformsField),
        glibc=target[fields.GlibcField].value or "",
        requirements=tuple(sorted(set(requirements))),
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
            sorted((canonical_name(name), each) for name, globs in omitted for each in globs)
        ),
        pins_from=_beside(address, pins_from) if pins_from else "",
    )


def _normalised(texts: Iterable[str], origin: str, supplied: Collection[str]) -> tuple[str, ...]:
    return tuple(sorted({normalise(text, origin, supplied) for text in texts}))


def _beside(address: Address, name: str) -> str:
    return posixpath.normpath(posixpath.join(address.spec_path, name))


async def _read(path: str, address: Address, alias: str) -> bytes:
    inside = not path.startswith(("../", "/"))
    files = await engine.contents(await engine.globbed([glob.escape(path)])) if inside else {}
    if path not in files:
        problem = f"needs {path}, which is not a file in this repository, or is ignored by git."
        raise invalid(alias, address, problem)
    return files[path]


async def _from_files(
    specs: Iterable[str], address: Address, supplied: Collection[str]
) -> tuple[list[str], list[str]]:
    """Requirements, and constraints."""
    found: tuple[list[str], list[str]] = ([], [])
    pending = [(_beside(address, spec), False) for spec in specs]
    seen = set()
    while pending:
        spec, constrains = item = pending.pop()
        if item in seen:
            continue
        seen.add(item)
        path, _, extras = spec.partition("[") if ".toml" in spec else (spec, "", "")
        content = await _read(path, address, "requirement_files")
        if path.endswith(".toml"):
            reader = await programs.process(
                "read_toml",
                (path, decode_text(content)),
                f"Read {path}",
                cache_scope=ProcessCacheScope.PER_RESTART_SUCCESSFUL,
            )
            document = json.loads((await programs.succeed(reader)).stdout)
            selected = re.findall(r"[\w.-]+", extras)
            found[0].extend(requirement_files.parse_pyproject(path, document, selected, supplied))
        else:
            parsed = requirement_files.parse_text(path, content, supplied)
            found[constrains].extend(parsed.requirements)
            pending += ((other, constrains or theirs) for other, theirs in parsed.includes)
    return found


async def _git_sources(specs: Iterable[str], owner: Address, alias: str) -> tuple[GitSource, ...]:
    sources = set()
    for spec in specs:
        target = await referenced(spec, owner, alias, source_fields.GitSourceTarget)
        patches = []
        for origin in target[source_fields.PatchesField].value or ():
            source_fields.refuse_credentials(origin, "patches", target.address)
            if origin.endswith(FILE_SUFFIXES) and "#" not in origin:
                path = _beside(target.address, origin)
                content = as_written(await _read(path, target.address, "patches"))
                patches.append(Patch(origin, path, hashlib.sha256(content).hexdigest()))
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
    digest = codec.digest([decode_text(content) for content in files.values()])
    address = target.address
    return LocalSource(address.target_name, address.spec, address.spec_path, digest)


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
    while chain:
        stack = inherit(stack, await _declared(chain.pop(), stack))
    return stack


@dataclass(frozen=True)
class StackFieldSet(FieldSet):
    required_fields = (fields.ExtendsField,)

    extends: fields.ExtendsField
    git_sources: fields.GitSourcesField
    local_sources: fields.LocalSourcesField


class InferStackInputs(InferDependenciesRequest):  # type: ignore[type-arg]
    infer_from = StackFieldSet


@rule
async def infer_stack_inputs(request: InferStackInputs) -> InferredDependencies:
    stack = request.field_set
    specs = (
        stack.extends.value,
        *(stack.git_sources.value or ()),
        *(stack.local_sources.value or ()),
    )
    addresses = []
    for spec in filter(None, specs):
        addresses.append(await engine.address(spec, stack.address, str(stack.address)))
    return InferredDependencies(addresses)


def rules() -> Iterable[Rule | UnionRule]:
    return [*collect_rules(), UnionRule(InferDependenciesRequest, InferStackInputs)]
