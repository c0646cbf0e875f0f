"""Locks that lie between two others: some pins from the old ones, and the rest from the new.

A blend goes through the same resolver and checks as any lock, so it is never one that
`generate-lockfiles` would refuse, and its graph and build environments are its own.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from gusset.errors import GussetError
from gusset.stacks.generate import generate
from gusset.stacks.inheritance import binding_pins
from gusset.stacks.lock_directories import Files
from gusset.stacks.lockfile import Lock
from gusset.stacks.policy import Policy
from gusset.stacks.spec import Stack
from gusset.store.fetch import Fetcher
from gusset.upgrades import pins
from gusset.upgrades.pins import GIT, PACKAGE, Locks, Move
from gusset.upgrades.search import State
from gusset.upgrades.sides import Sides
from gusset.upgrades.stamping import stamped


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
            sides = Sides(stack, start[stack.name], far[stack.name], fixed, versions)
            declared = sides.declaration(self._free if self._across else ())
            bound = [
                pins.on_platform(platform, f"{pin.name}=={pin.version}")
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
