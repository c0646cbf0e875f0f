"""`./pants generate-lockfiles`."""

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pants.base.build_root import BuildRoot
from pants.core.goals.generate_lockfiles import (
    GenerateLockfile,
    GenerateLockfileResult,
    GenerateLockfilesSubsystem,
    KnownUserResolveNames,
    KnownUserResolveNamesRequest,
    RequestedUserResolveNames,
    UserGenerateLockfiles,
)
from pants.engine.fs import EMPTY_DIGEST
from pants.engine.rules import rule
from pants.engine.target import AllTargets, Target
from pants.engine.unions import UnionRule
from pants.util.logging import LogLevel

from gusset.backend import engine, processes
from gusset.backend.images.bases import debian_base_to_lock
from gusset.backend.inputs.projects import all_projects, tree_of
from gusset.backend.last_writes import LastWrites, write_last
from gusset.backend.notices import post
from gusset.backend.options import GussetOptions, SandboxMode
from gusset.backend.stacks.builds import local_sources
from gusset.backend.stacks.declarations import stack_at
from gusset.backend.stacks.sandboxes import sandbox_to_lock, wanted_packages
from gusset.backend.targets.bases import BaseImageTarget, DebianBaseTarget
from gusset.backend.targets.downloads import HuggingFaceRepo, RemoteFileTarget
from gusset.backend.targets.fields import LockSourcesField
from gusset.backend.targets.projects import BuildField, PythonProject
from gusset.backend.targets.stacks import AcceleratorStack, ExtendsField, ProjectsField
from gusset.errors import GussetError, explained_os_errors
from gusset.model.locking import NEW_LOCKS, LockRequest, Policy
from gusset.model.platforms import host_platform
from gusset.model.sandboxes import LOCK_NAME
from gusset.model.stacks.lock_directories import replace_locks
from gusset.model.stacks.lockfile import packages_file
from gusset.model.stacks.pins import canonical_name
from gusset.model.stacks.stack import Lockable, Stack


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
        is_built = isinstance(target, PythonProject) and target[BuildField].value
        if is_built or target.has_field(LockSourcesField):
            first = found.setdefault(target.address.target_name, target)
            if first is not target:
                raise GussetError(
                    f"{first.address} and {target.address} have the same name, so --resolve cannot "
                    "tell them apart. Rename one, and its directory under locks/."
                )
    return found


def _has_a_sandbox(targets: AllTargets, options: GussetOptions) -> bool:
    return options.sandbox is not SandboxMode.OFF or bool(wanted_packages(targets))


@rule
def known_names(
    _: KnownNamesRequest, targets: AllTargets, options: GussetOptions
) -> KnownUserResolveNames:
    known, has_a_sandbox = by_resolve_name(targets), _has_a_sandbox(targets, options)
    if has_a_sandbox and LOCK_NAME in known:
        raise GussetError(
            f"{known[LOCK_NAME].address} has the name of the sandbox's lock. Rename it."
        )
    names = (*known, *[LOCK_NAME] * has_a_sandbox)
    return KnownUserResolveNames(names, "stacks, bases, projects and downloads", RequestedNames)


@rule(desc="Generate locks", level=LogLevel.DEBUG)
async def generate_locks(
    requested: RequestedNames,
    targets: AllTargets,
    options: GussetOptions,
    root: BuildRoot,
    goal: GenerateLockfilesSubsystem,
) -> UserGenerateLockfiles:
    known = by_resolve_name(targets)
    stacks, bases, images, repos, remote = [], [], [], [], []
    for target in (known[name] for name in sorted(requested) if name in known):
        if isinstance(target, AcceleratorStack):
            stacks.append(await stack_at(target.address))
        elif isinstance(target, DebianBaseTarget):
            bases.append(await debian_base_to_lock(target, targets))
        elif isinstance(target, BaseImageTarget):
            images.append(target.spec())
        elif isinstance(target, HuggingFaceRepo):
            repos.append(target.spec())
        elif isinstance(target, RemoteFileTarget):
            remote.append(target.spec())
    # A TPU's packages are often on an index that a laptop or a mirror cannot reach.
    optional = [each.name for each in stacks if each.accelerator == "tpu" and not goal.resolve]
    for name, target in known.items():
        if (
            name not in requested
            and target.get(ProjectsField).value
            and any(each.followed for each in stacks)
        ):
            other = await stack_at(target.address)
            if Path(root.path, other.lock_directory).is_dir() and _moves_with(other, stacks):
                stacks.append(other)
                optional += [name] if other.accelerator == "tpu" else ()
    sandbox = None
    if _has_a_sandbox(targets, options):
        sandbox = await sandbox_to_lock(targets, Path(root.path), asked=LOCK_NAME in requested)
    trees, kept = [], []
    listed = {p.directory for s in stacks if s.choice.projects[1:] for p in s.choice.projects}
    for project in (each.spec for each in (await all_projects()).built):
        # A stack's tests are of no use until their projects are locked too. This asks the disk,
        # since a rule that had read the lock through Pants would run again once it is written.
        pins = Path(root.path, project.lock_directory, packages_file(host_platform()))
        is_new = stacks and not pins.exists()
        if is_new or project.name in requested:
            trees.append(await tree_of(project))
        elif project.directory in listed:
            kept.append(await tree_of(project))
    owners: list[Lockable] = [*stacks, *bases, *images, *(tree.project for tree in trees)]
    owners += [*repos, *remote, *filter(None, [sandbox])]
    if not owners:
        if LOCK_NAME in requested:
            await post("The sandbox needs no lock: the pins that come with Gusset serve.", "")
        return UserGenerateLockfiles()

    descendants = []
    for name, target in known.items():
        if name not in {stack.name for stack in stacks} and target.get(ExtendsField).value:
            stack = await stack_at(target.address)
            descendants += [stack] if _descends(stack, stacks) else []
    sources = {source for stack in (*stacks, *descendants) for source in stack.local_sources}

    names = (name for value in options.upgrade for name in re.findall(r"[^,\s]+", value))
    policy = Policy(tuple(sorted(set(map(canonical_name, names)))), options.keep_pins)
    # The process reads the old locks from the build root itself. Were they its inputs, writing the
    # new ones below would make Pants run it again, and it would report that nothing had changed.
    call = await processes.prepare(
        LockRequest(
            tuple(stacks),
            tuple(descendants),
            tuple(bases),
            tuple(images),
            policy,
            tuple(trees),
            tuple(repos),
            tuple(remote),
            sandbox,
            tuple(optional),
            tuple(kept),
        ),
        f"Lock {', '.join(owner.name for owner in owners)}",
        inputs=await local_sources(sources),
        output_directories=[NEW_LOCKS],
    )
    report, outputs = await processes.run_for_files(call)
    files = await engine.contents(await engine.unprefixed(outputs, NEW_LOCKS))
    await post("Changes to locks:", report.rstrip())
    owners = [
        owner
        for owner in (*owners, *descendants)
        if any(path.startswith(f"{owner.lock_directory}/") for path in files)
    ]
    _write_locks(Path(root.path), owners, files)
    if uv_locks := [item for item in files.items() if posixpath.basename(item[0]) == "uv.lock"]:
        await write_last(LastWrites(tuple(uv_locks)))
    return UserGenerateLockfiles(
        WrittenLock(owner.name, owner.lock_directory, diff=False) for owner in owners
    )


def _moves_with(stack: Stack, others: Collection[Stack]) -> bool:
    """Say whether a stack must keep the versions of some others, since it has their projects."""
    uv_lock = stack.followed and stack.followed.uv_lock
    return any(
        (uv_lock and other.followed and other.followed.uv_lock == uv_lock)
        or (
            other.choice.projects == stack.choice.projects
            and other.accelerator != stack.accelerator
        )
        for other in others
    )


def _descends(stack: Stack, ancestors: Collection[Stack]) -> bool:
    return bool(stack.parent and (stack.parent in ancestors or _descends(stack.parent, ancestors)))


def _write_locks(root: Path, owners: Iterable[Lockable], files: Mapping[str, bytes]) -> None:
    """Write the new locks. Pants would do it in place, and keep a dropped platform's files."""
    locks = {
        directory: {
            posixpath.relpath(path, directory): content
            for path, content in files.items()
            if path.startswith(f"{directory}/")
        }
        for directory in (owner.lock_directory for owner in owners)
    }
    with explained_os_errors():
        replace_locks(root, locks)


@rule
def report_written_lock(lock: WrittenLock) -> GenerateLockfileResult:
    return GenerateLockfileResult(EMPTY_DIGEST, lock.resolve_name, lock.lockfile_dest)


EXTRA_RULES = [
    UnionRule(KnownUserResolveNamesRequest, KnownNamesRequest),
    UnionRule(RequestedUserResolveNames, RequestedNames),
    UnionRule(GenerateLockfile, WrittenLock),
]
