"""Requests and results that belong to no package below this one."""

from __future__ import annotations

from dataclasses import dataclass

from gusset.images.debian.spec import DebianBase
from gusset.stacks.policy import Policy
from gusset.stacks.spec import Stack
from gusset.store.pins import Environment

# Where the lock process leaves the new locks, by their paths from the build root.
NEW_LOCKS = "locks"


@dataclass(frozen=True)
class LockRequest:
    build_root: str
    stacks: tuple[Stack, ...]
    bases: tuple[DebianBase, ...]
    policy: Policy


@dataclass(frozen=True)
class ExportRequest:
    environment: Environment
    directory: str
    source_roots: tuple[str, ...]
