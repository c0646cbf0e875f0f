"""From an `accelerator_image`, and all that it stands on, to a request to build it."""

from __future__ import annotations

import hashlib
import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pants.build_graph.address import Address
from pants.core.target_types import FileSourceField
from pants.engine.fs import EMPTY_DIGEST, Digest
from pants.engine.rules import Rule, collect_rules, rule
from pants.engine.target import (
    DescriptionField,
    FieldSet,
    InferDependenciesRequest,
    InferredDependencies,
    Target,
)
from pants.engine.unions import UnionRule

from gusset.backend import engine
from gusset.backend.bases import Chain, chain_of, pinned_bases
from gusset.backend.builds import git_tree
from gusset.backend.imports import imported_packages
from gusset.backend.locks import read_lock
from gusset.backend.options import GussetOptions
from gusset.backend.references import referenced
from gusset.backend.stacks import stack_of
from gusset.backend.targets import images as fields
from gusset.backend.targets.fields import StackField, invalid
from gusset.images.spec import (
    CODE,
    FILES,
    INPUTS,
    ImageRequest,
    Settings,
    Source,
    Stage,
    Variant,
)
from gusset.platforms import PLATFORMS, Platform, host_platform
from gusset.stacks.sources.spec import patch_bytes
from gusset.stacks.spec import Pairs, Stack
from gusset.store.pins import Package, canonical_name


@dataclass(frozen=True)
class PreparedImage:
    """Give a process `inputs` and `wheels`, and it can pass `request` to `images.build.build`."""

    request: ImageRequest
    inputs: Digest
    wheels: Digest


async def _addresses(specs: Iterable[str], owner: Address, alias: str) -> list[Address]:
    addresses = []
    for spec in specs:
        addresses.append(await engine.address(spec, owner, f"the `{alias}` field of {owner}"))
    return addresses


async def _own_code(image: Target) -> list[Target]:
    """Its `dependencies`, without what it depends on through `base` and `extra_files`."""
    specs = (s for s in image[fields.ImageDependenciesField].value or () if not s.startswith("!"))
    wanted = await engine.closure(await _addresses(specs, image.address, "dependencies"))
    not_excluded = set(await engine.closure([image.address]))
    return [target for target in wanted if target in not_excluded]


async def _extra_files(image: Target) -> tuple[Pairs, Digest]:
    placed, digests, alias = [], [], fields.ExtraFilesField.alias
    for path, spec in (image[fields.ExtraFilesField].value or {}).items():
        (address,) = await _addresses([spec], image.address, alias)
        files = await engine.expanded(address)
        if not files or not all(each.has_field(FileSourceField) for each in files):
            raise invalid(alias, image.address, f"names {spec}, which is no `file` or `files`.")
        if len(files) > 1 and not path.endswith("/"):
            problem = f"puts {len(files)} files at {path}. End the path with / for a directory."
            raise invalid(alias, image.address, problem)
        for source in (each[FileSourceField] for each in files):
            below = posixpath.relpath(source.file_path, address.spec_path or ".")
            placed.append((path + below if path.endswith("/") else path, source.file_path))
            digests.append(await engine.sources(source))
    return tuple(sorted(placed)), await engine.merged(*digests)


async def _stages(chain: Chain) -> tuple[tuple[Stage, ...], Digest, list[Target]]:
    stages, inputs = [], []
    shipped: dict[Target, None] = {}
    for number, image in enumerate(chain.images):
        new = [target for target in await _own_code(image) if target not in shipped]
        shipped.update(dict.fromkeys(new))
        code = (await engine.without_source_roots(await engine.python_sources(new))).digest
        placed, files = await _extra_files(image)
        for digest, name in ((code, CODE), (files, FILES)):
            if digest != EMPTY_DIGEST:
                inputs.append(await engine.prefixed(digest, f"{INPUTS}/{number}/{name}"))
        system = tuple(sorted(set(image[fields.SystemPackagesField].value or ())))
        stages.append(
            Stage(image.address.spec, system, code.fingerprint, placed, files.fingerprint)
        )
    return tuple(stages), await engine.merged(*inputs), list(shipped)


def _settings(images: Sequence[Target]) -> Settings:
    settings = Settings()
    for image in images:
        if (entrypoint := image[fields.EntrypointField].value) is not None:
            settings = replace(settings, entrypoint=(entrypoint,), cmd=())
        if (cmd := image[fields.CmdField].value) is not None:
            settings = replace(settings, cmd=(cmd,))
        settings = replace(
            settings,
            env=(*settings.env, *(image[fields.EnvField].value or {}).items()),
            labels=(*settings.labels, *(image[fields.LabelsField].value or {}).items()),
            user=image[fields.UserField].value or settings.user,
            workdir=image[fields.WorkdirField].value or settings.workdir,
        )
    if description := images[-1][DescriptionField].value:
        label = ("org.opencontainers.image.description", description)
        settings = replace(settings, labels=(label, *settings.labels))
    return settings


async def _sources(
    stack: Stack, packages: Iterable[Package], options: GussetOptions
) -> tuple[Source, ...]:
    lock, _ = await read_lock(stack)
    declared = {source.name: source for source in stack.git_sources}
    sources = []
    for package in packages:
        if package.source in declared:
            source = declared[package.source]
            tree = await git_tree(lock, source, options)
            patches = tuple(
                (patch.origin, hashlib.sha256(patch_bytes(patch)).hexdigest())
                for patch in tree.patches
            )
            # A path is of one machine, and what a flag gave may hold a password.
            public = tree.url == source.url and source.url.startswith(("http", "ssh://", "git@"))
            sources.append(Source(package.name, source.url * public, tree.commit, patches))
    return tuple(sources)


async def prepare_image(
    address: Address, options: GussetOptions, only: Platform | None = None
) -> PreparedImage:
    """With `only`, the image for that platform alone, whichever its `platforms` lists."""
    image = await referenced(address.spec, address, "image", fields.AcceleratorImage)
    chain = await chain_of(image)
    declared = [PLATFORMS[name] for name in image[fields.ImagePlatformsField].value or ()]
    platforms = [only] if only else declared
    stages, inputs, code = await _stages(chain)
    bases = await pinned_bases(chain, platforms, options)
    stacks = []
    for each in chain.images:
        stacks.append(await stack_of(each[StackField]))
    stack = stacks[-1]
    on_vendor_python = bool(bases[0].python)

    variants, wheels = [], []
    for platform, base in zip(platforms, bases):
        shipped = (await engine.locked(stack, platform)).slicer.shipped()
        # On a vendor's image, a stack may exclude a package because the base has it.
        available = {pin.name for pin in shipped} | set(stack.excludes if on_vendor_python else ())
        await imported_packages(address, code, stack, frozenset(available), strict=True)
        environments = []
        for spec in stacks:
            # An image below may lack a platform. Then it has no layers to share.
            locked = await engine.locked(
                spec if platform.name in spec.platforms else stack, platform
            )
            packages = locked.slicer.shipped() if locked.stack == spec else ()
            installable = await engine.installable(spec, platform, locked.interpreter, packages)
            environments.append(installable.environment)
            wheels.append(installable.wheels)
        sources = await _sources(stack, shipped, options)
        variants.append(Variant(platform.name, base, tuple(environments), sources))

    replaced = {
        name for each in chain.images for name in each[fields.ReplacePackagesField].value or ()
    }
    replaced |= {name for name, _ in stack.substitutes if on_vendor_python}
    request = ImageRequest(
        name=address.target_name,
        accelerator=stack.accelerator,
        stages=stages,
        variants=tuple(variants),
        compiler=(await read_lock(stack))[0].interpreter(host_platform()),
        builder_digest=(await engine.program("build_image")).digest.fingerprint,
        max_layer_size=image[fields.MaxLayerSizeField].value,
        settings=_settings(chain.images),
        replaced_packages=tuple(sorted(map(canonical_name, replaced))),
    )
    return PreparedImage(request, inputs, await engine.merged(*wheels))


@dataclass(frozen=True)
class ExtraFilesFieldSet(FieldSet):
    required_fields = (fields.ExtraFilesField,)

    files: fields.ExtraFilesField


class InferExtraFiles(InferDependenciesRequest):  # type: ignore[type-arg]
    infer_from = ExtraFilesFieldSet


@rule
async def infer_extra_files(request: InferExtraFiles) -> InferredDependencies:
    image = request.field_set
    specs = (image.files.value or {}).values()
    return InferredDependencies(await _addresses(specs, image.address, image.files.alias))


def rules() -> Iterable[Rule | UnionRule]:
    return [*collect_rules(), UnionRule(InferDependenciesRequest, InferExtraFiles)]
