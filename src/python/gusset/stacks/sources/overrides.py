"""A git source replaced for one run, by another ref or by a local checkout."""

from __future__ import annotations

import tarfile
from dataclasses import replace
from pathlib import Path

from gusset.errors import GussetError
from gusset.stacks.sources.git import Git, GitError, Mirror
from gusset.stacks.sources.spec import Tree
from gusset.store.fetch import Fetcher
from gusset.store.files import sha256_of


def overridden(fetcher: Fetcher, tree: Tree, value: str) -> Tree:
    """`value` is URL#REF, #REF for the same repository, or the path of a checkout."""
    url, has_ref, ref = value.rpartition("#")
    if has_ref:
        url = url or tree.url
        return replace(tree, url=url, commit=Mirror(fetcher, tree.name, url).follow(ref))
    directory = Path(fetcher.machine.git_location(value))
    try:
        return replace(tree, url="", commit="", archive=_snapshot(fetcher, directory))
    except (GitError, FileNotFoundError, NotADirectoryError):
        raise GussetError(
            f"--gusset-source for {tree.name} is neither URL#REF nor the path of a git checkout."
        ) from None


def _snapshot(fetcher: Fetcher, directory: Path) -> str:
    """Store the files that git does not ignore, as they are now, and return the blob's hash."""
    git = Git(fetcher, directory)
    tracked = git("ls-files", "-z", "--recurse-submodules")
    untracked = git("ls-files", "-z", "--others", "--exclude-standard")

    def timeless(info: tarfile.TarInfo) -> tarfile.TarInfo:
        mode = 0o755 if info.mode & 0o100 else 0o644
        return info.replace(
            mtime=315_619_200, uid=0, gid=0, uname="", gname="", mode=mode, deep=False
        )

    with fetcher.store.scratch() as scratch:
        with tarfile.open(scratch / "tar", "w") as tar:
            for name in sorted(filter(None, f"{tracked}\0{untracked}".split("\0"))):
                # A link that leaves the checkout, as Bazel's do, could not be unpacked.
                path = directory / name
                outside = path.is_symlink() and (
                    path.readlink().is_absolute()
                    or not path.resolve().is_relative_to(directory.resolve())
                )
                if path.exists() and not outside:
                    tar.add(directory / name, f"tree/{name}", recursive=False, filter=timeless)
        sha256 = sha256_of(scratch / "tar")
        fetcher.store.adopt(scratch / "tar", sha256)
    return sha256
