"""Generates locks. One failure means that none is written."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gusset.errors import GussetError, choices
from gusset.files import write_atomically
from gusset.images.registry import pull
from gusset.model.bases import DebianBase, RegistryBase
from gusset.model.locking import NEW_LOCKS, LockRequest, Policy
from gusset.model.projects import ProjectTree
from gusset.model.stacks.download_locks import HubRepo, RemoteFile
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.stack import Lockable
from gusset.stacks import debian_locks as debian
from gusset.stacks import download_locks, families
from gusset.stacks.lock_updates import GeneratedLock
from gusset.stacks.projects import locking as projects
from gusset.stacks.projects.shared_modules import refuse_shared_modules
from gusset.stacks.resolving.uv_locks import UvLock
from gusset.store import parallel
from gusset.store.context import Context


def _lock_stacks(
    context: Context, request: LockRequest
) -> tuple[dict[Lockable, GeneratedLock], dict[str, UvLock]]:
    """Return the locks, and each uv.lock that has moved."""
    root, policy = Path(context.machine.build_root), request.policy
    uv_locks, moved = families.uv_locks_of(context, request.stacks), {}
    for path, uv_lock in uv_locks.items():
        uv_lock.check()
        if names := uv_lock.names.intersection(policy.upgrade):
            moved[path] = uv_lock.upgraded(sorted(names))
    # A descendant without a lock is left for whoever asks for it.
    descendants = [stack for stack in request.descendants if Lock.read(stack, root).files]
    stacks = [families.following(stack, moved) for stack in (*request.stacks, *descendants)]
    asked = {stack.name for stack in request.stacks}
    results = families.FamilyLocker(
        context,
        stacks,
        lambda stack: Lock.read(stack, root),
        lambda stack: policy if stack.name in asked else Policy(keep_pins=True),
        families.uv_locks_of(context, stacks) | moved,
    ).lock()
    locks: dict[Lockable, GeneratedLock] = {
        s: r for s, r in results.items() if isinstance(r, GeneratedLock)
    }
    for stack, error in results.items():
        if isinstance(error, GussetError):
            if stack.name not in request.optional or not locks:
                raise error
            context.progress.warn(f"{error}\nThe other locks are written without {stack.address}.")
    return locks, moved


def lock(context: Context, request: LockRequest) -> str:
    root, policy = Path(context.machine.build_root), request.policy

    def lock_project(tree: ProjectTree) -> GeneratedLock:
        old = Lock.read(tree.project, root)
        return projects.generate(context, tree, old, policy, request.stacks)

    def lock_base(base: DebianBase | RegistryBase) -> GeneratedLock:
        if isinstance(base, DebianBase):
            return debian.generate(context, base, Lock.read(base, root), policy)
        return pull.generate(context, base, Lock.read(base, root), policy)

    bases: list[DebianBase | RegistryBase] = [*request.debian_bases, *request.registry_bases]
    with ThreadPoolExecutor(1) as pool:
        for_bases = pool.submit(parallel.each, lock_base, bases)
        # First, since a stack may ask a project's backend what it requires.
        for_projects = parallel.each(lock_project, request.projects)
        of_projects = {tree: Lock.read(tree.project, root) for tree in request.kept_projects}
        for tree, generated in zip(request.projects, for_projects):
            of_projects[tree] = Lock(tree.project, generated.files)
        for stack in request.stacks:
            refuse_shared_modules(context, stack, of_projects)
        results, uv_locks = _lock_stacks(context, request)
        results.update(zip(bases, for_bases.result()))
    results.update(zip((tree.project for tree in request.projects), for_projects))

    def lock_download(owner: HubRepo | RemoteFile) -> GeneratedLock:
        return download_locks.generate(context, owner, Lock.read(owner, root), request.policy)

    downloads: list[HubRepo | RemoteFile] = [*request.hub_repos, *request.remote_files]
    results.update(zip(downloads, parallel.each(lock_download, downloads)))
    if base := request.sandbox:
        results[base] = debian.generate_sandbox(
            context, base, Lock.read(base, root), request.policy
        )

    _check_upgrades(
        set(policy.upgrade).difference(*(each.names for each in uv_locks.values())), results
    )
    files = {
        Path(NEW_LOCKS, owner.lock_directory, name): content
        for owner, result in results.items()
        for name, content in result.files.items()
    }
    write_atomically(
        files | {Path(NEW_LOCKS, path): each.content for path, each in uv_locks.items()}
    )
    moved = (
        f"{path}: upgraded by uv"
        for path, each in uv_locks.items()
        if each.content != (root / path).read_bytes()
    )
    return "\n".join([*(result.report for result in results.values()), *moved])


def _check_upgrades(names: Iterable[str], results: Mapping[Lockable, GeneratedLock]) -> None:
    pinned = {name for result in results.values() for name in result.names if "/" not in name}
    for name in sorted(set(names) - pinned):
        raise GussetError(
            f"--gusset-upgrade names {name!r}, which is in none of these locks. "
            f"{choices(name, pinned)}"
        )
