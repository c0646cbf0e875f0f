"""The `gusset` that a wheel installs. It runs `init` itself, and leaves all else to the Gusset that
the repository pins.

It has the user's Python, 3.9 or later, and none of what the other commands import.
"""

import os
import sys
from argparse import ArgumentParser
from pathlib import Path

from gusset.adoption import release
from gusset.cli import init
from gusset.errors import GussetError, exit_status
from gusset.model.stacks.own_locks import PACKAGE

IN_A_REPOSITORY = {
    "doctor": "Describe this machine, with a fix for each problem.",
    "why": "Show what brings a package into each stack, and its size.",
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


def _on_gussets_python(arguments: list[str]) -> None:
    """Install the runtime of this Gusset if need be, and start the command again on that."""
    script = 'package=$1 root=$PWD; shift; . "$package/launcher/gusset.sh"'
    os.execv("/bin/sh", ["sh", "-euc", script, "gusset", str(PACKAGE), *arguments])


def _run(arguments: list[str]) -> int:
    command, here = next(iter(arguments), ""), Path.cwd()
    if command != "init":
        for root in (here, *here.parents):
            if release.is_launcher(root / "gusset") and (root / "pants.toml").is_file():
                os.execv("/bin/sh", ["sh", str(root / "gusset"), *arguments])
    if command not in IN_A_REPOSITORY:
        options = _parser().parse_args(arguments)
        # Only Gusset's own Python can run a build backend. Nothing has been written by then.
        options.ask_backend = lambda *_: _on_gussets_python(arguments)
        return int(options.run(here, options))
    if {"-h", "--help"} & set(arguments):
        _on_gussets_python(arguments)
    raise GussetError(
        "No repository that `gusset init` set up is here or above. Run that first. In a checkout "
        "of Gusset itself, run ./gusset."
    )


def main() -> int:
    return exit_status(lambda: _run(sys.argv[1:]), "gusset: ")
