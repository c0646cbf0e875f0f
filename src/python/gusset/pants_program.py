"""Which Pants a repository uses."""

import os
import shutil
from pathlib import Path

from gusset.errors import GussetError

VARIABLE = "GUSSET_PANTS"


def pants_of(root: Path) -> str:
    """Return the program that GUSSET_PANTS names, or else ./pants, or else the one on PATH."""
    if chosen := os.environ.get(VARIABLE):
        if not (found := shutil.which(chosen)):
            raise GussetError(f"{VARIABLE} is {chosen}, which is no program. Correct or unset it.")
        return os.path.abspath(found)
    if (root / "pants").is_file():
        return str(root / "pants")
    if not (found := shutil.which("pants")):
        raise GussetError(
            f"There is no ./pants in {root}, and none on PATH. Install Pants, or name it in "
            f"{VARIABLE}."
        )
    return os.path.abspath(found)
