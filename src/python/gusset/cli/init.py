"""Add Gusset to a repository: launchers, pants.toml, a BUILD file for each project, and a stack and
an image for each accelerator. Of the files that are there, it adds only to git's settings."""

import email.message
from argparse import ArgumentParser, Namespace
from pathlib import Path

from gusset.adoption import plan, release
from gusset.adoption.project import Choices
from gusset.errors import GussetError
from gusset.files import write_atomically
from gusset.model.projects import Project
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
    add("--ci", choices=["github"], help="also write workflows, even if Gusset is here already")
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--accelerator",
        choices=ACCELERATORS,
        default="",
        help="write one stack, for this (by default, one for each extra such as cpu, gpu or tpu)",
    )
    add(
        "--upgrade",
        action="store_true",
        help=f"only replace the launchers and {release.ARCHIVE} with the Gusset that you run",
    )
    parser.set_defaults(run=_init, ask_backend=_ask_backend)


def _ask_backend(root: Path, project: Project) -> email.message.Message:
    from gusset.cli.init_backends import ask_backend  # The installed command cannot import this.

    return ask_backend(root, project)


def _init(_: Path, options: Namespace) -> int:
    root = options.directory.absolute()
    ask_backend = None if options.no_build else options.ask_backend
    chosen = Choices(options.accelerator, options.extra, options.test_group, ask_backend)
    try:
        if options.upgrade and options.ci:
            raise GussetError("Run --upgrade first, and then --ci by itself.")
        planned = (
            plan.upgrade(root)
            if options.upgrade
            else plan.adopt(root, chosen, with_workflows=bool(options.ci))
        )
    except GussetError as error:
        raise GussetError(f"{error}\nNothing was written.") from None
    existing = {name for name in planned.files if (root / name).exists()}
    try:
        write_atomically({root / name: content for name, content in planned.files.items()})
    except IsADirectoryError as error:
        raise GussetError(f"{error.filename2} is a directory. Move it.") from None
    for name in release.LAUNCHERS:
        if name in planned.files:
            (root / name).chmod((root / name).stat().st_mode | 0o111)
    written = (
        f"{'Updated' if name in existing else 'Wrote'} {name}" for name in sorted(planned.files)
    )
    print("\n\n".join(filter(None, ["\n".join(written), *planned.notes])))
    return 0
