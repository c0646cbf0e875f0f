"""Copying a run's logs and outputs to a bucket, with fsspec."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from gusset.errors import GussetError, choices
from gusset.model.stacks import own_locks
from gusset.store.context import Context
from gusset.store.install.environments import ensure_environment
from gusset.urls import redact

# The clouds' libraries are large, so each is installed only when it is first used.
_PACKAGES = {"file": "fsspec", "gs": "gcsfs", "s3": "s3fs"}
_PUT = """
import fsspec, sys
system, path = fsspec.url_to_fs(sys.argv[2])
system.put(sys.argv[1] + "/", path + "/", recursive=True)
"""


class Artifacts:
    def __init__(self, context: Context, url: str) -> None:
        """Check the URL and install its library, so that a mistake costs no accelerator time."""
        scheme = url.partition("://")[0] if "://" in url else ""
        if scheme not in _PACKAGES:
            known = choices(f"{scheme}://", [f"{name}://" for name in _PACKAGES])
            raise GussetError(f"[gusset].artifact_url has no scheme that Gusset knows. {known}")
        pins = own_locks.environment("fsspec", [_PACKAGES[scheme]], context.machine.gusset_home)
        self._python, self._url = ensure_environment(context, pins) / "bin/python", url

    def upload(self, directory: Path, name: str, environ: Mapping[str, str]) -> None:
        destination = f"{self._url.rstrip('/')}/{name}"
        command = [str(self._python), "-I", "-c", _PUT, str(directory), destination]
        done = subprocess.run(command, env=environ, capture_output=True, errors="replace")
        if done.returncode:
            cause = redact(done.stderr.strip().rpartition("\n")[2])
            raise GussetError(
                f"Could not copy the run to {redact(self._url)}: {cause}\nCheck "
                "[gusset].artifact_url, and that you are logged in to that cloud."
            )
