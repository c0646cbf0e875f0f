"""Laying a pinned source out in a fresh directory."""

from __future__ import annotations

import shutil
import tarfile
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from gusset import codec, limits
from gusset.errors import GussetError
from gusset.stacks.sources import patches
from gusset.stacks.sources.git import Git, GitError, Mirror
from gusset.stacks.sources.spec import Tree
from gusset.store import hashes, seals, tars, zips
from gusset.store.fetch import Fetcher


@dataclass(frozen=True)
class Checkout:
    project: Path  # The tree's root, or its subdirectory.
    absorbed: tuple[str, ...]  # The patches that changed nothing.


def check_out(fetcher: Fetcher, tree: Tree, target: Path) -> Checkout:
    if tree.commit:
        seal = shutil.ignore_patterns(f"{seals.PREFIX}seal")
        pristine = _pristine(fetcher, tree)
        shutil.copytree(pristine, target, symlinks=True, ignore=seal, copy_function=shutil.copy)
    elif tree.archive:
        _unpack(fetcher.store.blob(tree.archive), tree.name, target)
    else:
        shutil.copytree(tree.directory, target, symlinks=True)

    git = Git(fetcher, target)
    if tree.patches and not tree.commit:
        git("init", "--quiet")
        git("add", "--all", "--force")
        git("commit", "--quiet", "--message=Snapshot")
    if tree.patches:
        git.succeeds("update-index", "--refresh")  # The copy has new times and inodes.
    absorbed = tuple(
        patch.origin for patch in tree.patches if not patches.apply(git, tree.name, patch)
    )
    if not (target / tree.subdirectory).is_dir():
        raise GussetError(
            f"git_source {tree.name} has no directory {tree.subdirectory!r}. Correct "
            "`subdirectory`."
        )
    return Checkout(target / tree.subdirectory, absorbed)


def _pristine(fetcher: Fetcher, tree: Tree) -> Path:
    """A commit with its submodules and LFS files, kept so that later builds need no network."""

    def make(path: Path) -> None:
        mirror = Mirror(fetcher, tree.name, tree.url)
        mirror.follow(tree.commit)
        with mirror.blamed_for_damage():
            mirror.git("clone", "--quiet", "--no-checkout", "--local", ".", str(path))
        git = Git(fetcher, path)
        git("remote", "set-url", "origin", mirror.location)  # Submodules and LFS start from it.
        try:
            with mirror.blamed_for_damage():
                git("checkout", "--quiet", "--detach", tree.commit)
            if (path / ".gitmodules").exists():
                # Git forbids local submodules, for fear of remote repositories that name them.
                local = mirror.location.startswith(("/", "file:"))
                allow = ("-c", "protocol.file.allow=always") if local else ()
                git(*allow, "submodule", "update", "--quiet", "--init", "--recursive")
            for repository in sorted(path.glob("**/.git")):
                _pull_large_files(Git(fetcher, repository.parent), tree.name)
        except GitError as error:
            raise GussetError(
                f"git_source {tree.name}: could not check out {tree.commit[:12]}:\n{error}\n"
                "Check that its submodules and LFS files can be fetched from here."
            ) from None

    return fetcher.store.ensure("checkouts", codec.digest(tree.commit), make)


def _pull_large_files(git: Git, name: str) -> None:
    if not git("ls-files", ":(attr:filter=lfs)"):
        return
    if not git.succeeds("lfs", "version"):
        raise GussetError(f"git_source {name} has files in Git LFS. Install git-lfs.")
    git("lfs", "install", "--local", "--skip-repo")
    git("lfs", "pull")


def _unpack(archive: Path, name: str, target: Path) -> None:
    """An archive holds one directory, which becomes `target`."""
    outer = target.with_name(f"{target.name}.unpacked")
    with hashes.checked(archive).open("rb") as file:
        is_zip = file.read(4) == b"PK\3\4"
    headers = tars.bounded_headers(f"the source of {name}", "Pin another version.")
    try:
        if not is_zip:
            with tarfile.open(archive, tarinfo=headers) as tar:
                _check_limits(tar, f"The source of {name}")
                tar.extractall(outer, filter="data")
        else:
            zips.members(archive, f"The source of {name}")  # It refuses what is past the limits.
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(outer)
        (top,) = outer.iterdir()
    except (tarfile.TarError, zipfile.BadZipFile, ValueError, EOFError, zlib.error) as error:
        raise GussetError(
            f"The source of {name} is not an archive of one directory: {error}. Pin another "
            "version."
        ) from None
    top.rename(target)


def _check_limits(tar: tarfile.TarFile, label: str) -> None:
    """Each size is judged before the member that has it is inflated."""
    total = 0
    for count, member in enumerate(tar, start=1):
        total += member.size
        limits.MEMBERS.check(count, label, "Pin another version.")
        limits.ARCHIVE.check(total, f"{label}, unpacked,", "Pin another version.")
