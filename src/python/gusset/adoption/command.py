"""The `gusset` that a wheel installs. It runs `init` itself, and leaves all else to the Gusset that
the repository pins."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from gusset.adoption import release
from gusset.cli import main as cli


def main() -> int:
    arguments, here = sys.argv[1:], Path.cwd()
    if arguments[:1] == ["init"]:
        return cli.main(here, arguments)
    for root in (here, *here.parents):
        if release.is_launcher(launcher := root / "gusset") and (root / "pants.toml").is_file():
            os.execv("/bin/sh", ["sh", str(launcher), *arguments])
    cli.parser().parse_args(arguments)  # Answers --help.
    print(
        "gusset: no repository that `gusset init` set up is here or above. Run that first. "
        "In a checkout of Gusset itself, run ./gusset.",
        file=sys.stderr,
    )
    return 1
