"""The identity of the compilers that a build takes from the machine."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Mapping

from gusset.errors import GussetError
from gusset.model.builds import COMPILERS
from gusset.model.codec import Pairs

_ALWAYS = ("cc", "c++", "gcc", "g++", "ld", "nvcc")


def describe(environ: Mapping[str, str], variables: Pairs, tools: Iterable[str]) -> Pairs:
    """Ask each tool for its version. Paths are left out, so that machines can share builds."""
    declared = dict(variables)
    commands = {tool: [tool] for tool in (*_ALWAYS, *tools)}
    # These keep all their words, since one may be `ccache gcc` and another `gcc -O2`.
    commands.update(
        (name, shlex.split(declared[name])) for name in COMPILERS if declared.get(name, "").strip()
    )
    found = {"glibc": os.confstr("CS_GNU_LIBC_VERSION") or "", "machine": os.uname().machine}
    for tool, (name, *arguments) in commands.items():
        if program := shutil.which(name, path=environ.get("PATH")):
            result = subprocess.run(
                [program, *arguments, "--version"],
                env={**environ, "LC_ALL": "C"},
                capture_output=True,
                text=True,
            )
            lines = (result.stdout or result.stderr).splitlines()
            found[tool] = " ".join(line for line in lines if "/bin" not in line)
        elif tool in tools:
            raise GussetError(
                f"A build lists {tool} in its `tools`, and it is not on PATH. Install it."
            )
    return tuple(sorted(found.items()))
