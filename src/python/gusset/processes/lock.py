"""Generates locks, and prints what changed. One failure means that none is written."""

from __future__ import annotations

from pathlib import Path

from gusset import codec
from gusset.errors import GussetError, choices
from gusset.images.debian import lock as debian
from gusset.images.debian.spec import DebianBase
from gusset.processes.requests import NEW_LOCKS, LockRequest
from gusset.stacks import generate as stacks
from gusset.stacks.lockfile import Lock
from gusset.stacks.spec import Stack
from gusset.store import parallel
from gusset.store.fetch import Fetcher
from gusset.store.files import write_atomically


def main(fetcher: Fetcher, text: str) -> int:
    request = codec.loads(LockRequest, text)

    def generate(owner: Stack | DebianBase) -> stacks.Generated:
        old = Lock.read(owner, Path(request.build_root))
        if isinstance(owner, Stack):
            return stacks.generate(fetcher, owner, old, request.policy)
        return debian.generate(fetcher, owner, old, request.policy)

    owners: list[Stack | DebianBase] = [*request.stacks, *request.bases]
    results = parallel.each(generate, owners)
    pinned = {name for result in results for name in result.names}
    for name in sorted(set(request.policy.upgrade) - pinned):
        raise GussetError(
            f"--gusset-upgrade names {name!r}, which is in none of these locks. "
            + choices(name, (known for known in pinned if "/" not in known))
        )
    write_atomically(
        {
            Path(NEW_LOCKS, owner.lock_directory, name): content
            for owner, result in zip(owners, results)
            for name, content in result.files.items()
        }
    )
    print("\n".join(result.report for result in results))
    return 0
