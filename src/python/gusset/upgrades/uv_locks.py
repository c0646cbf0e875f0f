"""Moving uv.lock to the versions that a bump has kept."""

from collections.abc import Sequence

from packaging.version import Version

from gusset.errors import GussetError
from gusset.model.locking import Policy
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.stack import Stack
from gusset.stacks.families import FamilyLocker, following, uv_locks_of
from gusset.stacks.resolving.uv_locks import UvLock
from gusset.store.context import Context
from gusset.upgrades import pins
from gusset.upgrades.pins import Change, Locks, PinKind


def _upgrades(kept: Sequence[Change], uv_lock: UvLock) -> list[str]:
    """Give each package a ceiling, not a version: an older Python may need an older release."""
    ceilings: dict[str, Version] = {}
    for change in (c for c in kept if c.new and c.pin.kind is PinKind.PACKAGE):
        version = Version(Version(change.pin.version).public)
        ceilings[change.name] = max(version, ceilings.get(change.name, version))
    in_git = {c.name for c in kept if c.pin.kind is PinKind.GIT} & uv_lock.names
    return [*(f"{name}<={version}" for name, version in sorted(ceilings.items())), *sorted(in_git)]


def with_uv_locks(
    context: Context, family: Sequence[Stack], new: Locks, kept: Sequence[Change]
) -> tuple[Locks, dict[str, UvLock]]:
    """Return the locks as they are once they follow each moved uv.lock, and those by path."""
    moved = {}
    for path, uv_lock in uv_locks_of(context, family).items():
        if (upgrades := _upgrades(kept, uv_lock)) and (
            after := uv_lock.upgraded(upgrades)
        ) != uv_lock:
            moved[path] = after
    if not moved:
        return new, {}
    results = FamilyLocker(
        context,
        [following(stack, moved) for stack in family],
        lambda stack: Lock(stack, new[stack.name], must_be_fresh=False),
        lambda stack: Policy(keep_pins=True),
        uv_locks_of(context, family) | moved,
    ).lock()
    locks = dict(new)
    for stack, made in results.items():
        if isinstance(made, GussetError):
            raise made
        locks[stack.name] = made.files
    for change in pins.changes(family, new, locks):
        tested, other = (version or "none" for version in change.versions)
        raise GussetError(
            f"{change.stack} was tested with {change.name} {tested}, but uv.lock would give it "
            f"{other}.\nRun this again with --hold={change.name}"
        )
    return locks, moved
