"""From an `accelerator_image`, and all that it stands on, to a request to build it."""

from __future__ import annotations

import hashlib
import posixpath
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from pants.build_graph.address import Address
from pants.core.target_types import FileSourceField
from pants.engine.fs import EMPTY_DIGEST, Digest, FileEntry
from pants.engine.rules import rule
from pants.engine.target import DescriptionField, Target

from gusset.backend import engine
from gusset.backend.code import key
from gusset.backend.images.bases import Chain, chain_of, pinned_bases, with_compiler
from gusset.backend.images.shipped_imports import check_shipped_imports
from gusset.backend.images.shipping import Shipment, shipment_of
from gusset.backend.images.shipping_checks import check_local_sources, check_origins
from gusset.backend.inputs.environments import contents_of
from gusset.backend.inputs.project_builds import BuiltProject, fallback_version, with_metadata
from gusset.backend.inputs.shadows import announce, namesakes_of, shadows_of
from gusset.backend.options import GussetOptions
from gusset.backend.references import address_in, referenced
from gusset.backend.stacks.builds import git_tree, installable_of
from gusset.backend.stacks.declarations import stack_of
from gusset.backend.stacks.downloads import downloads_of
from gusset.backend.stacks.locks import host_interpreter, locked_stack, read_lock
from gusset.backend.targets import images as fields
from gusset.backend.targets.fields import ExcludeDataField, StackField, invalid
from gusset.backend.versions import Get, MultiGet
from gusset.errors import GussetError
from gusset.model.codec import Pairs
from gusset.model.images.image import (
    CODE,
    DATA,
    FILES,
    INPUTS,
    ImageRequest,
    PackageOrigin,
    Provenance,
    Settings,
    Stage,
    Variant,
)
from gusset.model.platforms import PLATFORMS, Platform
from gusset.model.stacks.pins import Package, canonical_name
from gusset.model.stacks.sources import GitCommit, patch_bytes
from gusset.model.stacks.stack import Stack


@dataclass(frozen=True)
class PreparedImage:
    """The request to build an image, and the files that its process needs."""

    request: ImageRequest
    inputs: Digest
    wheels: Digest
    provenance: Provenance


@dataclass(frozen=True)
class _ImageAt:
    address: Address
    only: Platform | None


@dataclass(frozen=True)
class _HeadStart:
    pass


@rule
async def list_wheels_early(wanted: _ImageAt) -> _HeadStart:
    """Read the wheels' directories from the index while Pants is busy with the image's code."""
    with suppress(GussetError):  # `gather_image` meets it too, in its turn.
        address = wanted.address
        image = await referenced(address.spec, address, "image", fields.AcceleratorImage)
        platforms = [PLATFORMS[name] for name in image[fields.ImagePlatformsField].value or ()]
        stack = await stack_of(image[StackField])
        locked = await locked_stack(stack, wanted.only or platforms[0])
        if not any(package.needs_build for package in locked.slicer.shipped()):
            await contents_of(await installable_of(locked, locked.slicer.shipped()))
    return _HeadStart()


async def prepare_image(address: Address, only: Platform | None = None) -> PreparedImage:
    """Gather all that building an image takes. `only` replaces the platforms that it lists."""
    wanted = _ImageAt(address, only)
    _, image = await MultiGet(
        Get(_HeadStart, _ImageAt, wanted), Get(PreparedImage, _ImageAt, wanted)
    )
    return image


async def _roots(image: Target) -> list[Address]:
    """Find where an image's code starts: its `dependencies`, not its `base` or `extra_files`."""
    specs = (s for s in image[fields.ImageDependenciesField].value or () if not s.startswith("!"))
    stack = await address_in(image[StackField].value, image.address, "stack")
    roots = list(await namesakes_of(stack, with_test_runner=False))
    for spec in specs:
        roots.append(await address_in(spec, image.address, "dependencies"))
    return roots


async def _extra_files(image: Target) -> tuple[Pairs, Digest]:
    placed, digests, alias = [], [], fields.ExtraFilesField.alias
    for path, spec in (image[fields.ExtraFilesField].value or {}).items():
        address = await address_in(spec, image.address, alias)
        files = await engine.expanded(address)
        if not files or not all(file.has_field(FileSourceField) for file in files):
            raise invalid(alias, image.address, f"names {spec}, which is no `file` or `files`.")
        if len(files) > 1 and not path.endswith("/"):
            problem = f"puts {len(files)} files at {path}. End the path with / for a directory."
            raise invalid(alias, image.address, problem)
        for source in (file[FileSourceField] for file in files):
            below = posixpath.relpath(source.file_path, address.spec_path or ".")
            placed.append((path + below if path.endswith("/") else path, source.file_path))
            digests.append(await engine.sources(source))
    return tuple(sorted(placed)), await engine.merged(*digests)


async def _new_files(below: dict[str, FileEntry], entries: dict[str, FileEntry]) -> Digest:
    """Gather the files that the images below lack, and then count them as there."""
    new = [entry for name, entry in entries.items() if below.get(name) != entry]
    below.update(entries)
    return await engine.written(new)


def _projects_of(shipments: Iterable[Shipment]) -> list[BuiltProject]:
    """Of the builds of one project, take the one in the uppermost image."""
    return list({p.project: p for shipment in shipments for p in shipment.projects}.values())


async def _stages(chain: Chain) -> tuple[tuple[Stage, ...], Digest, list[Shipment]]:
    stages, inputs, shipments = list[Stage](), [], list[Shipment]()
    below, excluded, extra = dict[str, FileEntry](), list[str](), list[str]()
    for number, image in enumerate(chain.images):
        placed, files = await _extra_files(image)
        extra += (name for _, name in placed)
        excluded += image[ExcludeDataField].value
        own = await shipment_of(
            image.address,
            await _roots(image),
            await stack_of(image[StackField]),
            excluded,
            elsewhere=extra,
            copies_all=image[fields.RepositoryFilesField].value,
            below=_projects_of(shipments),
        )
        own.untracked |= await check_origins(image.address, extra, declared=extra)
        shipments.append(own)
        data, code = await _new_files(below, own.data), await _new_files(below, own.code)
        inherited = {download.address for stage in stages for download in stage.downloads}
        downloads = tuple(d for d in await downloads_of(own.targets) if d.address not in inherited)
        for digest, name in ((code, CODE), (data, DATA), (files, FILES)):
            if digest != EMPTY_DIGEST:
                inputs.append(await engine.prefixed(digest, f"{INPUTS}/{number}/{name}"))
        stages.append(
            Stage(
                image.address.spec,
                chain.system_packages[number],
                code.fingerprint,
                placed,
                files.fingerprint,
                _settings(image),
                downloads,
                data.fingerprint,
                tuple(sorted(own.links.items())),
            )
        )
    return tuple(stages), await engine.merged(*inputs), shipments


async def _provenance(shipments: list[Shipment]) -> Provenance:
    fallbacks = set()
    for project in (project for shipment in shipments for project in shipment.projects):
        fallbacks.add(await fallback_version(project))
    return Provenance(
        tuple(sorted({path for shipment in shipments for path in shipment.undeclared})),
        tuple(sorted({path for shipment in shipments for path in shipment.untracked})),
        tuple(sorted(fallbacks - {""})),
    )


def _settings(image: Target) -> Settings:
    return Settings(
        image[fields.EntrypointField].value,
        image[fields.CmdField].value,
        tuple((image[fields.EnvField].value or {}).items()),
        tuple((image[fields.LabelsField].value or {}).items()),
        image[fields.UserField].value,
        image[fields.WorkdirField].value,
        tuple((image[fields.UsersField].value or {}).items()),
        image[fields.WritableDirectoriesField].value or (),
        image[fields.InitField].value,
        image[fields.OptionalLibrariesField].value or (),
    )


async def _sources(
    stack: Stack, packages: Iterable[Package], options: GussetOptions
) -> tuple[PackageOrigin, ...]:
    lock, _ = await read_lock(stack)
    declared = {source.name: source for source in stack.package_sources}
    sources = []
    for package in packages:
        if package.source in declared:
            source = declared[package.source]
            tree = await git_tree(lock, source, options)
            patches = tuple(
                (patch.origin, hashlib.sha256(patch_bytes(patch)).hexdigest())
                for patch in tree.patches
            )
            origin = tree.origin if isinstance(tree.origin, GitCommit) else GitCommit("", "")
            # A path is of one machine, and what a flag gave may hold a password.
            public = origin.url == source.url and source.url.startswith(("http", "ssh://", "git@"))
            sources.append(
                PackageOrigin(package.name, source.url if public else "", origin.commit, patches)
            )
    return tuple(sources)


@rule
async def gather_image(wanted: _ImageAt, options: GussetOptions) -> PreparedImage:
    address, only = wanted.address, wanted.only
    image = await referenced(address.spec, address, "image", fields.AcceleratorImage)
    declared = [PLATFORMS[name] for name in image[fields.ImagePlatformsField].value or ()]
    platforms = [only] if only else declared
    chain = await with_compiler(await chain_of(image), platforms, options)
    stages, inputs, shipments = await _stages(chain)
    bases = await pinned_bases(chain, platforms, options)
    stacks = []
    for link in chain.images:
        stacks.append(await stack_of(link[StackField]))
    stack = stacks[-1]
    shipments[-1].untracked |= await check_local_sources(address, stack)
    on_vendor_python = bool(bases[0].python)
    given = {path for shipment in shipments for path in shipment.origins.values()}
    scripts = {path for shipment in shipments for path in shipment.scripts}
    command = (*(stages[-1].settings.entrypoint or ()), *(stages[-1].settings.cmd or ()))

    variants, wheels = [], []
    for platform, base in zip(platforms, bases):
        own = await locked_stack(stack, platform)
        shipped = own.slicer.shipped()
        # On a vendor's image, a stack may exclude a package because the base has it.
        available = {pin.name for pin in shipped} | set(stack.excludes if on_vendor_python else ())
        environments = []
        for count, spec in enumerate(stacks, start=1):
            projects = _projects_of(shipments[:count])
            # An image below may lack a platform. Then it has no layers to share.
            locked = await locked_stack(
                spec if platform.name in spec.platforms else stack, platform
            )
            packages = locked.slicer.shipped() if locked.stack == spec else ()
            installable = await installable_of(replace(locked, stack=spec), packages)
            with_projects = await with_metadata(installable, projects, platform)
            environments.append(with_projects.environment)
            wheels.append(with_projects.wheels)
        contents = await contents_of(installable)
        await check_shipped_imports(address, shipments, command, own, available, contents)
        shadows = await shadows_of(contents)
        # Scripts are run by their paths, so it does not matter if no import finds them.
        hidden = tuple(shadow for shadow in shadows.hidden if not shadow.files <= scripts)
        await announce(replace(shadows, hidden=hidden), stack.address, given)
        sources = await _sources(stack, shipped, options)
        variants.append(Variant(platform.name, base, tuple(environments), sources))

    replaced = {
        name for link in chain.images for name in link[fields.ReplacePackagesField].value or ()
    }
    replaced |= {name for name, _ in stack.substitutes if on_vendor_python}
    request = ImageRequest(
        name=address.target_name,
        accelerator=stack.accelerator,
        stages=stages,
        variants=tuple(variants),
        compiler=await host_interpreter(stack),
        builder_digest=key("gusset.images.build"),
        max_layer_size=image[fields.MaxLayerSizeField].value,
        compression=image[fields.CompressionField].value,
        description=image[DescriptionField].value,
        replaced_packages=tuple(sorted(map(canonical_name, replaced))),
    )
    return PreparedImage(
        request, inputs, await engine.merged(*wheels), await _provenance(shipments)
    )
