"""Chains of images, and the pins of the base that a chain stands on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pants.build_graph.address import Address
from pants.engine.target import Target

from gusset.backend import engine, processes
from gusset.backend.notices import post
from gusset.backend.options import GussetOptions
from gusset.backend.references import target_in
from gusset.backend.stacks.declarations import stack_of
from gusset.backend.stacks.locks import locked_stack, read_lock, require_platform
from gusset.backend.targets.bases import BaseImageTarget, BasePythonField, DebianBaseTarget
from gusset.backend.targets.fields import StackField
from gusset.backend.targets.images import AcceleratorImage, BaseField, SystemPackagesField
from gusset.errors import GussetError, choices
from gusset.model.bases import (
    DebianBase,
    DebianPins,
    RegistryPin,
    ResolveRequest,
    debian_pins_file,
    image_pin_file,
)
from gusset.model.images.image import Base
from gusset.model.platforms import PLATFORMS, Platform
from gusset.model.references import Reference
from gusset.model.toolchains import COMPILER, compiles_at_run_time


@dataclass(frozen=True)
class Chain:
    base: DebianBaseTarget | BaseImageTarget
    images: tuple[Target, ...]  # From the base upwards.
    system_packages: tuple[tuple[str, ...], ...]  # For each of them.


async def chain_of(image: Target) -> Chain:
    images = [image]
    while True:
        owner, spec = images[0].address, images[0][BaseField].value
        below = await target_in(spec, owner, "base")
        if isinstance(below, (DebianBaseTarget, BaseImageTarget)):
            named = (sorted(set(each[SystemPackagesField].value or ())) for each in images)
            return Chain(below, tuple(images), tuple(map(tuple, named)))
        if not isinstance(below, AcceleratorImage):
            raise GussetError(
                f"{owner}: `base` names {below.address}, which is a `{below.alias}`. Give the "
                "address of a `debian_base`, a `base_image` or an `accelerator_image`."
            )
        if below in images:
            cycle = " stands on ".join(str(target.address) for target in (*images[::-1], below))
            raise GussetError(f"Images stand on each other in a cycle: {cycle}. Change one `base`.")
        images.insert(0, below)


async def debian_base_to_lock(base: DebianBaseTarget, targets: Iterable[Target]) -> DebianBase:
    """Describe a base for locking, with the `system_packages` of all the images on it."""
    names: set[str] = set()
    for target in targets:
        wanted = target.get(SystemPackagesField).value
        if wanted and (await chain_of(target)).base == base:
            names.update(wanted)
    return replace(base.spec(), optional=tuple(sorted(names)))


async def resolve_digests(
    reference: Reference, platforms: Sequence[Platform], origin: str
) -> tuple[Reference, ...]:
    """Pin a reference to its digest for each platform, asking the registry once in a run."""
    names = tuple(platform.name for platform in platforms)
    request = ResolveRequest(reference, names, origin)
    digests = dict(await processes.run(request, f"Resolve {reference}"))
    return tuple(replace(reference, digest=digests[name]) for name in names or [""])


async def _replacement(base: Address, options: GussetOptions) -> Reference | None:
    """Find what `--gusset-base` puts in this base's place. A misspelt name is an error."""
    given = dict(value.rpartition("=")[::2] for value in options.base)
    references = {name: Reference.parse(text, "--gusset-base") for name, text in given.items()}
    if named := set(given) - {""}:
        kinds = (DebianBaseTarget, BaseImageTarget)
        known = {t.address.target_name for t in await engine.all_targets() if isinstance(t, kinds)}
        if name := min(named - known, default=None):
            raise GussetError(
                f"--gusset-base names {name!r}, which is no base. {choices(name, known)}"
            )
    return references.get(base.target_name, references.get(""))


async def with_compiler(
    chain: Chain, platforms: Sequence[Platform], options: GussetOptions
) -> Chain:
    """Give the compiler to each image whose stack compiles at run time, if its base has a pin."""
    if isinstance(chain.base, BaseImageTarget) or await _replacement(chain.base.address, options):
        return chain
    lock, _ = await read_lock(chain.base.spec())
    for platform in platforms:
        require_platform(lock.owner, chain.base.spec().platforms, platform)
        if COMPILER not in dict(lock.json(debian_pins_file(platform), DebianPins).choices):
            return chain
    packages = []
    for image, names in zip(chain.images, chain.system_packages):
        stack = await stack_of(image[StackField])
        locked = await locked_stack(stack, PLATFORMS[stack.platforms[0]])
        needs_it = compiles_at_run_time(pin.name for pin in locked.slicer.shipped())
        packages.append(tuple(sorted({*names, COMPILER})) if needs_it else names)
    return replace(chain, system_packages=tuple(packages))


async def pinned_bases(
    chain: Chain, platforms: Sequence[Platform], options: GussetOptions
) -> list[Base]:
    """Pin the base of a chain of images, once for each platform."""
    target, image = chain.base, chain.images[-1].address
    address, python = target.address.spec, target.get(BasePythonField).value or ""
    replacement = await _replacement(target.address, options)
    names = {name for each in chain.system_packages for name in each}
    if names and (replacement or isinstance(target, BaseImageTarget)):
        raise GussetError(
            f"{image} has `system_packages`, which are Debian's and need a `debian_base`, but it "
            f"stands on {replacement or address}.\nRemove them, and choose a base that has them."
        )
    if replacement:
        references = await resolve_digests(replacement, platforms, "--gusset-base")
        for reference in references:
            await post("Not as locked, because of --gusset-base:", f"- {address} is {reference}")
        return [Base(address, reference, python) for reference in references]

    lock, _ = await read_lock(target.spec())
    bases = []
    for platform in platforms:
        require_platform(lock.owner, target.spec().platforms, platform)
        if isinstance(target, BaseImageTarget):
            digest = lock.json(image_pin_file(platform), RegistryPin).digest
            reference = replace(target.spec().reference, digest=digest)
            bases.append(Base(address, reference, python))
            continue
        pins_file = debian_pins_file(platform)
        pins = lock.json(pins_file, DebianPins)
        if missing := names - dict(pins.choices).keys():
            raise lock.unusable(pins_file, f"lacks {min(missing)}, which {image} needs")
        # Without what only other images need, so that a change to those is no change to this one.
        wanted = tuple(choice for choice in pins.choices if choice[0] in names)
        pins = replace(pins, optional=pins.added_by(names), choices=wanted)
        bases.append(Base(address, pins))
    return bases
