"""`./pants generate-lockfiles`."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pants.base.build_root import BuildRoot
from pants.core.goals.generate_lockfiles import (
    GenerateLockfile,
    GenerateLockfileResult,
    KnownUserResolveNames,
    KnownUserResolveNamesRequest,
    RequestedUserResolveNames,
    UserGenerateLockfiles,
)
from pants.engine.fs import EMPTY_DIGEST
from pants.engine.rules import Rule, collect_rules, rule
from pants.engine.target import AllTargets, Target
from pants.engine.unions import UnionRule
from pants.util.logging import LogLevel

from gusset.backend import engine, programs
from gusset.backend.bases import debian_base_to_lock
from gusset.backend.builds import local_sources
from gusset.backend.options import GussetOptions
from gusset.backend.targets.bases import BaseImageTarget, DebianBaseTarget
from gusset.backend.targets.fields import LockSourcesField
from gusset.backend.targets.stacks import AcceleratorStack, ExtendsField
from gusset.errors import GussetError, explained_os_errors
from gusset.processes.requests import NEW_LOCKS, LockRequest
from gusset.stacks.lock_directories import replace_directories
from gusset.stacks.policy import Policy
from gusset.stacks.spec import Lockable, Stack
from gusset.store.pins import canonical_name


class KnownNamesRequest(KnownUserResolveNamesRequest):
    pass


class RequestedNames(RequestedUserResolveNames):
    pass


@dataclass(frozen=True)
class WrittenLock(GenerateLockfile):
    pass


def by_resolve_name(targets: Iterable[Target]) -> dict[str, Target]:
    found: dict[str, Target] = {}
    for target in targets:
        if target.has_field(LockSourcesField):
            first = found.setdefault(target.address.target_name, target)
            if first is not target:
                raise GussetError(
                    f"{first.address} and {target.address} have the same name, so --resolve cannot "
                    "tell them apart. Rename one, and its directory under locks/."
                )
    return found


@rule
def known_names(_: KnownNamesRequest, targets: AllTargets) -> KnownUserResolveNames:
    names = tuple(by_resolve_name(targets))
    return KnownUserResolveNames(names, "stacks and bases", RequestedNames)


@rule(desc="Generate locks", level=LogLevel.DEBUG)
async def generate_locks(
    requested: RequestedNames, targets: AllTargets, options: GussetOptions, root: BuildRoot
) -> UserGenerateLockfiles:
    known = by_resolve_name(targets)
    stacks, bases, images = [], [], []
    for target in (known[name] for name in sorted(requested)):
        if isinstance(target, AcceleratorStack):
            stacks.append(await engine.stack(target.address))
        elif isinstance(target, DebianBaseTarget):
            bases.append(await debian_base_to_lock(target, targets))
        elif isinstance(target, BaseImageTarget):
            images.append(target.spec())
    owners: list[Lockable] = [*stacks, *bases, *images]
    if not owners:
        return UserGenerateLockfiles()

    descendants = []
    for name, target in known.items():
        if name not in requested and target.get(ExtendsField).value:
            stack = await engine.stack(target.address)
            descendants += [stack] if _descends(stack, stacks) else []
    projects = {source for stack in (*stacks, *descendants) for source in stack.local_sources}

    names = (name for value in options.upgrade for name in re.findall(r"[^,\s]+", value))
    policy = Policy(tuple(sorted(set(map(canonical_name, names)))), options.keep_pins)
    # The process reads the old locks from the build root itself. Were they its inputs, writing the
    # new ones below would make Pants run it again, and it would report that nothing had changed.
    result = await programs.succeed(
        await programs.process(
            "lock",
            LockRequest(tuple(stacks), tuple(descendants), tuple(bases), policy, tuple(images)),
            f"Lock {', '.join(owner.name for owner in owners)}",
            inputs=await local_sources(projects),
            output_directories=[NEW_LOCKS],
        )
    )
    files = await engine.contents(await engine.unprefixed(result.output_digest, NEW_LOCKS))
    await engine.post("Changes to locks:", result.stdout.decode().rstrip())
    owners += (
        s for s in descendants if any(path.startswith(f"{s.lock_directory}/") for path in files)
    )
    _replace_locks(Path(root.path), owners, files)
    return UserGenerateLockfiles(
        WrittenLock(owner.name, owner.lock_directory, diff=False) for owner in owners
    )


def _descends(stack: Stack, ancestors: Collection[Stack]) -> bool:
    return any(parent in ancestors or _descends(parent, ancestors) for parent in stack.parents)


def _replace_locks(root: Path, owners: Iterable[Lockable], files: Mapping[str, bytes]) -> None:
    """Pants would write these in place, and would leave the files of a dropped platform."""
    locks = {
        directory: {
            posixpath.relpath(path, directory): content
            for path, content in files.items()
            if path.startswith(f"{directory}/")
        }
        for directory in (owner.lock_directory for owner in owners)
    }
    with explained_os_errors():
        replace_directories(root, locks)


@rule
def report_written_lock(lock: WrittenLock) -> GenerateLockfileResult:
    return GenerateLockfileResult(EMPTY_DIGEST, lock.resolve_name, lock.lockfile_dest)


def rules() -> Iterable[Rule | UnionRule]:
    return [
        *collect_rules(),
        UnionRule(KnownUserResolveNamesRequest, KnownNamesRequest),
        UnionRule(RequestedUserResolveNames, RequestedNames),
        UnionRule(GenerateLockfile, WrittenLock),
    ]
