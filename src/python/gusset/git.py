"""Asking git about the user's working tree."""

import os
import shutil
import subprocess
from collections.abc import Mapping

from gusset.errors import GussetError


class GitError(GussetError):
    pass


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


def head(root: str, environ: Mapping[str, str]) -> str:
    """Return the commit that is checked out, or "" if git knows of none."""
    try:
        return git(root, environ, "rev-parse", "--verify", "HEAD").strip()
    except GitError:
        return ""
