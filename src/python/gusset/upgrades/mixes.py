"""Mixed locks, which take some pins from the old locks and the rest from the new.

A mix goes through the same resolver and checks as any lock, so it is never one that
`generate-lockfiles` would refuse, and its graph and build environments are its own.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from gusset.errors import GussetError
from gusset.files import Files
from gusset.model.builds import requirements_file
from gusset.model.locking import Policy
from gusset.model.platforms import PLATFORMS, Platform
from gusset.model.stacks import lockfile
from gusset.model.stacks.inheritance import binding_pins
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.pins import canonical_name, name_of
from gusset.model.stacks.project_pins import with_git_sources
from gusset.model.stacks.sources import PINS_FILE, GitPins
from gusset.model.stacks.stack import Stack
from gusset.stacks.generate import generate
from gusset.store.context import Context
from gusset.upgrades import pins
from gusset.upgrades.pins import PYTHON, Change, Locks, PinKind
from gusset.upgrades.search import State


class Mixes:
    """The mixes of `old` and `new`, as the `Space` of a search. `stacks` has parents first.

    `ignore_declared_versions` is for locks between which BUILD files may have changed. A change
    for which `matters` is false is made only where another forces it.
    """

    def __init__(
        self,
        context: Context,
        stacks: Sequence[Stack],
        old: Locks,
        new: Locks,
        *,
        ignore_declared_versions: bool = False,
        matters: Callable[[Change], bool] = lambda change: True,
    ) -> None:
        self.context, self.stacks, self.old, self.new = context, stacks, old, new
        self.changes = pins.changes(stacks, old, new)
        # Any other package that comes or goes does so with what requires it.
        choosable = [c for c in self.changes if (c.old and c.new) or c.pin.is_required]
        self._undeclared = choosable if ignore_declared_versions else []
        self.order = pins.dependencies_first({c.name for c in choosable if matters(c)}, stacks, new)
        self.sources = frozenset(c.name for c in choosable if c.pin.kind is PinKind.GIT)
        self.groups = pins.groups({change.name for change in choosable}, stacks)
        self.locks: dict[State, Locks] = {frozenset(self.order): new, frozenset(): old}
        self.lock_errors: dict[State, str] = {}  # Why `at_least` found nothing.
        self._answers: dict[tuple[State, bool], State | None] = {}

    def at_least(self, wanted: State) -> State | None:
        return self._nearest(wanted, upward=True)

    def at_most(self, allowed: State) -> State | None:
        return self._nearest(allowed, upward=False)

    def _nearest(self, asked: State, *, upward: bool) -> State | None:
        """Move what was asked for, and leave the rest to the resolver. Whatever else that moves
        is then moved all the way, so that no package is left at a version between its two."""
        if (asked, upward) in self._answers:
            return self._answers[asked, upward]
        everything = frozenset(self.order)
        moved = pins.with_groups(asked if upward else everything - asked, self.groups)
        while (state := moved & everything if upward else everything - moved) not in self.locks:
            try:
                locks, forced = self._lock(moved, {}, upward=upward)
            except GussetError as error:
                # To the resolver a git source has one version, so it can only complain of it.
                forced = pins.mentioned(self.sources - moved, str(error))
                if not forced:
                    self._answers[asked, upward], self.lock_errors[asked] = None, str(error)
                    return None
            if not forced:
                self.locks[state] = locks
            moved = pins.with_groups(moved | forced, self.groups)
        self._answers[asked, upward] = state
        return state

    def with_versions(self, versions: Mapping[str, str], taken: State, loose: State) -> Locks:
        """Lock these releases or commits, with the new pins of what is `taken` and not `loose`.

        Other packages move as little as they must. Raises GussetError if that cannot be locked.
        """
        return self._lock(pins.with_groups(taken, self.groups) - loose, versions, upward=True)[0]

    def _lock(
        self, moved: State, versions: Mapping[str, str], *, upward: bool
    ) -> tuple[Locks, State]:
        """Return either the locks, or the other packages that the resolver had to move."""
        start, goal = (self.old, self.new) if upward else (self.new, self.old)
        locks: dict[str, Files] = {}
        # A child has all of its parent's requirements and more, so it chooses first.
        for stack in reversed(self.stacks):
            mix = _StackMix(stack, start[stack.name], goal[stack.name], moved, versions)
            childrens_pins = [
                pins.on_platform(platform, f"{pin.name}=={pin.version}")
                for child in self.stacks
                if child.parent == stack
                for platform in pins.platforms(child, locks[child.name])
                for pin in binding_pins(
                    child, pins.packages(child, locks[child.name], platform).values()
                ).values()
                if not pin.source
            ]
            declared = mix.declaration(self._undeclared, childrens_pins)
            made = generate(self.context, declared, mix.seed(declared), Policy(keep_pins=True))
            locks[stack.name] = pins.marked_fresh(stack, made.files)
            forced = frozenset(
                change.name
                for change in pins.changes([stack], start, locks)
                if change.old and change.new and change.pin.kind is PinKind.PACKAGE
            )
            if not versions and forced - moved:
                return {}, forced - moved
        return {**self.old, **locks}, frozenset()


@dataclass(frozen=True)
class _StackMix:
    """The resolver's input for one stack: `goal`'s pins of what is `moved`, and else `start`'s."""

    stack: Stack
    start: Files
    goal: Files
    moved: State
    versions: Mapping[str, str]  # Releases or commits that take the place of both.

    @property
    def _platforms(self) -> list[Platform]:
        return pins.platforms(self.stack, self.start, self.goal)

    def _lock_for(self, name: str) -> Files:
        return self.goal if name in self.moved else self.start

    def _constraints(self, platform: Platform) -> list[str]:
        both = [pins.packages(self.stack, files, platform) for files in (self.start, self.goal)]
        found = []
        for name in sorted(set().union(*both)):
            pinned = [lock[name].version for lock in both if name in lock and not lock[name].source]
            if not pinned:
                continue
            public = sorted(Version(Version(version).public) for version in pinned)
            if name in self.versions:
                found.append(f"{name}=={self.versions[name]}")
            elif name in self.moved or (not self.versions and len(set(pinned)) == 1):
                found.append(f"{name}=={pinned[-1]}")
            elif len(set(pinned)) == 2:
                found.append(f"{name}>={public[0]},<={public[1]}")
            elif len(pinned) == 1:
                found.append(f"{name}<={public[0]}")
        return [pins.on_platform(platform, text) for text in found]

    def declaration(self, undeclared: Sequence[Change], constraints: Sequence[str]) -> Stack:
        """Narrow the stack to this mix, and drop what its target says of the `undeclared`."""
        stack, platforms = self.stack, self._platforms
        if undeclared:
            stack = self._without([change for change in undeclared if change.stack == stack.name])
        if stack.followed:
            both = (
                Lock(stack, files, False).of_projects().git_sources
                for files in (self.start, self.goal)
            )
            found = {
                source.name: (source, extras) for sources in both for source, extras in sources
            }
            pinned = (n for n in found if n in pins.git_pins(stack, self._lock_for(n)))
            stack = with_git_sources(stack, map(found.__getitem__, pinned))
        python = Lock(stack, self._lock_for(PYTHON), must_be_fresh=False).interpreter(platforms[0])
        own = (text for platform in platforms for text in self._constraints(platform))
        return replace(
            stack,
            python=python.minor_version,
            platforms=tuple(platform.name for platform in platforms),
            constraints=(*stack.constraints, *own, *constraints),
            # Both locks passed that check, and it would cost another resolution.
            waive=(*stack.waive, "platform-fallback"),
            pins_from="",
        )

    def _without(self, changes: Sequence[Change]) -> Stack:
        """Declare the stack without its versions of these names, and with those that it takes."""
        stack, names = self.stack, {change.name for change in changes}
        one_sided = {change.name for change in changes if not (change.old and change.new)}
        absent = {
            name
            for name in one_sided
            if name not in pins.table(stack, self._lock_for(name), self._platforms[0])
        }

        def loosened(text: str) -> str:
            requirement = Requirement(text)
            if canonical_name(requirement.name) in names:
                requirement.specifier = SpecifierSet()
            return str(requirement)

        def is_pinned(source: str) -> bool:
            return source in pins.git_pins(stack, self._lock_for(source))

        required = [loosened(text) for text in stack.requirements if name_of(text) not in absent]
        # A project's files are not Gusset's to rewrite.
        of_projects = (
            {name_of(t) for t in stack.followed.requirements} & names if stack.followed else set()
        )
        of_projects -= {*one_sided, *map(name_of, stack.overrides)}
        return replace(
            stack,
            requirements=(*required, *sorted(one_sided - absent)),
            test_runner=tuple(map(loosened, stack.test_runner)),
            overrides=(*map(loosened, stack.overrides), *sorted(of_projects)),
            constraints=(),
            exclude_newer="",
            git_sources=tuple(s for s in stack.git_sources if is_pinned(canonical_name(s.name))),
        )

    def seed(self, declared: Stack) -> Lock:
        """Make the lock for the resolver to start from. It carries the pins that no constraint
        can express: the interpreter, the build tools and the git commits."""
        stack, files = self.stack, {**self.goal, **self.start}
        for platform in PLATFORMS.values():
            if (name := lockfile.interpreter_file(platform)) in self._lock_for(PYTHON):
                files[name] = self._lock_for(PYTHON)[name]
        for package in pins.packages(stack, self.goal, self._platforms[0]):
            name = requirements_file(package)
            if pins.build_name(package) in self.moved and name in self.goal:
                files[name] = self.goal[name]
        sources = []
        for source in declared.all_git_sources:
            name = canonical_name(source.name)
            # The commits between the two locks are tried with the patches of `goal`.
            lock = self.goal if name in self.versions else self._lock_for(name)
            if not (pin := pins.git_pins(stack, lock).get(name)):
                raise GussetError(f"One of the two locks has no commit of {source.name}.")
            commit = self.versions.get(name, pin.commit)
            sources.append(replace(pin, inputs=source.inputs, commit=commit))
            files |= {patch.file: lock[patch.file] for patch in pin.patches if patch.file in lock}
        files.pop(PINS_FILE, None)
        if sources:
            files[PINS_FILE] = lockfile.render_json(declared, GitPins(tuple(sources)))
        return Lock(declared, files, must_be_fresh=False)
