"""Generates locks. One failure means that none is written."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from gusset.errors import GussetError, choices
from gusset.files import write_atomically
from gusset.images.registry import pull
from gusset.model.bases import DebianBase, RegistryBase
from gusset.model.locking import NEW_LOCKS, LockRequest, Policy
from gusset.model.projects import ProjectTree
from gusset.model.stacks.download_locks import HubRepo, RemoteFile
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.stack import Lockable, Stack
from gusset.stacks import debian_locks as debian
from gusset.stacks import download_locks
from gusset.stacks.generate import generate
from gusset.stacks.lock_updates import GeneratedLock
from gusset.stacks.projects import locking as projects
from gusset.store import parallel
from gusset.store.context import Context


def lock(context: Context, request: LockRequest) -> str:
    root = Path(context.machine.build_root)
    results: dict[Lockable, GeneratedLock] = {}

    def lock_one(owner: Stack | DebianBase | RegistryBase) -> GeneratedLock | None:
        old = Lock.read(owner, root)
        if isinstance(owner, DebianBase):
            return debian.generate(context, owner, old, request.policy)
        if isinstance(owner, RegistryBase):
            return pull.generate(context, owner, old, request.policy)
        if not (parent := owner.parent):
            return generate(context, owner, old, request.policy)
        on_disk = Lock.read(parent, root).files
        parent_lock = Lock(parent, results[parent].files if parent in results else on_disk)
        if owner in request.stacks:
            return generate(context, owner, old, request.policy, parent_lock)
        if old.files and parent_lock.files != on_disk:
            return generate(context, owner, old, Policy(keep_pins=True), parent_lock)
        return None

    owners: list[Stack | DebianBase | RegistryBase] = [*request.stacks, *request.descendants]
    owners += [*request.debian_bases, *request.registry_bases]
    for depth in sorted(set(map(_depth, owners))):
        generation = [owner for owner in owners if _depth(owner) == depth]
        done = zip(generation, parallel.each(lock_one, generation))
        results.update((owner, result) for owner, result in done if result)

    def lock_project(tree: ProjectTree) -> GeneratedLock:
        return projects.generate(context, tree, Lock.read(tree.project, root), request.policy)

    done_for_projects = parallel.each(lock_project, request.projects)
    results.update(zip((tree.project for tree in request.projects), done_for_projects))

    def lock_download(owner: HubRepo | RemoteFile) -> GeneratedLock:
        return download_locks.generate(context, owner, Lock.read(owner, root), request.policy)

    downloads: list[HubRepo | RemoteFile] = [*request.hub_repos, *request.remote_files]
    results.update(zip(downloads, parallel.each(lock_download, downloads)))
    if base := request.sandbox:
        results[base] = debian.generate_sandbox(
            context, base, Lock.read(base, root), request.policy
        )

    _check_upgrades(request.policy.upgrade, results)
    write_atomically(
        {
            Path(NEW_LOCKS, owner.lock_directory, name): content
            for owner, result in results.items()
            for name, content in result.files.items()
        }
    )
    return "\n".join(result.report for result in results.values())


def _depth(owner: Lockable) -> int:
    return 1 + _depth(owner.parent) if isinstance(owner, Stack) and owner.parent else 0


def _check_upgrades(names: Iterable[str], results: Mapping[Lockable, GeneratedLock]) -> None:
    pinned = {name for result in results.values() for name in result.names if "/" not in name}
    for name in sorted(set(names) - pinned):
        raise GussetError(
            f"--gusset-upgrade names {name!r}, which is in none of these locks. "
            f"{choices(name, pinned)}"
        )
