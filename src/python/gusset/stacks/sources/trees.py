"""Unpacking a pinned source into a fresh directory, and applying its patches."""

import re
import shutil
import tarfile
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from gusset.errors import GussetError
from gusset.git import GitError
from gusset.model import codec, limits
from gusset.model.stacks.sources import (
    FILE_SUFFIXES,
    Archive,
    GitCommit,
    PatchText,
    SourceTree,
    patch_bytes,
)
from gusset.stacks.sources.git import Git, Mirror
from gusset.store import hashes, integrity
from gusset.store.context import Context
from gusset.store.install import tars, zips

_FIX = "Pin another version."


@dataclass(frozen=True)
class PatchedTree:
    project: Path  # The tree's root, or its subdirectory.
    absorbed: tuple[str, ...]  # The patches that changed nothing.


def check_out(context: Context, tree: SourceTree, target: Path) -> PatchedTree:
    origin = tree.origin
    if isinstance(origin, GitCommit):
        seal = shutil.ignore_patterns(f"{integrity.PREFIX}seal")
        pristine = _pristine(context, tree.name, origin)
        shutil.copytree(pristine, target, symlinks=True, ignore=seal, copy_function=shutil.copy)
    elif isinstance(origin, Archive):
        _unpack(context.store.blob(origin.sha256), tree.name, target)
    else:
        shutil.copytree(origin.path, target, symlinks=True)

    git = Git(context, target)
    if tree.patches and not isinstance(origin, GitCommit):
        git("init", "--quiet")
        git("add", "--all", "--force")
        git("commit", "--quiet", "--message=Snapshot")
    if tree.patches:
        git.succeeds("update-index", "--refresh")  # The copy has new times and inodes.
    absorbed = tuple(patch.origin for patch in tree.patches if not _apply(git, tree.name, patch))
    if not (target / tree.subdirectory).is_dir():
        raise GussetError(
            f"git_source {tree.name} has no directory {tree.subdirectory!r}. Correct "
            "`subdirectory`."
        )
    return PatchedTree(target / tree.subdirectory, absorbed)


def _apply(git: Git, source: str, patch: PatchText) -> bool:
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
        refused = re.findall(r"error: ([^:\n]+): (?:patch does|does not|already)", str(error))
        raise GussetError(
            f"git_source {source}: the patch {patch.origin} conflicts in "
            f"{', '.join(unmerged or refused) or 'the source'}:\n{error}\n"
            "Rebase the patch, remove it from `patches`, or set `ref` to a commit that it fits."
        ) from None
    if git.succeeds("diff", "--cached", "--quiet"):
        return False
    git("commit", "--quiet", "--message=Apply a patch")
    return True


def _pristine(context: Context, name: str, origin: GitCommit) -> Path:
    """Store a commit with its submodules and LFS files, so that later builds need no network."""

    def make(path: Path) -> None:
        mirror = Mirror(context, name, origin.url)
        mirror.follow(origin.commit)
        with mirror.checking_for_damage():
            mirror.git("clone", "--quiet", "--no-checkout", "--local", ".", str(path))
        git = Git(context, path)
        git("remote", "set-url", "origin", mirror.location)  # Submodules and LFS start from it.
        try:
            with mirror.checking_for_damage():
                git("checkout", "--quiet", "--detach", origin.commit)
            if (path / ".gitmodules").exists():
                # Git forbids local submodules, for fear of remote repositories that name them.
                local = mirror.location.startswith(("/", "file:"))
                allow = ("-c", "protocol.file.allow=always") if local else ()
                git(*allow, "submodule", "update", "--quiet", "--init", "--recursive")
            for repository in sorted(path.glob("**/.git")):
                _pull_large_files(Git(context, repository.parent), name)
        except GitError as error:
            raise GussetError(
                f"git_source {name}: could not check out {origin.commit[:12]}:\n{error}\n"
                "Check that its submodules and LFS files can be fetched from here."
            ) from None

    return context.store.ensure("checkouts", codec.digest(origin.commit), make)


def _pull_large_files(git: Git, name: str) -> None:
    if not git("ls-files", ":(attr:filter=lfs)"):
        return
    if not git.succeeds("lfs", "version"):
        raise GussetError(f"git_source {name} has files in Git LFS. Install git-lfs.")
    git("lfs", "install", "--local", "--skip-repo")
    git("lfs", "pull")


def _unpack(archive: Path, name: str, target: Path) -> None:
    """Unpack an archive of one directory, which becomes `target`."""
    outer = target.with_name(f"{target.name}.unpacked")
    with hashes.checked(archive).open("rb") as file:
        is_zip = file.read(4) == b"PK\3\4"
    headers = tars.bounded_headers(f"the source of {name}", _FIX)
    try:
        if not is_zip:
            with tarfile.open(archive, tarinfo=headers) as tar:
                total = 0
                for count, member in enumerate(tar, start=1):
                    total += member.size  # It is checked before the member is inflated.
                    limits.MEMBERS.check(count, f"The source of {name}", _FIX)
                    limits.ARCHIVE.check(total, f"The source of {name}, unpacked,", _FIX)
                tar.extractall(outer, filter="data")
        else:
            zips.members(archive, f"The source of {name}")  # It refuses what is past the limits.
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(outer)
        (top,) = outer.iterdir()
    except (tarfile.TarError, zipfile.BadZipFile, ValueError, EOFError, zlib.error) as error:
        raise GussetError(
            f"The source of {name} is not an archive of one directory: {error}. {_FIX}"
        ) from None
    top.rename(target)
