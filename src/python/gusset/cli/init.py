"""Add Gusset to a repository: launchers, pants.toml, a stack, a test and an image. It takes the
requirements that it finds, and overwrites nothing."""

from __future__ import annotations

import shutil
import subprocess
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path

from gusset.adoption import plan, release
from gusset.errors import GussetError
from gusset.platforms import ACCELERATORS
from gusset.store.files import write_atomically


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("directory", nargs="?", type=Path, default=Path(), help="its root (the current directory)")
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--accelerator",
        choices=ACCELERATORS,
        default="",
        help="of the first stack (what the requirements suggest)",
    )
    add(
        "--upgrade",
        action="store_true",
        help=f"only replace the launchers and {release.ARCHIVE} with the Gusset that you run",
    )
    parser.set_defaults(run=_init)


def _init(_: Path, options: Namespace) -> int:
    root = options.directory.absolute()
    planned = plan.upgrade(root) if options.upgrade else plan.adopt(root, options.accelerator)
    try:
        write_atomically({root / name: content for name, content in planned.files.items()})
    except IsADirectoryError as error:
        raise GussetError(f"{error.filename2} is a directory. Move it.") from None
    for name in release.LAUNCHERS:
        if name in planned.files:
            (root / name).chmod((root / name).stat().st_mode | 0o111)
    parts = ["\n".join(f"Wrote {name}" for name in sorted(planned.files))]
    if ignored := _ignored(root, planned.files):
        parts.append(f"git ignores {', '.join(ignored)}. Change .gitignore: all must be committed.")
    print("\n\n".join(filter(None, parts + planned.notes)))
    return 0


def _ignored(root: Path, names: Iterable[str]) -> list[str]:
    if not names or not shutil.which("git"):
        return []
    command = ["git", "check-ignore", "--", *names]
    return subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.split()
