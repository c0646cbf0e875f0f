"""Asking git about the user's working tree."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from gusset.errors import GussetError

_SUBMODULE = "160000"
# git sets these for its hooks. They are of one repository, and not of those within it.
_OF_ONE_REPOSITORY = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")


class GitError(GussetError):
    pass


class Listing(NamedTuple):
    """The files and links that git does not ignore. A tracked one may have been deleted."""

    tracked: set[str]
    untracked: set[str]
    absent: set[
        str
    ]  # Tracked, but not checked out: by a sparse checkout, or a submodule's `PATH/`.


def git(root: str, environ: Mapping[str, str], *arguments: str) -> str:
    if not (program := shutil.which("git", path=environ.get("PATH"))):
        raise GitError("git is not on PATH. Install it.")
    # With a full path, no `cwd` and no closing of files, Python need not fork Pants's daemon.
    command = [program, "--no-optional-locks", "-C", root, *arguments]
    done = subprocess.run(command, env=dict(environ), capture_output=True, close_fds=False)
    if done.returncode:
        raise GitError(f"git {arguments[0]} failed: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout)


def git_paths(root: str, environ: Mapping[str, str], command: str, *arguments: str) -> list[str]:
    """Run a command of git that lists paths, with -z so that it quotes no unusual name."""
    return git(root, environ, command, "-z", *arguments).split("\0")[:-1]


def list_files(root: str, environ: Mapping[str, str], ignored: Iterable[str] = ()) -> Listing:
    """List the files below a directory, with those of submodules and of clones within it.

    `ignored` are more patterns to ignore.
    """
    found = Listing(set(), set(), set())
    flags = ["-t", "--stage", "--others", "--exclude-standard", *(f"-x{each}" for each in ignored)]
    inner = {name: value for name, value in environ.items() if name not in _OF_ONE_REPOSITORY}
    for line in git_paths(root, environ, "ls-files", *flags):
        is_tracked = not line.startswith("?")
        path = line.partition("\t" if is_tracked else " ")[2]
        files = found.tracked if is_tracked else found.untracked
        if not (line.startswith(_SUBMODULE, 2) if is_tracked else path.endswith("/")):
            files.add(path)
            if line.startswith("S") and not os.path.lexists(f"{root}/{path}"):
                found.absent.add(path)
        elif os.path.exists(f"{root}/{path}/.git"):
            nested = list_files(f"{root}/{path}", inner)
            files.update(os.path.join(path, each) for each in nested.tracked)
            found.untracked.update(os.path.join(path, each) for each in nested.untracked)
            found.absent.update(os.path.join(path, each) for each in nested.absent)
        else:
            found.absent.add(f"{path}/")
    return found


def answer(root: str, environ: Mapping[str, str], *arguments: str) -> str:
    """Return what git says, or "" if it has no answer."""
    try:
        return git(root, environ, *arguments).rstrip("\n")
    except GitError:
        return ""


def head(root: str, environ: Mapping[str, str]) -> str:
    """Return the commit that is checked out, or "" if git knows of none."""
    return answer(root, environ, "rev-parse", "--verify", "HEAD")


def nearest_tags(root: str, environ: Mapping[str, str]) -> str:
    """Return the nearest commit that has tags and then their names, or "" if there is none."""
    tag = answer(root, environ, "describe", "--tags", "--abbrev=0")
    flags = ("-1", "--no-show-signature", "--format=%H %D", "--decorate-refs=refs/tags")
    return tag and answer(root, environ, "log", *flags, f"refs/tags/{tag}", "--")


def lend_history(root: Path, environ: Mapping[str, str], clone: Path) -> Path:
    """Make a clone that has no files. Returns the place in it of `root`."""
    top = git(str(root), environ, "rev-parse", "--show-toplevel").rstrip("\n")
    flags = ("--quiet", "--shared", "--no-checkout", "--template=")
    git(str(root), environ, "clone", *flags, top, str(clone))
    return clone / git(str(root), environ, "rev-parse", "--show-prefix").rstrip("\n")
