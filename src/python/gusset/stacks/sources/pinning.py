"""Pinning git sources: into a lock with their patches, or for one run with `--gusset-source`."""

import hashlib
import re
import tarfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gusset.errors import GussetError
from gusset.files import sha256_of
from gusset.git import GitError, list_files
from gusset.model.locking import Policy
from gusset.model.stacks.sources import (
    Archive,
    FrozenPatch,
    GitCommit,
    GitPin,
    SourceTree,
    as_written,
    patch_text,
)
from gusset.model.stacks.stack import GitSource
from gusset.stacks.sources.git import Mirror
from gusset.stacks.sources.trees import check_out
from gusset.store.context import Context

_MTIME = 315_619_200  # 1980-01-02, which a zip file can hold.


@dataclass(frozen=True)
class PinnedSource:
    pin: GitPin
    tree: SourceTree
    files: Mapping[str, bytes]
    notes: tuple[str, ...]


def pin_source(
    context: Context,
    source: GitSource,
    old: GitPin | None,
    old_files: Mapping[str, bytes],
    policy: Policy,
    names: Collection[str],
) -> PinnedSource:
    """Pin a commit and its patches. `--gusset-upgrade` may ask for the source by any of `names`."""
    mirror = Mirror(context, source.name, source.url)
    kept = old if old and old.inputs == source.inputs and all(map(policy.keeps, names)) else None
    commit = mirror.follow(kept.commit if kept else source.ref)
    frozen_before = {patch.origin: patch.file for patch in kept.patches} if kept else {}

    frozen, files = [], {}
    for number, patch in enumerate(source.patches, start=1):
        if patch.path:
            content = as_written(
                Path(context.machine.build_root, patch.path).read_bytes(), patch.path
            )
        elif (name := frozen_before.get(_label(patch.origin), "")) in old_files:
            content = as_written(old_files[name], name)
        else:
            preceding = [other.origin for other in source.patches[: number - 1] if not other.path]
            content = _diff_of_ref(mirror, commit, patch.origin, preceding)
        stem = Path(patch.origin).stem if patch.path else patch.origin.rpartition("#")[2]
        file = f"patches/{source.name}/{number:02}-{re.sub(r'[^A-Za-z0-9.]+', '-', stem)}.patch"
        files[file] = content
        frozen.append(FrozenPatch(_label(patch.origin), file, hashlib.sha256(content).hexdigest()))

    texts = tuple(patch_text(patch.origin, files[patch.file]) for patch in frozen)
    tree = SourceTree(source.name, GitCommit(source.url, commit), source.subdirectory, texts)
    with context.store.scratch() as scratch:
        absorbed = check_out(context, tree, scratch / "tree").absorbed
    notes = tuple(
        f"git_source {source.name}: upstream has absorbed the patch {origin}. Remove it from "
        "`patches`."
        for origin in absorbed
    )
    return PinnedSource(
        GitPin(source.name, source.inputs, commit, tuple(frozen)), tree, files, notes
    )


def _label(origin: str) -> str:
    """Name a patch for the lock, with a hash in the place of a fork's URL: locks hold no URLs."""
    fork, _, ref = origin.rpartition("#")
    return f"fork-{hashlib.sha256(fork.encode()).hexdigest()[:8]}#{ref}" if fork else origin


def _diff_of_ref(mirror: Mirror, commit: str, origin: str, preceding: Sequence[str]) -> bytes:
    """Make a patch of what a ref adds to `commit` and to the `preceding` refs that it may build on.

    The patch is empty once the ref has been merged.
    """
    parts = (text.rpartition("#") for text in (origin, *preceding))
    head, *below = (mirror.follow(ref, fork) for fork, _, ref in parts)
    try:
        base = mirror.git("merge-base", head, commit, *below)
    except GitError:
        raise GussetError(
            f"git_source {mirror.name}: the patch {origin} shares no history with {commit[:12]}. "
            "Correct it in `patches`."
        ) from None
    # Plumbing, so that the user's diff settings cannot change what goes in the lock.
    options = ("-p", "--binary", "--full-index", "--no-renames")
    return mirror.git.output("diff-tree", *options, base, head)


def overridden(context: Context, tree: SourceTree, value: str) -> SourceTree:
    """Replace a tree's origin. `value` is URL#REF, #REF of the same repository, or a checkout."""
    url, has_ref, ref = value.rpartition("#")
    if has_ref:
        assert isinstance(tree.origin, GitCommit)
        url = url or tree.origin.url
        return replace(tree, origin=GitCommit(url, Mirror(context, tree.name, url).follow(ref)))
    directory = Path(context.machine.git_location(value))
    try:
        return replace(tree, origin=Archive(_snapshot(context, directory)))
    except (GitError, FileNotFoundError, NotADirectoryError):
        raise GussetError(
            f"--gusset-source for {tree.name} is neither URL#REF nor the path of a git checkout."
        ) from None


def _snapshot(context: Context, directory: Path) -> str:
    """Store the files that git does not ignore, as they are now, and return the blob's hash."""
    tracked, untracked, _ = list_files(str(directory), context.machine.client_environ())

    def normalised(info: tarfile.TarInfo) -> tarfile.TarInfo:
        mode = 0o755 if info.mode & 0o100 else 0o644
        return info.replace(mtime=_MTIME, uid=0, gid=0, uname="", gname="", mode=mode, deep=False)

    with context.store.scratch() as scratch:
        with tarfile.open(scratch / "tar", "w") as tar:
            for name in sorted(tracked | untracked):
                # A link that leaves the checkout, as Bazel's do, could not be unpacked.
                path = directory / name
                outside = path.is_symlink() and (
                    path.readlink().is_absolute()
                    or not path.resolve().is_relative_to(directory.resolve())
                )
                if path.exists() and not outside:
                    tar.add(path, f"tree/{name}", recursive=False, filter=normalised)
        sha256 = sha256_of(scratch / "tar")
        context.store.adopt(scratch / "tar", sha256)
    return sha256
