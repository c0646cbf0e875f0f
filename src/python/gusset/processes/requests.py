"""Requests and results that belong to no package below this one."""

from __future__ import annotations

from dataclasses import dataclass

from gusset.images.debian.spec import DebianBase
from gusset.images.registry.spec import RegistryBase
from gusset.stacks.policy import Policy
from gusset.stacks.sources.spec import Tree
from gusset.stacks.spec import Pairs, Stack
from gusset.store.pins import Environment

# Where the lock process leaves the new locks, by their paths from the build root.
NEW_LOCKS = "locks"


@dataclass(frozen=True)
class LockRequest:
    stacks: tuple[Stack, ...]
    # Stacks that extend those. They are locked again, as little as possible, if a parent moves.
    descendants: tuple[Stack, ...]
    bases: tuple[DebianBase, ...]
    policy: Policy
    base_images: tuple[RegistryBase, ...] = ()


@dataclass(frozen=True)
class ExportRequest:
    FILE = "gusset-export.json"  # In `directory`, until the virtualenv is written.

    environment: Environment
    directory: str
    source_roots: tuple[str, ...]


@dataclass(frozen=True)
class ToolchainRequest:
    variables: Pairs
    tools: tuple[str, ...]


@dataclass(frozen=True)
class OverrideRequest:
    tree: Tree
    value: str
