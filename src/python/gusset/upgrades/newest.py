"""The locks that a bump aims for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gusset.errors import GussetError
from gusset.stacks.generate import generate
from gusset.stacks.lock_directories import Files
from gusset.stacks.lockfile import Lock, parse_entries
from gusset.stacks.policy import Policy
from gusset.stacks.spec import Stack
from gusset.store.fetch import Fetcher
from gusset.store.files import decode_text
from gusset.upgrades import pins
from gusset.upgrades.pins import GIT, PYTHON, Locks
from gusset.upgrades.stamping import stamped

# How many packages that an error names are held back in turn, to see whether that mends it.
_SUSPECTS = 6


@dataclass(frozen=True)
class Wish:
    stacks: frozenset[str]  # Those that extend them only follow.
    only: frozenset[str] = frozenset()
    hold: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Newest:
    locks: Locks
    # What had to stay for the rest to be locked at all, and the error that it caused.
    refused: frozenset[str] = frozenset()
    refusal: str = ""


def kinds(stacks: Sequence[Stack], locks: Locks) -> dict[str, str]:
    """The kind of each name that these stacks pin."""
    return {
        name: pin.kind
        for stack in stacks
        for platform in pins.platforms(stack, locks[stack.name])
        for name, pin in pins.table(stack, locks[stack.name], platform).items()
    }


def newest(fetcher: Fetcher, family: Sequence[Stack], locks: Locks, wish: Wish) -> Newest:
    """One patch that no longer applies, or one release that is refused, must not stop the rest."""
    known = kinds(family, locks)
    groups = pins.together(known, family)
    wish = replace(
        wish, only=pins.with_groups(wish.only, groups), hold=pins.with_groups(wish.hold, groups)
    )
    try:
        return Newest(_locked(fetcher, family, locks, wish))
    except GussetError as error:
        named = pins.mentioned(known.keys() - wish.hold - {PYTHON}, str(error))
        by_suspicion = sorted(named, key=lambda name: (known[name] != GIT, name))
        suspects = list(dict.fromkeys(pins.with_groups([name], groups) for name in by_suspicion))
        sources = (name for name in known if known[name] == GIT)
        everything = [pins.with_groups([*named, *sources], groups)] if named else []
        for suspect in dict.fromkeys([*suspects[:_SUSPECTS], *everything]):
            fetcher.progress.say(f"That could not be locked. Holding {', '.join(sorted(suspect))}.")
            try:
                found = _locked(fetcher, family, locks, replace(wish, hold=wish.hold | suspect))
            except GussetError:
                continue
            return Newest(found, suspect, str(error))
        raise


def _locked(fetcher: Fetcher, family: Sequence[Stack], old: Locks, wish: Wish) -> Locks:
    locks = dict(old)
    for stack in family:
        files = old[stack.name]
        held = [
            pins.on_platform(platform, f"{pin.name}=={pin.version}")
            for platform in pins.platforms(stack, files)
            for pin in pins.packages(stack, files, platform).values()
            if pin.name in wish.hold and not pin.source
        ]
        made = generate(
            fetcher,
            replace(stack, constraints=(*stack.constraints, *held)),
            Lock(stack, files, must_be_fresh=False),
            _policy(stack, files, wish),
            next((Lock(parent, locks[parent.name]) for parent in stack.parents), None),
        )
        locks[stack.name] = stamped(stack, made.files)
    return locks


def _policy(stack: Stack, files: Files, wish: Wish) -> Policy:
    if stack.name not in wish.stacks:
        return Policy(keep_pins=True)
    if not (wish.only or wish.hold):
        return Policy()
    everything = {PYTHON, *pins.git_pins(stack, files)}
    for name in (name for name in files if name.endswith(".txt")):
        entries = parse_entries(decode_text(files[name]))
        everything |= {entry.name for entry in entries if "source" not in entry.notes}
    return Policy(tuple(sorted((wish.only or everything) - wish.hold)), keep_pins=True)
