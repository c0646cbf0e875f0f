"""What the resolver is given to make one stack's part of a blend."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from gusset.errors import GussetError
from gusset.platforms import PLATFORMS, Platform
from gusset.stacks import lockfile
from gusset.stacks.builds.spec import requirements_file
from gusset.stacks.lock_directories import Files
from gusset.stacks.lockfile import Lock
from gusset.stacks.requirements import name_of
from gusset.stacks.sources.spec import PINS_FILE, GitPins
from gusset.stacks.spec import Stack
from gusset.store.pins import canonical_name
from gusset.upgrades import pins
from gusset.upgrades.pins import PYTHON, Move
from gusset.upgrades.search import State


class Sides:
    """One stack's two locks, and which of them each name is taken from."""

    def __init__(
        self,
        stack: Stack,
        start: Files,
        far: Files,
        fixed: State,
        versions: Mapping[str, str] | None,
    ) -> None:
        self._stack, self._start, self._far, self._fixed = stack, start, far, fixed
        self._exact = versions is None
        self._versions = versions or {}

    def _side(self, name: str) -> Files:
        return self._far if name in self._fixed else self._start

    def _platforms(self) -> list[Platform]:
        both = pins.platforms(self._stack, self._far)
        return [each for each in pins.platforms(self._stack, self._start) if each in both]

    def _constraints(self, platform: Platform) -> list[str]:
        start, far = (pins.packages(self._stack, f, platform) for f in (self._start, self._far))
        found = []
        for name in sorted({*start, *far}):
            ends = [
                end[name].version for end in (start, far) if name in end and not end[name].source
            ]
            if not ends:
                continue
            low, *_, high = sorted(Version(Version(each).public) for each in ends * 2)
            if name in self._versions:
                found.append(f"{name}=={self._versions[name]}")
            elif name in self._fixed or (self._exact and len(set(ends)) == 1):
                found.append(f"{name}=={ends[-1]}")
            elif len(set(ends)) == 2:
                found.append(f"{name}>={low},<={high}")
            elif len(ends) == 1:
                found.append(f"{name}<={high}")
        return [pins.on_platform(platform, each) for each in found]

    def declaration(self, unbound: Sequence[Move]) -> Stack:
        """The stack, narrowed to these versions. It says nothing else of those in `unbound`."""
        stack, platforms = self._stack, self._platforms()
        if unbound:
            stack = self._unbound([move for move in unbound if move.stack == stack.name])
        python = Lock(stack, self._side(PYTHON), must_be_fresh=False).interpreter(platforms[0])
        return replace(
            stack,
            python=python.minor_version,
            platforms=tuple(platform.name for platform in platforms),
            constraints=(*stack.constraints, *(c for p in platforms for c in self._constraints(p))),
            # Both ends passed that check, and it would cost another resolution.
            waive=(*stack.waive, "platform-fallback"),
            pins_from="",
        )

    def _unbound(self, moves: Sequence[Move]) -> Stack:
        stack, names = self._stack, {move.name for move in moves}
        one_sided = {move.name for move in moves if not (move.old and move.new)}
        absent = {
            name
            for name in one_sided
            if name not in pins.table(stack, self._side(name), self._platforms()[0])
        }

        def loosened(text: str) -> str:
            requirement = Requirement(text)
            if canonical_name(requirement.name) in names:
                requirement.specifier = SpecifierSet()
            return str(requirement)

        required = [loosened(each) for each in stack.requirements if name_of(each) not in absent]
        return replace(
            stack,
            requirements=(*required, *sorted(one_sided - absent)),
            overrides=tuple(map(loosened, stack.overrides)),
            constraints=(),
            exclude_newer="",
            git_sources=tuple(
                source
                for source in stack.git_sources
                if (name := canonical_name(source.name)) in pins.git_pins(stack, self._side(name))
            ),
        )

    def seed(self, declared: Stack) -> Files:
        """A lock whose pins, when kept, are those that no constraint can ask for."""
        stack, files = self._stack, {**self._far, **self._start}
        for platform in PLATFORMS.values():
            if (name := lockfile.interpreter_file(platform)) in self._side(PYTHON):
                files[name] = self._side(PYTHON)[name]
        for package in pins.packages(stack, self._far, self._platforms()[0]):
            name = requirements_file(package)
            if pins.build_name(package) in self._fixed and name in self._far:
                files[name] = self._far[name]
        sources = []
        for source in declared.all_git_sources:
            name = canonical_name(source.name)
            # Patches that were frozen for one end are tried on the commits between.
            side = self._far if name in self._versions else self._side(name)
            if not (pin := pins.git_pins(stack, side).get(name)):
                raise GussetError(f"One of the two locks has no commit of {source.name}.")
            commit = self._versions.get(name, pin.commit)
            sources.append(replace(pin, inputs=source.inputs, commit=commit))
            files |= {patch.file: side[patch.file] for patch in pin.patches if patch.file in side}
        files.pop(PINS_FILE, None)
        if sources:
            files[PINS_FILE] = lockfile.render_json(declared, GitPins(tuple(sources)))
        return files
