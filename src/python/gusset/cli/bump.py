"""Upgrade the locks, keep the upgrades that pass their tests, and describe the change."""

import os
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import gusset
from gusset.cli.upgrading import claimed, declare_flags
from gusset.errors import GussetError, choices
from gusset.files import write_atomically
from gusset.model.platforms import PLATFORMS
from gusset.model.stacks.lock_directories import read_lock_files
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.pins import canonical_name
from gusset.model.stacks.stack import Stack
from gusset.stacks.families import are_siblings
from gusset.upgrades import description, lock_transaction, pins
from gusset.upgrades.bumping import Bump, broken_elsewhere, bump
from gusset.upgrades.newest import UpgradeScope, kinds
from gusset.upgrades.pins import Locks
from gusset.upgrades.repository import Repository
from gusset.upgrades.scratch import trials_in_scratch_copy
from gusset.upgrades.trials import Trials

# In Gusset's own repository, the launchers are installed from these stacks.
_LAUNCHER_STACKS = ("3rdparty:gusset", "3rdparty:pants")


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("stacks", nargs="*", metavar="STACK", help="a stack's name or address; by default, all")
    add(
        "--description",
        type=Path,
        metavar="FILE",
        help="write the pull request's description here, and not to standard output",
    )
    for flag, text in (
        ("--upgrade", "move only this package or git source, and what it needs"),
        ("--hold", "leave this package or git source as it is"),
    ):
        add(flag, action="append", default=[], metavar="NAME", help=f"{text}; may be repeated")
    add(
        "--tests",
        action="append",
        default=[],
        metavar="TARGET",
        help="judge by these tests alone, as for ./pants test; may be repeated",
    )
    add("--skip-nightly", action="store_true", help="count tests tagged nightly as not run")
    add("--dry-run", action="store_true", help="test and describe, but write no lock")
    declare_flags(parser, retries=1)
    parser.set_defaults(run=_bump)


def _bump(root: Path, options: Namespace) -> int:
    repository = Repository(root)
    file = options.description and options.description.absolute()
    if file and (file.is_dir() or not os.access(next(filter(Path.exists, file.parents)), os.W_OK)):
        raise GussetError(f"--description names {file}, which cannot be written. Choose a file.")
    flags = [] if options.skip_nightly else ["--gusset-nightly"]
    with claimed(repository, allow_dirty=options.allow_dirty) as claim:
        with trials_in_scratch_copy(
            repository, "bump", options.tests or ["::"], flags, options.restart
        ) as trials:
            if options.tests and not trials.batches:
                raise GussetError("--tests names no test, so no upgrade would be verified.")
            old = {s.name: read_lock_files(trials.root / s.lock_directory) for s in trials.stacks}
            paths = (stack.followed.uv_lock for stack in trials.stacks if stack.followed)
            old_uv_locks = {path: (trials.root / path).read_bytes() for path in paths if path}
            bumps = _bump_all(trials, _chosen(root, trials.stacks, options.stacks), old, options)
            text = description.describe(trials.context, bumps)
        new = {
            stack: family.new[stack.name]
            for family in bumps
            for stack in family.stacks
            if family.new[stack.name] != old[stack.name]
        }
        if file and (file.is_file() or not file.exists()) and not file.is_symlink():
            write_atomically({file: text.encode()})
        elif file:  # A file such as /dev/stdout must not be replaced.
            file.write_text(text)
        else:
            print(text, end="", flush=True)
        if new and not options.dry_run:
            before = {stack.lock_directory: old[stack.name] for stack in new}
            after = {stack.lock_directory: files for stack, files in new.items()}
            uv_locks = {
                path: (old_uv_locks[path], content)
                for each in bumps
                for path, content in each.uv_locks.items()
            }
            lock_transaction.commit(root, repository.notes, before, after, claim, uv_locks)
        trials.journal.discard()
    written = ", ".join(stack.name for stack in new) if not options.dry_run else ""
    outcome = f"Wrote the locks of {written}." if written else "No lock was written."
    print(description.headline(bumps), outcome, file=sys.stderr)
    return 1 if not new and any(family.error for family in bumps) else 0


def _chosen(root: Path, stacks: Sequence[Stack], names: Sequence[str]) -> list[Stack]:
    if not stacks:
        raise GussetError("This repository has no accelerator_stack. ./gusset init writes one.")
    if not names:
        is_gusset = Path(gusset.__file__).resolve().is_relative_to(root.resolve() / "src")
        return [stack for stack in stacks if not (is_gusset and stack.address in _LAUNCHER_STACKS)]
    known = {stack.name: stack for stack in stacks}
    known |= {stack.address.removeprefix("//"): stack for stack in stacks}
    for name in names:
        if name.removeprefix("//") not in known:
            raise GussetError(
                f"There is no stack {name!r}. {choices(name, (s.name for s in stacks))}"
            )
    return [known[name.removeprefix("//")] for name in names]


def _share_pins(one: Stack, other: Stack, chosen: Sequence[Stack]) -> bool:
    """Say whether a stack that is being bumped takes another along."""
    uv_lock = one.followed and one.followed.uv_lock
    if other.parent == one or (uv_lock and other.followed and other.followed.uv_lock == uv_lock):
        return True
    return (
        one.parent == other or (bool(one.followed) and are_siblings(one, other))
    ) and other in chosen


def _families(stacks: Sequence[Stack], chosen: Sequence[Stack]) -> list[list[Stack]]:
    """Group the chosen stacks and all that must move with them, with parents first."""
    ordered = sorted(stacks, key=lambda stack: (len(pins.with_ancestors([stack])), stack.name))
    families: list[list[Stack]] = []
    for head in (stack for stack in ordered if stack in chosen):
        if not any(head in family for family in families):
            members = [head]
            for member in members:  # It grows meanwhile.
                members += [
                    s for s in ordered if s not in members and _share_pins(member, s, chosen)
                ]
            families.append([stack for stack in ordered if stack in members])
    return families


def _names(flag: str, values: Iterable[str], known: Iterable[str]) -> frozenset[str]:
    names = frozenset(canonical_name(n) for value in values for n in re.findall(r"[^,\s]+", value))
    if name := min(names.difference(known), default=None):
        raise GussetError(
            f"{flag} names {name!r}, which is in none of these locks. {choices(name, known)}"
        )
    return names


def _bump_all(
    trials: Trials, chosen: Sequence[Stack], locks: Locks, options: Namespace
) -> list[Bump]:
    # Locking leaves out a TPU stack that it cannot reach, and so does this.
    unlocked = [
        s
        for s in trials.stacks
        if s.accelerator == "tpu" and not locks[s.name] and not (options.stacks and s in chosen)
    ]
    families = _families([stack for stack in trials.stacks if stack not in unlocked], chosen)
    members = [stack for family in families for stack in family]
    for stack in members:
        for platform in stack.platforms:  # A stale lock has no old state to compare with.
            Lock(stack, locks[stack.name]).packages(PLATFORMS[platform])
    known = kinds(members, locks)
    scope = UpgradeScope(
        frozenset(stack.name for stack in chosen),
        _names("--upgrade", options.upgrade, known),
        _names("--hold", options.hold, known),
    )

    def bumped(family: Sequence[Stack], locks: Locks, scope: UpgradeScope) -> Bump:
        trials.say(f"Bumping {', '.join(stack.name for stack in family)}.")
        try:
            return bump(trials, family, locks, scope, options.retries)
        except GussetError as error:
            trials.context.progress.warn(str(error))
            return Bump(family, locks, locks, error=str(error))

    bumps, current = [], locks
    for family in families:
        bumps.append(done := bumped(family, current, scope))
        # The scratch copy keeps its uv.lock, so there these must seem to follow the old one.
        current = {**current, **{s.name: pins.marked_fresh(s, done.new[s.name]) for s in family}}
    for number, done in enumerate(bumps):
        if held := broken_elsewhere(done, bumps):
            names = scope.hold.union(*(each.names for each in held))
            again = bumped(done.stacks, done.old, replace(scope, hold=names))
            bumps[number] = replace(again, held=[*again.held, *held])
    return bumps
