"""Making the newest locks, which a bump aims for."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from gusset.errors import GussetError
from gusset.files import Files, decode_text
from gusset.model.locking import Policy
from gusset.model.stacks.lockfile import Lock, parse_pins
from gusset.model.stacks.stack import Stack
from gusset.stacks.families import FamilyLocker, uv_locks_of
from gusset.store.context import Context
from gusset.upgrades import pins
from gusset.upgrades.pins import PYTHON, Locks, PinKind

# How many packages that an error names are held back in turn, to see whether that mends it.
_SUSPECTS = 6


@dataclass(frozen=True)
class UpgradeScope:
    """What the user asked to upgrade."""

    stacks: frozenset[str]  # Those that extend them only follow.
    only: frozenset[str] = frozenset()
    hold: frozenset[str] = frozenset()


def kinds(stacks: Sequence[Stack], locks: Locks) -> dict[str, PinKind]:
    """Return the kind of each name that these stacks pin."""
    return {
        name: pin.kind
        for stack in stacks
        for platform in pins.platforms(stack, locks[stack.name])
        for name, pin in pins.table(stack, locks[stack.name], platform).items()
    }


def newest(
    context: Context, family: Sequence[Stack], locks: Locks, scope: UpgradeScope
) -> tuple[Locks, frozenset[str], str]:
    """Return the newest locks, the names that had to be held to make them, and the error why.

    One patch that no longer applies, or one release that is refused, must not stop the rest.
    """
    known = kinds(family, locks)
    groups = pins.groups(known, family)
    only, hold = (pins.with_groups(names, groups) for names in (scope.only, scope.hold))
    scope = replace(scope, only=only, hold=hold)
    try:
        return _locked(context, family, locks, scope), frozenset(), ""
    except GussetError as error:
        named = pins.mentioned(known.keys() - hold - {PYTHON}, str(error))
        by_suspicion = sorted(named, key=lambda name: (known[name] is not PinKind.GIT, name))
        suspects = list(dict.fromkeys(pins.with_groups([name], groups) for name in by_suspicion))
        del suspects[_SUSPECTS:]
        if named:  # As a last resort, hold all of them and every git source.
            sources = (name for name in known if known[name] is PinKind.GIT)
            suspects.append(pins.with_groups([*named, *sources], groups))
        for suspect in dict.fromkeys(suspects):
            context.progress.say(f"That could not be locked. Holding {', '.join(sorted(suspect))}.")
            with suppress(GussetError):
                found = _locked(context, family, locks, replace(scope, hold=hold | suspect))
                return found, suspect, str(error)
        raise


def _locked(context: Context, family: Sequence[Stack], old: Locks, scope: UpgradeScope) -> Locks:
    def holding(stack: Stack) -> Stack:
        held = [
            pins.on_platform(platform, f"{pin.name}=={pin.version}")
            for platform in pins.platforms(stack, old[stack.name])
            for pin in pins.packages(stack, old[stack.name], platform).values()
            if pin.name in scope.hold and not pin.source
        ]
        return replace(stack, constraints=(*stack.constraints, *held))

    # uv.lock must suit other platforms and extras too, so it decides how far an upgrade can go.
    uv_locks = {}
    for path, uv_lock in uv_locks_of(context, family).items():
        names = (scope.only or uv_lock.names) & uv_lock.names - scope.hold
        uv_locks[path] = uv_lock.upgraded(sorted(names) if scope.only or scope.hold else None)
    declared = {stack.name: stack for stack in family}
    results = FamilyLocker(
        context,
        list(map(holding, family)),
        lambda stack: Lock(stack, old[stack.name], must_be_fresh=False),
        lambda stack: _policy(stack, old[stack.name], scope),
        uv_locks,
    ).lock()
    locks = dict(old)
    for stack, made in results.items():
        if isinstance(made, GussetError):
            raise made
        locks[stack.name] = pins.marked_fresh(declared[stack.name], made.files)
    return locks


def _policy(stack: Stack, files: Files, scope: UpgradeScope) -> Policy:
    if stack.name not in scope.stacks:
        return Policy(keep_pins=True)
    if not (scope.only or scope.hold):
        return Policy()
    everything = {PYTHON, *pins.git_pins(stack, files)}
    for name in (name for name in files if name.endswith(".txt")):
        entries = parse_pins(decode_text(files[name], f"{stack.lock_directory}/{name}"))
        everything |= {entry.name for entry in entries if "source" not in entry.notes}
    return Policy(tuple(sorted((scope.only or everything) - scope.hold)), keep_pins=True)
