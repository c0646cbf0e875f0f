"""Gusset's own Python and libraries, on which all its processes run."""

import logging
import subprocess
from collections.abc import Mapping
from pathlib import Path

from gusset.errors import GussetError
from gusset.model.stacks import own_locks

logger = logging.getLogger(__name__)

_VARIABLE = "GUSSET_RUNTIME"
_SET_UP = f'package=$1 root=$2; . "$package/launcher/setup.sh"; printf %s "${_VARIABLE}"'


def ensure_runtime(root: str, environ: Mapping[str, str]) -> Path:
    """Return the runtime. Unless ./pants has done so, install it if it is missing or damaged."""
    if environ.get("GUSSET_START_PANTS"):
        return Path(environ[_VARIABLE])
    command = ["/bin/sh", "-euc", _SET_UP, "Gusset", str(own_locks.PACKAGE), root]
    pipe, said = subprocess.PIPE, []
    with subprocess.Popen(
        command,
        env=environ,
        cwd=root,
        stdin=subprocess.DEVNULL,
        stdout=pipe,
        stderr=pipe,
        text=True,
    ) as process:
        assert process.stdout and process.stderr
        for line in process.stderr:
            said.append(line.rstrip())
            logger.info(said[-1])
        runtime = process.stdout.read()
    if process.returncode:
        raise GussetError("\n".join(said[-2:]))
    return Path(runtime)
