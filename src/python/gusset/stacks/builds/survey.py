"""What a source requires, to run and to be built, found at lock time by asking its backend."""

from __future__ import annotations

import email
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from gusset.errors import GussetError
from gusset.stacks import substitutes
from gusset.stacks.builds.spec import Recipe
from gusset.stacks.builds.workshop import BuildError, build_system, workshop
from gusset.stacks.lockfile import REQUIRED
from gusset.stacks.requirements import name_of, normalise, refuse_urls
from gusset.stacks.slices import COMPANIONS, Slicer
from gusset.stacks.sources.spec import Tree
from gusset.stacks.sources.trees import check_out
from gusset.stacks.spec import BuildSettings
from gusset.stacks.uv import Metadata, Problem, Uv, UvError
from gusset.store.pins import Environment, Package, canonical_name

# No compiled code depends on these, so a build may use other versions of them than the stack has.
_PACKAGING_TOOLS = frozenset({"packaging", "pip", "setuptools", "wheel"})


@dataclass(frozen=True)
class _Survey:
    metadata: Metadata
    build_requirements: tuple[str, ...]


@dataclass
class Surveyor:
    uv: Uv  # For this machine's platform, where builds happen.
    trees: Mapping[str, Tree]  # Every git and local source, by its target's name.
    old_environments: Mapping[str, Mapping[str, str]]  # The build pins to keep, by package.
    upgrade: tuple[str, ...]
    _done: dict[Tree, _Survey] = field(default_factory=dict)

    @property
    def targets(self) -> list[str]:
        """The sources that are packages."""
        return self.uv.stack.source_names

    def of_target(self, name: str, pins: Mapping[str, Package]) -> Metadata:
        return self._survey(self.trees[name], pins).metadata

    def of_sdist(self, sdist: Package, pins: Mapping[str, Package]) -> Metadata:
        return self._survey(self._tree(sdist), pins).metadata

    def build_environment(self, package: Package, pins: Mapping[str, Package]) -> list[Package]:
        settings = self.uv.stack.build_settings(package.name, package.source)
        requirements = self._survey(self._tree(package), pins).build_requirements
        needs = (
            []
            if settings.against_given
            else [name for name in pins if package.name in pins[name].via]
        )
        return self._environment(
            package.name, (*requirements, *settings.requires), settings, pins, needs
        )

    def _tree(self, package: Package) -> Tree:
        if package.source:
            return self.trees[package.source]
        self.uv.fetcher.package(package)
        return Tree(package.name, archive=package.sha256)

    def _survey(self, tree: Tree, pins: Mapping[str, Package]) -> _Survey:
        if tree not in self._done:
            self._done[tree] = self._ask(tree, self.uv.stack.build_settings(tree.name), pins)
        return self._done[tree]

    def _ask(self, tree: Tree, settings: BuildSettings, pins: Mapping[str, Package]) -> _Survey:
        fetcher = self.uv.fetcher
        with fetcher.store.scratch() as scratch:
            project = check_out(fetcher, tree, scratch / tree.name).project
            is_project = any((project / name).exists() for name in ("pyproject.toml", "setup.py"))
            requirements = (
                ()
                if settings.command and settings.version
                else tuple(build_system(project)["requires"])
            )
        if settings.version:
            metadata = Metadata(canonical_name(tree.name), settings.version, settings.dependencies)
            return _Survey(metadata, requirements)
        if not is_project:
            raise GussetError(
                f"{self.uv.stack.address}: the source {tree.name} has no pyproject.toml or "
                "setup.py. "
                f'Set its `subdirectory`, or give builds={{"{tree.name}": {{...}}}} a '
                '"command" and '
                'a "version".'
            )
        fetcher.progress.say(f"Reading the metadata of {tree.name}")
        while True:
            packages = self._environment(
                tree.name, (*requirements, *settings.requires), settings, pins, ()
            )
            wheels = tuple(package for package in packages if not package.needs_build)
            environment = Environment(f"the build of {tree.name}", self.uv.interpreter, wheels)
            others = tuple(self.trees[source.name] for source in settings.sources)
            recipe = Recipe(tree, environment, settings.env, other_trees=others)
            try:
                found = self._run_hooks(recipe, settings, requirements)
            except BuildError as error:
                found = _undeclared_import(error, pins, requirements)
            if isinstance(found, Metadata):
                return _Survey(found, requirements)
            requirements += found

    def _run_hooks(
        self, recipe: Recipe, settings: BuildSettings, requirements: tuple[str, ...]
    ) -> Metadata | tuple[str, ...]:
        """The metadata, or the further requirements that the backend asks for first."""
        stack = self.uv.stack
        with workshop(self.uv.fetcher, recipe) as shop:
            config = {key: shop.expand(value) for key, value in settings.config_settings}
            asked = shop.hooks().get_requires_for_build_wheel(config)
            if further := tuple(each for each in asked if each not in requirements):
                return further
            name = shop.hooks().prepare_metadata_for_build_wheel(str(shop.output), config)
            headers = email.message_from_string((shop.output / name / "METADATA").read_text())
        supplied = {
            *map(canonical_name, self.targets),
            *map(name_of, stack.overrides),
            *stack.excludes,
        }
        origin, texts = (
            f"{stack.address}: in {recipe.tree.name}",
            headers.get_all("Requires-Dist", ()),
        )
        # A URL under an extra matters only if the extra is used, and then the index is tried.
        refuse_urls(
            [text for text in texts if not re.search(r"\bextra\s*==", text)], origin, supplied
        )
        requires = tuple(normalise(text, origin, [name_of(text)]) for text in texts)
        extras = tuple(headers.get_all("Provides-Extra", ()))
        return Metadata(canonical_name(headers["Name"]), headers["Version"], requires, extras)

    def _environment(
        self,
        name: str,
        requirements: Iterable[str],
        settings: BuildSettings,
        pins: Mapping[str, Package],
        needs: Iterable[str],
    ) -> list[Package]:
        """Build requirements at the stack's versions, and its packages to build against."""
        stack = self.uv.stack
        wanted = [
            _for_stack(normalise(text, f"{stack.address}: to build {name}"), pins)
            for text in requirements
        ]
        built = {pin.name for pin in pins.values() if pin.needs_build} | {
            *map(canonical_name, self.targets)
        }
        built |= {build.package for build in stack.builds}
        explicit = {*settings.against, *map(name_of, wanted)} - _PACKAGING_TOOLS
        from_stack = {
            pin.name: pin
            for pin in Slicer(pins.values()).of([*explicit, *needs])
            if pin.name != canonical_name(name) and (pin.name not in built or pin.name in explicit)
        }
        held = [pin for pin in pins.values() if pin.name not in {*built, *_PACKAGING_TOOLS}]
        problem = Problem(
            tuple(wanted),
            constraints=tuple(f"{pin.name}=={pin.version}" for pin in held),
            overrides=stack.overrides,
            excludes=tuple(sorted({*stack.excludes, *built})),
            preferred={
                **self.old_environments.get(canonical_name(name), {}),
                **{pin.name: pin.version for pin in pins.values() if pin.name in _PACKAGING_TOOLS},
            },
            upgrade=self.upgrade,
            wheels_only=True,
        )
        try:
            warn = self.uv.fetcher.progress.warn
            solved = substitutes.solve(stack.substitutes, problem, self.uv.solve, warn)
            merged = {**from_stack, **solved}
            unfiled = {
                key: pin for key, pin in merged.items() if not pin.filename and key not in built
            }
            merged |= self.uv.with_files(problem, unfiled)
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


def _for_stack(requirement: str, pins: Mapping[str, Package]) -> str:
    """Leave the choice of accelerator to the stack, whose own plugins come with the framework.

    Transformer Engine asks for jax[cuda12] whatever it is built for, and would get two CUDAs.
    """
    match = re.match(r"([\w.-]+)\[(.*?)\](.*)", requirement)
    if not match or match[1] not in pins or match[1] not in COMPANIONS:
        return requirement
    name, extras, rest = match.groups()
    kept = ",".join(each for each in extras.split(",") if not re.match("cuda|rocm|tpu", each))
    return f"{name}[{kept}]{rest}" if kept else name + rest


def _undeclared_import(
    error: BuildError, pins: Mapping[str, Package], requirements: tuple[str, ...]
) -> tuple[str, ...]:
    """Many a setup.py imports torch without declaring it. If the stack has it, that will do."""
    missing = re.findall(r"No module named '(\w+)", str(error))
    if not missing:
        raise error
    name = canonical_name(missing[-1])
    if name not in pins or name in requirements:
        raise BuildError(f'{error}\nAdd the package that has {missing[-1]} to its "requires".')
    return (name,)
