"""Generates locks, and prints what changed. One failure means that none is written."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path

from gusset import codec
from gusset.errors import GussetError, choices
from gusset.images.debian import lock as debian
from gusset.images.debian.spec import DebianBase
from gusset.images.registry import pull
from gusset.images.registry.spec import RegistryBase
from gusset.processes.requests import NEW_LOCKS, LockRequest
from gusset.stacks.generate import generate
from gusset.stacks.lockfile import Lock
from gusset.stacks.policy import Generated, Policy
from gusset.stacks.spec import Lockable, Stack
from gusset.store import parallel
from gusset.store.fetch import Fetcher
from gusset.store.files import write_atomically


def main(fetcher: Fetcher, text: str) -> int:
    request = codec.loads(LockRequest, text)
    root = Path(fetcher.machine.build_root)
    results: dict[Lockable, Generated] = {}

    def lock(owner: Stack | DebianBase | RegistryBase) -> Generated | None:
        old = Lock.read(owner, root)
        if isinstance(owner, DebianBase):
            return debian.generate(fetcher, owner, old, request.policy)
        if isinstance(owner, RegistryBase):
            return pull.generate(fetcher, owner, old, request.policy)
        if not owner.parents:
            return generate(fetcher, owner, old, request.policy)
        (parent,) = owner.parents
        on_disk = Lock.read(parent, root).files
        parent_lock = Lock(parent, results[parent].files if parent in results else on_disk)
        if owner in request.stacks:
            return generate(fetcher, owner, old, request.policy, parent_lock)
        if old.files and parent_lock.files != on_disk:
            return generate(fetcher, owner, old, Policy(keep_pins=True), parent_lock)
        return None

    owners: list[Stack | DebianBase | RegistryBase] = [*request.stacks, *request.descendants]
    owners += [*request.bases, *request.base_images]
    for depth in sorted(set(map(_depth, owners))):
        generation = [owner for owner in owners if _depth(owner) == depth]
        done = zip(generation, parallel.each(lock, generation))
        results.update((owner, result) for owner, result in done if result)

    _check_upgrades(request.policy.upgrade, results)
    write_atomically(
        {
            Path(NEW_LOCKS, owner.lock_directory, name): content
            for owner, result in results.items()
            for name, content in result.files.items()
        }
    )
    print("\n".join(result.report for result in results.values()))
    return 0


def _depth(owner: Lockable) -> int:
    return 1 + _depth(owner.parents[0]) if isinstance(owner, Stack) and owner.parents else 0


def _check_upgrades(names: Iterable[str], results: Mapping[Lockable, Generated]) -> None:
    pinned = {name for result in results.values() for name in result.names if "/" not in name}
    for name in sorted(set(names) - pinned):
        raise GussetError(
            f"--gusset-upgrade names {name!r}, which is in none of these locks. "
            f"{choices(name, pinned)}"
        )
