"""The user's git repository, which `bump` and `bisect` read."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gusset.errors import GussetError
from gusset.git import GitError, git, list_files
from gusset.quoting import first_few


@dataclass(frozen=True)
class Repository:
    root: Path  # The build root, which may be below the top of the working tree.

    def _git(self, *arguments: str, failure: str = "") -> str:
        try:
            return git(str(self.root), {**os.environ, "GIT_LITERAL_PATHSPECS": "1"}, *arguments)
        except GitError as error:
            raise GussetError(failure if failure and shutil.which("git") else str(error)) from None

    def _paths(self, command: str, *arguments: str) -> list[str]:
        return self._git(command, "-z", *arguments).split("\0")[:-1]

    @cached_property
    def notes(self) -> Path:
        """The directory for what must outlive a killed run. Git never shows it as a change."""
        failure = f"{self.root} is not in a git repository. Run git init, and commit."
        found = self._git("rev-parse", "--git-path", "gusset", failure=failure)
        prefix = self._git("rev-parse", "--show-prefix")
        path = self.root / found.rstrip("\n") / prefix.rstrip("\n")
        path.mkdir(parents=True, exist_ok=True)
        return path.resolve()

    @contextmanager
    def claimed(self) -> Iterator[int]:
        """Keep other runs out. A process that is given the descriptor shares the claim."""
        with (self.notes / "claim").open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise GussetError(
                    "Another ./gusset bump or bisect is running in this checkout. Wait for it, or "
                    "use another worktree."
                ) from None
            yield file.fileno()

    def commit(self, revision: str, flag: str) -> str:
        failure = (
            f"{flag} is {revision!r}, which is no commit of this repository. Correct it; in a "
            "shallow clone, run git fetch --unshallow."
        )
        arguments = ("--verify", "--end-of-options", f"{revision}^{{commit}}")
        return self._git("rev-parse", *arguments, failure=failure).strip()

    def require_clean(self) -> None:
        """Refuse uncommitted changes. As for git's own commands, untracked files do not count."""
        failure = "This repository has no commit. Commit the locks first, or add --allow-dirty."
        self._git("rev-parse", "--verify", "HEAD", failure=failure)
        entries = self._paths("status", "--porcelain", "--no-renames", "--untracked-files=no", ".")
        if entries:
            listed = first_few([entry[3:] for entry in entries], 10, "\n  ", "\n  ")
            raise GussetError(
                f"The working tree is dirty. These files have uncommitted changes:\n  {listed}\n"
                "Commit or stash them, or add --allow-dirty to test with them. Nothing was changed."
            )

    def files(self) -> list[str]:
        """List the files that Pants can see, and the user's own settings for it."""
        tracked, untracked, _ = list_files(str(self.root), os.environ)
        names = sorted({*tracked, *untracked, ".pants.rc"})
        return [name for name in names if os.path.lexists(self.root / name)]

    def directory_at(self, commit: str, directory: str) -> dict[str, bytes]:
        paths = self._paths("ls-tree", "-r", "--name-only", commit, "--", f"{directory}/")
        texts = {path: self._git("cat-file", "blob", f"{commit}:./{path}") for path in paths}
        return {path.removeprefix(f"{directory}/"): os.fsencode(texts[path]) for path in paths}
