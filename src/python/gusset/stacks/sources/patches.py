"""Freezing patches, and applying them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gusset.errors import GussetError
from gusset.stacks.sources.git import Git, GitError, Mirror
from gusset.stacks.sources.patch_files import FILE_SUFFIXES
from gusset.stacks.sources.spec import PatchText, patch_bytes


def freeze(mirror: Mirror, commit: str, origin: str, earlier: Sequence[str]) -> bytes:
    """What a moving ref adds to the history that it shares with `commit`, or with the `earlier`
    refs that it may be stacked on: nothing, once merged."""
    parts = (each.rpartition("#") for each in (origin, *earlier))
    head, *below = (mirror.follow(ref, fork) for fork, _, ref in parts)
    try:
        base = mirror.git("merge-base", head, commit, *below)
    except GitError:
        raise GussetError(
            f"git_source {mirror.name}: the patch {origin} shares no history with {commit[:12]}. "
            "Correct it in `patches`."
        ) from None
    # Plumbing, so that the user's diff settings cannot change what goes in the lock.
    return mirror.git.output(
        "diff-tree", "-p", "--binary", "--full-index", "--no-renames", base, head
    )


def apply(git: Git, source: str, patch: PatchText) -> bool:
    """Commit a patch. Returns False if the tree already had it."""
    content = patch_bytes(patch)
    if not content and not patch.origin.endswith(FILE_SUFFIXES):
        return False
    try:
        git("apply", "--numstat", stdin=content)
    except GitError as error:
        raise GussetError(
            f"git_source {source}: the patch {patch.origin} is malformed: {error}\n"
            "Make it again with `git format-patch` or `git diff`."
        ) from None
    try:
        git("apply", "--3way", stdin=content)
    except GitError as error:
        unmerged = git("diff", "--name-only", "--diff-filter=U").splitlines()
        git("reset", "--quiet", "--hard")
        if git.succeeds("apply", "--reverse", "--check", stdin=content):
            return False
        files = unmerged or re.findall(
            r"error: ([^:\n]+): (?:patch does|does not|already)", str(error)
        )
        raise GussetError(
            f"git_source {source}: the patch {patch.origin} conflicts in "
            f"{', '.join(files) or 'the source'}:\n{error}\n"
            "Rebase the patch, remove it from `patches`, or set `ref` to a commit that it fits."
        ) from None
    if git.succeeds("diff", "--cached", "--quiet"):
        return False
    git("commit", "--quiet", "--message=Apply a patch")
    return True
