"""Prints the date and the repository's commit as JSON, for tags."""

from __future__ import annotations

import subprocess
from datetime import UTC, datetime

from gusset import codec
from gusset.images.tags import Checkout
from gusset.store.fetch import Fetcher


def main(fetcher: Fetcher, request: str) -> int:
    def git(*arguments: str) -> str:
        machine = fetcher.machine
        command = ["git", "--no-optional-locks", "-C", machine.build_root, *arguments]
        try:
            return subprocess.run(
                command, env=machine.client_environ(), capture_output=True, text=True, check=True
            ).stdout.strip()
        except (OSError, subprocess.CalledProcessError):
            return ""

    commit = git("rev-parse", "--verify", "HEAD")
    dirty = bool(commit and git("status", "--porcelain", "--untracked-files=no"))
    print(codec.dumps(Checkout(datetime.now(UTC).date().isoformat(), commit, dirty)))
    return 0
