"""The identity of the compilers that a build takes from the machine."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Mapping

from gusset.errors import GussetError
from gusset.stacks.spec import Pairs

_ALWAYS = ("cc", "c++", "gcc", "g++", "ld", "nvcc")


def describe(environ: Mapping[str, str], variables: Pairs, tools: Iterable[str]) -> Pairs:
    """What each tool says its version is. Paths are left out, so that machines can share builds."""
    declared = dict(variables)
    chosen = [shlex.split(declared[name])[-1] for name in ("CC", "CXX") if declared.get(name)]
    found = {"glibc": os.confstr("CS_GNU_LIBC_VERSION") or "", "machine": os.uname().machine}
    for tool in (*_ALWAYS, *chosen, *tools):
        if program := shutil.which(tool, path=environ.get("PATH")):
            result = subprocess.run(
                [program, "--version"],
                env={**environ, "LC_ALL": "C"},
                capture_output=True,
                text=True,
            )
            found[tool] = " ".join(
                line for line in result.stdout.splitlines() if "/bin" not in line
            )
        elif tool in tools:
            raise GussetError(
                f"A build lists {tool} in its `tools`, and it is not on PATH. Install it."
            )
    return tuple(sorted(found.items()))
