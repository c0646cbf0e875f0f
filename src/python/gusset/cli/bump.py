"""Upgrade the locks, keep the upgrades that pass their tests, and describe the change."""

import os
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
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
from gusset.upgrades import description, lock_transaction, pins
from gusset.upgrades.bumping import Bump, bump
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
        with trials_in_scratch_copy(repository, "bump", ["::"], flags, options.restart) as trials:
            old = {s.name: read_lock_files(trials.root / s.lock_directory) for s in trials.stacks}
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
            lock_transaction.commit(root, repository.notes, before, after, claim)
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


def _families(stacks: Sequence[Stack], chosen: Sequence[Stack]) -> list[list[Stack]]:
    """Group the chosen stacks and all that extend them, by their oldest chosen ancestor."""
    families: dict[Stack, list[Stack]] = {}
    for stack in sorted(stacks, key=lambda stack: (len(pins.with_ancestors([stack])), stack.name)):
        if heads := [above for above in pins.with_ancestors([stack]) if above in chosen]:
            families.setdefault(heads[0], []).append(stack)
    return list(families.values())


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
    families = _families(trials.stacks, chosen)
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
    bumps = []
    for family in families:
        trials.say(f"Bumping {', '.join(stack.name for stack in family)}.")
        try:
            done = bump(trials, family, locks, scope, options.retries)
        except GussetError as error:
            trials.context.progress.warn(str(error))
            done = Bump(family, locks, locks, error=str(error))
        bumps.append(done)
        locks = done.new
    return bumps
