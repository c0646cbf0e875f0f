"""Add Gusset to a repository: launchers, pants.toml, a stack, its projects, a test and an image. It
takes the requirements and pins that it finds, and overwrites nothing."""

import email.message
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gusset.adoption import plan, release
from gusset.adoption.project import Choices
from gusset.errors import GussetError
from gusset.files import write_atomically
from gusset.git import GitError, git
from gusset.model.projects import ProjectTree
from gusset.vendors.registry import ACCELERATORS


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("directory", nargs="?", type=Path, default=Path(), help="its root (the current directory)")
    add(
        "--extra",
        action="append",
        default=[],
        metavar="NAME",
        help="an extra or dependency group that images need too; repeat it for more",
    )
    add(
        "--test-group",
        action="append",
        metavar="NAME",
        help="an extra or dependency group for the tests, in the place of all that it finds",
    )
    add(
        "--no-build",
        action="store_true",
        help="run no setup.py, and take the projects for plain code that has no metadata",
    )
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
    parser.set_defaults(run=_init, ask_backend=_ask_backend)


def _ask_backend(root: Path, tree: ProjectTree) -> email.message.Message:
    from gusset.cli.init_backends import ask_backend  # The installed command cannot import this.

    return ask_backend(root, tree)


def _init(_: Path, options: Namespace) -> int:
    root = options.directory.absolute()
    ask_backend = None if options.no_build else options.ask_backend
    chosen = Choices(options.accelerator, options.extra, options.test_group, ask_backend)
    try:
        planned = plan.upgrade(root) if options.upgrade else plan.adopt(root, chosen)
    except GussetError as error:
        raise GussetError(f"{error}\nNothing was written.") from None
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
    with suppress(GitError):  # It fails if none is ignored.
        return git(str(root), os.environ, "check-ignore", "--", *names).split()
    return []
