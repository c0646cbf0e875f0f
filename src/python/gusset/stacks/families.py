"""Locking related stacks together, at versions that suit them all.

A child must have its parent's versions. Siblings are the same code for different accelerators, and
have the same versions as far as their requirements allow.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations

from packaging.requirements import Requirement
from packaging.version import Version

from gusset.errors import GussetError
from gusset.model.locking import Policy
from gusset.model.platforms import PLATFORMS
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.stack import Stack
from gusset.stacks.generate import generate
from gusset.stacks.lock_updates import GeneratedLock
from gusset.stacks.resolving.uv_locks import UvLock
from gusset.store import parallel
from gusset.store.context import Context

_ROUNDS = 4  # Each can only lower versions. A third is seldom needed.


def ancestors_of(stack: Stack) -> list[Stack]:
    return [stack.parent, *ancestors_of(stack.parent)] if stack.parent else []


def are_siblings(one: Stack, other: Stack) -> bool:
    if one.accelerator == other.accelerator or one.python != other.python:
        return False
    if one.followed or other.followed:
        return {*one.choice.projects} == {*other.choice.projects}
    first, second = (
        {(r.name, r.specifier) for r in map(Requirement, each.requirements)}
        for each in (one, other)
    )
    return bool(first and second) and (first <= second or second <= first)


@dataclass
class FamilyLocker:
    context: Context
    stacks: Sequence[Stack]
    old: Callable[[Stack], Lock]  # Also of parents that are not among `stacks`.
    policy: Callable[[Stack], Policy]
    uv_locks: Mapping[str, UvLock]  # By path.
    _preferred: dict[str, dict[str, str]] = field(default_factory=dict)
    _apart: dict[str, GussetError] = field(default_factory=dict)  # Why those failed, by address.
    _done: dict[object, GeneratedLock | GussetError] = field(default_factory=dict)

    def lock(self) -> dict[Stack, GeneratedLock | GussetError]:
        for _ in range(_ROUNDS):
            results: dict[str, GeneratedLock | GussetError] = {}
            for depth in sorted({len(ancestors_of(stack)) for stack in self.stacks}):
                generation = [stack for stack in self.stacks if len(ancestors_of(stack)) == depth]
                done = parallel.each(partial(self._lock, results=results), generation)
                results.update(zip((stack.name for stack in generation), done))
            if not self._lower(results):
                break
        for address, error in self._apart.items():
            self.context.progress.warn(
                f"{address} keeps its own versions, since those of its related stacks do not work "
                f"in it: {str(error).splitlines()[0]}"
            )
        return {stack: results[stack.name] for stack in self.stacks}

    def _lock(
        self, stack: Stack, results: Mapping[str, GeneratedLock | GussetError]
    ) -> GeneratedLock | GussetError:
        parent = self.old(stack.parent) if stack.parent else None
        if stack.parent and isinstance(new := results.get(stack.parent.name), GussetError):
            return new
        if stack.parent and isinstance(new, GeneratedLock):
            parent = Lock(stack.parent, new.files, must_be_fresh=False)
        elif parent:
            parent = replace(parent, must_be_fresh=True)
        result = self._generate(stack, parent, self._preferred.get(stack.name, {}))
        if isinstance(result, GussetError) and stack.name in self._preferred:
            # uv takes an older version even if it lacks an extra, which only a rule then finds.
            self._apart[stack.address] = result
            return self._generate(stack, parent, {})
        self._apart.pop(stack.address, None)
        return result

    def _generate(
        self, stack: Stack, parent: Lock | None, preferred: Mapping[str, str]
    ) -> GeneratedLock | GussetError:
        key = (stack, tuple(preferred.items()), parent and tuple(parent.files.items()))
        if key not in self._done:
            uv_lock = self.uv_locks.get(stack.followed.uv_lock) if stack.followed else None
            old, policy = self.old(stack), self.policy(stack)
            try:
                self._done[key] = generate(
                    self.context, stack, old, policy, parent, uv_lock=uv_lock, preferred=preferred
                )
            except GussetError as error:
                self._done[key] = error
        return self._done[key]

    def _lower(self, results: Mapping[str, GeneratedLock | GussetError]) -> bool:
        """Have stacks prefer the older versions that their relatives need. Says if any will."""
        found = {
            s.name: _versions(s, r.files)
            for s in self.stacks
            if isinstance(r := results[s.name], GeneratedLock)
        }
        wishes: list[tuple[Stack, Mapping[str, Version]]] = []
        for one, other in combinations((s for s in self.stacks if s.name in found), 2):
            if are_siblings(one, other):
                wishes += [(one, found[other.name]), (other, found[one.name])]
        for child in (
            s for s in self.stacks if s.name not in found and s.parent and s.parent.name in found
        ):
            if isinstance(alone := self._lock(replace(child, parent=None), {}), GeneratedLock):
                above = (each for each in ancestors_of(child) if each.name in found)
                wishes += ((each, _versions(child, alone.files)) for each in above)
        before = repr(self._preferred)
        for stack, wanted in wishes:
            kept = filter(self.policy(stack).keeps, _versions(stack, self.old(stack).files))
            own, preferred = found[stack.name], self._preferred.setdefault(stack.name, {})
            for name in own.keys() & wanted.keys() - set(kept):
                lower, now = (
                    Version(wanted[name].public),
                    Version(preferred.get(name, str(own[name]))),
                )
                if lower < min(Version(each.public) for each in (own[name], now)):
                    # Each has its own build of it, such as +cpu.
                    preferred[name] = "+".join(filter(None, [str(lower), own[name].local]))
        self._preferred = {name: versions for name, versions in self._preferred.items() if versions}
        return repr(self._preferred) != before


def _versions(stack: Stack, files: Mapping[str, bytes]) -> dict[str, Version]:
    with suppress(GussetError):
        pins = Lock(stack, files, must_be_fresh=False).packages(PLATFORMS[stack.platforms[0]])
        return {pin.name: Version(pin.version) for pin in pins if not pin.source}
    return {}


def uv_locks_of(context: Context, stacks: Iterable[Stack]) -> dict[str, UvLock]:
    following = {s.followed.uv_lock: s for s in stacks if s.followed and s.followed.uv_lock}
    return {path: UvLock.read(context, stack) for path, stack in following.items()}


def following(stack: Stack, uv_locks: Mapping[str, UvLock]) -> Stack:
    """Return a stack as it will be once these are in the repository."""
    for uv_lock in uv_locks.values():
        stack = uv_lock.followed_by(stack)
    return replace(stack, parent=stack.parent and following(stack.parent, uv_locks))
