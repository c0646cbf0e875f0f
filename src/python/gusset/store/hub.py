"""Getting the files of a repository on the Hugging Face Hub into the store."""

import json
import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gusset import urls
from gusset.errors import GussetError
from gusset.files import raise_if_disk_full, sha256_of
from gusset.model.stacks import own_locks
from gusset.store.context import Context
from gusset.store.install.environments import ensure_environment

SCRIPTS = ("gusset.store.hub_main",)

_SETTINGS = re.compile(r"HF_\w+|HUGGING_?FACE_\w+|XDG_CACHE_HOME")


@dataclass(frozen=True)
class Hub:
    context: Context
    address: str  # Of the target.
    repo: str
    repo_type: str

    def listing(self, revision: str) -> tuple[str, list[tuple[str, str, int]]]:
        """Return the commit, and each file's path, SHA-256 if the Hub knows it, and size."""
        (answer,) = self._ask(revision=revision)
        return answer["commit"], answer["files"]

    def fetch(self, commit: str, paths: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Make a blob of each file as it arrives, and yield its path and hash."""
        with self.context.store.scratch() as scratch:
            for answer in self._ask(revision=commit, paths=paths, directory=str(scratch)):
                sha256 = sha256_of(file := Path(answer["file"]))
                self.context.store.adopt(file, sha256)
                yield answer["path"], sha256

    def _ask(self, **request: object) -> Iterator[dict[str, Any]]:
        machine = self.context.machine
        pins = own_locks.environment("huggingface", ["huggingface-hub"], machine.gusset_home)
        python = ensure_environment(self.context, pins) / "bin/python"
        settings = {k: v for k, v in machine.user_environ.items() if _SETTINGS.fullmatch(k)}
        with subprocess.Popen(
            [python, "-IB", Path(__file__).with_name("hub_main.py")],
            env={**machine.client_environ(), **settings, "HF_HUB_DISABLE_PROGRESS_BARS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        ) as child:
            assert child.stdin and child.stdout
            with child.stdin:
                json.dump({"repo": self.repo, "repo_type": self.repo_type, **request}, child.stdin)
            try:
                for answer in map(json.loads, child.stdout):
                    if "error" in answer:
                        raise self._failure(answer["error"], answer["fix"], settings)
                    yield answer
                child.wait()
            finally:
                child.kill()
        if child.returncode:
            cause = f"huggingface_hub ended with exit code {child.returncode}"
            raise self._failure(cause, "Check your HF_ variables", settings)

    def _failure(self, cause: str, fix: str, settings: dict[str, str]) -> GussetError:
        raise_if_disk_full(cause, self.context.store.root)
        for token in (value.strip() for name, value in settings.items() if name.endswith("TOKEN")):
            cause = cause.replace(token, "***") if token else cause
        return GussetError(
            f"{self.address}: could not get {self.repo} from the Hub: {urls.redact(cause)}\n{fix}."
        )
