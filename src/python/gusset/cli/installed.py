"""The `gusset` that a wheel installs. It runs `init` itself, and leaves all else to the Gusset that
the repository pins.

It has the user's Python, 3.9 or later, and none of what the other commands import.
"""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser
from pathlib import Path

from gusset.adoption import release
from gusset.cli import init
from gusset.errors import GussetError, explained_os_errors
from gusset.stacks.own_locks import PACKAGE

IN_A_REPOSITORY = {
    "doctor": "Describe this machine, with a fix for each problem.",
    "bump": "Upgrade the locks, and keep the upgrades that pass their tests.",
    "bisect": "Find the package, and its release or commit, that broke a test.",
    "baseline": "Make or update workloads' baselines.",
    "matrix": "Print the CI lanes that a change needs.",
    "lane": "Run the tests of one lane.",
    "report": "Merge results into a summary, badges, a status JSON and an HTML page.",
    "cache": "Look after the store, or serve a remote cache.",
}


def _parser() -> ArgumentParser:
    top = ArgumentParser(
        "gusset",
        description="Hermetic builds and tests for JAX and PyTorch. Start with `gusset init`.",
        epilog="The other commands work in a repository that it has set up. There, `./pants help "
        "targets` and `./pants help-advanced gusset` teach the rest.",
    )
    top.add_argument("--version", action="version", version=release.VERSION)
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    init.declare(commands.add_parser("init", help=init.__doc__, description=init.__doc__))
    for name, summary in IN_A_REPOSITORY.items():
        commands.add_parser(name, help=summary)
    return top


def _run(arguments: list[str]) -> int:
    command, here = next(iter(arguments), ""), Path.cwd()
    for root in (here, *here.parents) if command != "init" else ():
        if release.is_launcher(launcher := root / "gusset") and (root / "pants.toml").is_file():
            os.execv("/bin/sh", ["sh", str(launcher), *arguments])
    if command not in IN_A_REPOSITORY:
        options = _parser().parse_args(arguments)
        return int(options.run(here, options))
    if {"-h", "--help"} & set(arguments):
        script = 'package=$1 root=$PWD; shift; . "$package/launcher/gusset.sh"'
        os.execv("/bin/sh", ["sh", "-euc", script, "gusset", str(PACKAGE), *arguments])
    raise GussetError(
        "No repository that `gusset init` set up is here or above. Run that first. In a checkout "
        "of Gusset itself, run ./gusset."
    )


def main() -> int:
    try:
        with explained_os_errors():
            return _run(sys.argv[1:])
    except GussetError as error:
        print(f"gusset: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
