"""Calling a cluster's own command-line client."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass

from gusset.errors import GussetError
from gusset.store.urls import redact

_TIMEOUT_SECONDS = 60


class ClientError(GussetError):
    pass


@dataclass(frozen=True, repr=False)
class Client:
    cluster: str
    environ: Mapping[str, str]  # The user's, which has what the client logs in with.

    def find(self, program: str) -> str:
        if path := shutil.which(program, path=self.environ.get("PATH", "")):
            return path
        raise GussetError(f"{self.cluster} needs {program}, which is not on PATH. Install it.")

    def call(self, program: str, *arguments: str, stdin: str = "") -> str:
        try:
            done = subprocess.run(
                [self.find(program), *arguments],
                env=self.environ,
                input=stdin,
                capture_output=True,
                errors="replace",
                timeout=_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise ClientError(f"{program} did not answer within {_TIMEOUT_SECONDS} s") from None
        if done.returncode:
            # kubectl repeats itself in log lines that start with a date.
            lines = [line for line in done.stderr.splitlines() if not line[1:5].isdigit()]
            raise ClientError(f"{program}: {redact(' '.join(lines[-5:] or [done.stderr]))}")
        return done.stdout
