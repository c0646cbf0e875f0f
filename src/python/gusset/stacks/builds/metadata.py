"""Asking a source's build backend, at lock time, what it requires to run and to be built."""

import email
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from gusset.errors import GussetError
from gusset.model.builds import PACKAGING_TOOLS, Recipe
from gusset.model.stacks.pins import REQUIRED, Environment, Package, canonical_name, name_of, url_of
from gusset.model.stacks.slices import COMPANIONS, Slicer
from gusset.model.stacks.sources import Archive, SourceTree
from gusset.model.stacks.stack import BuildSettings
from gusset.model.toolchains import CUDA, RUST, Tool, Toolchain, cuda_series, is_compiled, own_tools
from gusset.stacks.builds.directory import BuildError, build_system
from gusset.stacks.builds.needs import frameworks, needs_cuda, rust_series
from gusset.stacks.builds.tool_locks import ToolLocker
from gusset.stacks.builds.tools import files_in
from gusset.stacks.builds.wheel import build_directory
from gusset.stacks.reading.requirements import normalise, refuse_urls
from gusset.stacks.resolving import substitutes
from gusset.stacks.resolving.pin_files import with_files
from gusset.stacks.resolving.uv import Metadata, ResolverInput, Uv
from gusset.stacks.resolving.uv_output import UvError
from gusset.stacks.sources.trees import check_out


@dataclass(frozen=True)
class _Needs:
    cuda: bool
    rust: str | None
    compiles: bool


@dataclass(frozen=True)
class _Requirements:
    metadata: Metadata
    build_requirements: tuple[str, ...]
    needs: _Needs


@dataclass
class MetadataReader:
    uv: Uv  # For this machine's platform, where backends are asked.
    trees: Mapping[str, SourceTree]  # Every git and local source, by its target's name.
    old_environments: Mapping[str, Mapping[str, str]]  # The build pins to keep, by package.
    upgrade: tuple[str, ...]
    tools: ToolLocker
    _done: dict[SourceTree, _Requirements] = field(default_factory=dict)

    def of_target(self, name: str, pins: Mapping[str, Package]) -> Metadata:
        return self._read(self.trees[name], pins).metadata

    def of_sdist(self, sdist: Package, pins: Mapping[str, Package]) -> Metadata:
        return replace(self._read(self._tree(sdist), pins).metadata, version=sdist.version)

    def pin_build(
        self, package: Package, pins: Mapping[str, Package], uv: Uv
    ) -> tuple[list[Package], tuple[Tool, ...]]:
        """Pin the packages and tools with which this one is built on the platform of `uv`."""
        settings = self.uv.stack.build_settings(package.name, package.source)
        here = pins
        if uv.platform != self.uv.platform:  # Its wheels are chosen again.
            here = {n: p if p.needs_build else replace(p, filename="") for n, p in pins.items()}
        found = self._read(self._tree(package), here)
        needs = [name for name in pins if package.name in pins[name].via]
        if settings.against is not None:
            needs = []
        elif not settings.is_isolated:
            needs = [pin.name for pin in Slicer(pins.values()).shipped()]
        there = replace(self, uv=uv)
        return (
            there._environment(package.name, found.build_requirements, settings, pins, needs),
            there._tools(found.needs, pins.values()),
        )

    def _tools(self, needs: _Needs, pins: Iterable[Package]) -> tuple[Tool, ...]:
        series = cuda_series(pins, self.uv.stack.accelerator) if needs.cuda else ""
        wanted = {CUDA: series or None, RUST: needs.rust}
        return self.tools.pin(wanted, self.uv.platform, compiles=needs.compiles)

    def _tree(self, package: Package) -> SourceTree:
        if package.source:
            return self.trees[package.source]
        self.uv.context.package(package)
        return SourceTree(package.name, Archive(package.sha256))

    def _read(self, tree: SourceTree, pins: Mapping[str, Package]) -> _Requirements:
        if tree not in self._done:
            self._done[tree] = self._ask_backend(
                tree, self.uv.stack.build_settings(tree.name), pins
            )
        return self._done[tree]

    def _ask_backend(
        self, tree: SourceTree, settings: BuildSettings, pins: Mapping[str, Package]
    ) -> _Requirements:
        context = self.uv.context
        with context.store.scratch() as scratch:
            project = check_out(context, tree, scratch / tree.name).project
            is_project = any((project / name).exists() for name in ("pyproject.toml", "setup.py"))
            requirements: tuple[str, ...] = ()
            if not (settings.command and settings.version):
                requirements = tuple(build_system(project)["requires"])
            paths = [str(file.relative_to(project)) for file in files_in(project)]
            imported = frameworks(project, paths)
            rust = rust_series(project, scratch, (*requirements, *settings.requires))
            needs = _Needs(needs_cuda(project, paths), rust, any(map(is_compiled, paths)))
        if settings.version:
            metadata = Metadata(canonical_name(tree.name), settings.version, settings.dependencies)
            return _Requirements(metadata, requirements, needs)
        if not is_project:
            raise GussetError(
                f"{self.uv.stack.address}: the source {tree.name} has no pyproject.toml or "
                f'setup.py. Set its `subdirectory`, or give builds={{"{tree.name}": {{...}}}} a '
                '"command" and a "version".'
            )
        context.progress.say(f"Reading the metadata of {tree.name}")
        while True:
            packages = self._environment(tree.name, requirements, settings, pins)
            wheels = tuple(package for package in packages if not package.needs_build)
            environment = Environment(f"the build of {tree.name}", self.uv.interpreter, wheels)
            others = tuple(self.trees[source.name] for source in settings.sources)
            tools = self._tools(needs, (*packages, *pins.values()))
            toolchain = Toolchain(
                () if settings.unsandboxed else (*own_tools(context.machine.gusset_home), *tools)
            )
            recipe = Recipe(
                tree, environment, settings.env, other_trees=others, toolchain=toolchain
            )
            try:
                with build_directory(context, recipe) as build:
                    hooks, config = build.hooks(), build.expand_values(settings.config_settings)
                    asked = hooks.get_requires_for_build_wheel(config)
                    further = [text for text in asked if text not in requirements]
                    if not further:
                        name = hooks.prepare_metadata_for_build_wheel(str(build.output), config)
                        text = (build.output / name / "METADATA").read_text()
                        break
            except BuildError as error:
                # A setup.py may catch its ImportError, and fail later in its own words.
                further = sorted(imported.intersection(pins) - {*requirements})
                further = further or [_undeclared_import(error, pins, requirements)]
            requirements += tuple(further)
        return _Requirements(self._parse(tree.name, text), requirements, needs)

    def _parse(self, source: str, content: str) -> Metadata:
        """Parse the METADATA file that a source's build backend wrote."""
        stack, headers = self.uv.stack, email.message_from_string(content)
        supplied = [*map(canonical_name, stack.source_names), *map(name_of, stack.overrides)]
        supplied += (name_of(filename.partition("-")[0]) for filename in stack.wheel_urls)
        origin, texts = f"{stack.address}: in {source}", headers.get_all("Requires-Dist", ())
        # A URL under an extra matters only if the extra is used, and then the index is tried.
        always = [text for text in texts if not re.search(r"\bextra\s*==", text)]
        # With projects, uv follows the address as it would for them.
        kept = {t for t in always if stack.followed and url_of(t) and name_of(t) not in supplied}
        refuse_urls(set(always) - kept, origin, [*supplied, *stack.excludes])
        requires = tuple(t if t in kept else normalise(t, origin, [name_of(t)]) for t in texts)
        extras = tuple(headers.get_all("Provides-Extra", ()))
        return Metadata(canonical_name(headers["Name"]), headers["Version"], requires, extras)

    def _environment(
        self,
        name: str,
        requirements: Iterable[str],
        settings: BuildSettings,
        pins: Mapping[str, Package],
        needs: Iterable[str] = (),
    ) -> list[Package]:
        """Resolve the build requirements at the stack's versions, and add what to build against."""
        stack = self.uv.stack
        origin = f"{stack.address}: to build {name}"
        texts = (normalise(text, origin) for text in (*requirements, *settings.requires))
        wanted = [_without_accelerator_extras(text, pins) for text in texts]
        built = {pin.name for pin in pins.values() if pin.needs_build}
        built |= {*map(canonical_name, stack.source_names), *(b.package for b in stack.builds)}
        explicit = {*(settings.against or ()), *map(name_of, wanted)} - PACKAGING_TOOLS
        from_stack = {
            pin.name: pin
            for pin in Slicer(pins.values()).of([*explicit, *needs])
            if pin.name != canonical_name(name) and (pin.name not in built or pin.name in explicit)
        }
        held = [pin for pin in pins.values() if pin.name not in {*built, *PACKAGING_TOOLS}]
        given = ResolverInput(
            tuple(wanted),
            constraints=tuple(f"{pin.name}=={pin.version}" for pin in held),
            overrides=(*stack.overrides, *(f"{pin.name} @ {pin.url}" for pin in held if pin.url)),
            excludes=tuple(sorted({*stack.excludes, *built})),
            preferred={
                **self.old_environments.get(canonical_name(name), {}),
                **{pin.name: pin.version for pin in pins.values() if pin.name in PACKAGING_TOOLS},
            },
            upgrade=self.upgrade,
            wheels_only=True,
        )
        try:
            merged = from_stack | substitutes.solve(self.uv, given)
            fileless = (pin for pin in merged.values() if not (pin.filename or pin.name in built))
            merged |= with_files(self.uv, given, {pin.name: pin for pin in fileless})
        except UvError as error:
            raise GussetError(
                f"{stack.address}: the build requirements of {name} do not fit the stack's pins:\n"
                f"{error}\nChange the stack's `requirements` or `overrides`, then run "
                f"{stack.lock_command}"
            ) from None
        return [
            replace(pin, via=(REQUIRED,))
            for pin in merged.values()
            if pin.filename or pin.source  # An sdist has no file until the stack is resolved.
        ]


def _without_accelerator_extras(requirement: str, pins: Mapping[str, Package]) -> str:
    """Drop a framework's accelerator extras, since the stack's own plugins come with it.

    Transformer Engine asks for jax[cuda12] whatever it is built for, and would get two CUDAs.
    """
    match = re.match(r"([\w.-]+)\[(.*?)\](.*)", requirement)
    if not match or match[1] not in pins or match[1] not in COMPANIONS:
        return requirement
    name, extras, rest = match.groups()
    kept = ",".join(extra for extra in extras.split(",") if not re.match("cuda|rocm|tpu", extra))
    return f"{name}[{kept}]{rest}" if kept else name + rest


def _undeclared_import(
    error: BuildError, pins: Mapping[str, Package], requirements: tuple[str, ...]
) -> str:
    """Name the stack's package that a setup.py imported without declaring it, as many do torch."""
    missing = re.findall(r"No module named '(\w+)", str(error))
    if not missing:
        raise error
    name = canonical_name(missing[-1])
    if name not in pins or name in requirements:
        raise BuildError(f'{error}\nAdd the package that has {missing[-1]} to its "requires".')
    return name
