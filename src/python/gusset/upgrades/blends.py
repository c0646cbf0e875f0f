"""Locks that lie between two others: some pins from the old ones, and the rest from the new.

A blend goes through the same resolver and checks as any lock, so it is never one that
`generate-lockfiles` would refuse, and its graph and build environments are its own.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from gusset.errors import GussetError
from gusset.platforms import PLATFORMS, Platform
from gusset.stacks import lockfile
from gusset.stacks.builds.spec import requirements_file
from gusset.stacks.generate import generate
from gusset.stacks.inheritance import binding_pins
from gusset.stacks.lock_directories import Files
from gusset.stacks.lockfile import Lock
from gusset.stacks.policy import Policy
from gusset.stacks.requirements import name_of
from gusset.stacks.sources.spec import PINS_FILE, GitPins
from gusset.stacks.spec import Stack
from gusset.store.fetch import Fetcher
from gusset.store.pins import canonical_name
from gusset.upgrades import pins
from gusset.upgrades.pins import GIT, PACKAGE, PYTHON, Locks, Move
from gusset.upgrades.search import State


def stamped(stack: Stack, files: Files) -> Files:
    """The same pins, marked as fresh for this declaration of the stack."""
    mark = re.compile(rb'(?m)^(# inputs: |  "inputs": ")[0-9a-f]{64}')
    return {
        name: content
        if name.startswith("patches/")
        else mark.sub(rb"\g<1>" + stack.inputs.encode(), content, count=1)
        for name, content in files.items()
    }


def on_platform(platform: Platform, requirement: str) -> str:
    return f'{requirement}; platform_machine == "{platform.machine}"'


class Blends:
    """The states between `old` and `new`, as the searches' `Space`."""

    def __init__(
        self,
        fetcher: Fetcher,
        stacks: Sequence[Stack],
        old: Locks,
        new: Locks,
        *,
        across_declarations: bool = False,
        matters: Callable[[Move], bool] = lambda move: True,
    ) -> None:
        """`stacks` has parents first. With `across_declarations`, BUILD files may have changed
        between the two ends, so their versions bind nothing. A move that does not matter is made
        only where another forces it."""
        self._fetcher, self.stacks, self.old, self.new = fetcher, stacks, old, new
        self._across = across_declarations
        self.moves = pins.moves(stacks, old, new)
        by_name = {stack.name: stack for stack in stacks}
        # Any other package that comes or goes does so with what requires it.
        self._free = [
            move
            for move in self.moves
            if (move.old and move.new)
            or pins.is_required(by_name[move.stack], new if move.new else old, move)
        ]
        self.order = pins.in_order({m.name for m in self._free if matters(m)}, stacks, new)
        self.sources = frozenset(move.name for move in self._free if move.kind == GIT)
        self.groups = pins.together({move.name for move in self._free}, stacks)
        self.locks: dict[State, Locks] = {frozenset(self.order): new, frozenset(): old}
        self.refusals: dict[State, str] = {}  # Why `at_least` found nothing.
        self._answers: dict[tuple[State, bool], State | None] = {}

    def at_least(self, wanted: State) -> State | None:
        return self._nearest(wanted, upward=True)

    def at_most(self, allowed: State) -> State | None:
        return self._nearest(allowed, upward=False)

    def _with_groups(self, names: Collection[str]) -> State:
        return pins.with_groups(names, self.groups)

    def _nearest(self, asked: State, *, upward: bool) -> State | None:
        """Fix what was asked for and leave the rest to the resolver. Whatever it moves is then
        fixed too, so that no package is left at a version between its two."""
        if (asked, upward) in self._answers:
            return self._answers[asked, upward]
        everything = frozenset(self.order)
        fixed = self._with_groups(asked if upward else everything - asked)
        while (state := fixed & everything if upward else everything - fixed) not in self.locks:
            try:
                locks, forced = self._lock(fixed, upward=upward)
            except GussetError as error:
                # To the resolver a git source has one version, so it can only complain of it.
                forced = pins.mentioned(self.sources - fixed, str(error))
                if not forced:
                    self._answers[asked, upward], self.refusals[asked] = None, str(error)
                    return None
            if not forced:
                self.locks[state] = locks
            fixed = self._with_groups(fixed | forced)
        self._answers[asked, upward] = state
        return state

    def at(self, taken: State, versions: Mapping[str, str], loose: Collection[str]) -> Locks:
        """With `taken` at its new pins, and these releases or commits in the place of others.

        Other packages move as little as they must. Raises GussetError if that cannot be locked.
        """
        return self._lock(self._with_groups(taken) - {*loose}, upward=True, versions=versions)[0]

    def _lock(
        self, fixed: State, *, upward: bool, versions: Mapping[str, str] | None = None
    ) -> tuple[Locks, State]:
        """The locks, or else the names that had to leave the end where the search starts."""
        start, far = (self.old, self.new) if upward else (self.new, self.old)
        locks: dict[str, Files] = {}
        # A child has all of its parent's requirements and more, so it chooses first.
        for stack in reversed(self.stacks):
            sides = _Sides(stack, start[stack.name], far[stack.name], fixed, versions)
            declared = sides.declaration(self._free if self._across else ())
            bound = [
                on_platform(platform, f"{pin.name}=={pin.version}")
                for child in self.stacks
                if child.parents == (stack,)
                for platform in pins.platforms(child, locks[child.name])
                for pin in binding_pins(
                    child, pins.packages(child, locks[child.name], platform).values()
                ).values()
                if not pin.source
            ]
            declared = replace(declared, constraints=(*declared.constraints, *bound))
            seed = Lock(declared, sides.seed(declared), must_be_fresh=False)
            made = generate(self._fetcher, declared, seed, Policy(keep_pins=True))
            locks[stack.name] = stamped(stack, made.files)
            strayed = {
                move.name
                for move in pins.moves([stack], start, locks)
                if move.old and move.new and move.kind == PACKAGE
            }
            if versions is None and strayed - fixed:
                return {}, frozenset(strayed - fixed)
        return {**self.old, **locks}, frozenset()


class _Sides:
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
        return [on_platform(platform, each) for each in found]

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
