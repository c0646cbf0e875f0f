"""Pinning a stack's git sources, and freezing their patches into its lock."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from gusset.stacks.policy import Policy
from gusset.stacks.sources import patches
from gusset.stacks.sources.git import Mirror
from gusset.stacks.sources.patch_files import as_written
from gusset.stacks.sources.spec import FrozenPatch, GitPin, Tree, patch_text
from gusset.stacks.sources.trees import check_out
from gusset.stacks.spec import GitSource
from gusset.store.fetch import Fetcher


@dataclass(frozen=True)
class Pinned:
    pin: GitPin
    tree: Tree
    files: Mapping[str, bytes]
    notes: tuple[str, ...]


def pin_source(
    fetcher: Fetcher,
    source: GitSource,
    old: GitPin | None,
    old_files: Mapping[str, bytes],
    policy: Policy,
    names: Collection[str],
) -> Pinned:
    """`names` are those by which `--gusset-upgrade` may ask for this source."""
    mirror = Mirror(fetcher, source.name, source.url)
    kept = old if old and old.inputs == source.inputs and all(map(policy.keeps, names)) else None
    commit = mirror.follow(kept.commit if kept else source.ref)
    frozen_before = {patch.origin: patch.file for patch in kept.patches} if kept else {}

    frozen, files = [], {}
    for number, patch in enumerate(source.patches, start=1):
        if patch.path:
            content = as_written(Path(fetcher.machine.build_root, patch.path).read_bytes())
        elif frozen_before.get(_label(patch.origin)) in old_files:
            content = as_written(old_files[frozen_before[_label(patch.origin)]])
        else:
            earlier = [each.origin for each in source.patches[: number - 1] if not each.path]
            content = patches.freeze(mirror, commit, patch.origin, earlier)
        stem = Path(patch.origin).stem if patch.path else patch.origin.rpartition("#")[2]
        file = f"patches/{source.name}/{number:02}-{re.sub(r'[^A-Za-z0-9.]+', '-', stem)}.patch"
        files[file] = content
        frozen.append(FrozenPatch(_label(patch.origin), file, hashlib.sha256(content).hexdigest()))

    tree = Tree.at(
        source, commit, tuple(patch_text(each.origin, files[each.file]) for each in frozen)
    )
    with fetcher.store.scratch() as scratch:
        absorbed = check_out(fetcher, tree, scratch / "tree").absorbed
    notes = tuple(
        f"git_source {source.name}: upstream has absorbed the patch {origin}. Remove it from "
        "`patches`."
        for origin in absorbed
    )
    return Pinned(GitPin(source.name, source.inputs, commit, tuple(frozen)), tree, files, notes)


def _label(origin: str) -> str:
    """A fork's URL is a place, which a lock must not name."""
    fork, _, ref = origin.rpartition("#")
    return f"fork-{hashlib.sha256(fork.encode()).hexdigest()[:8]}#{ref}" if fork else origin
