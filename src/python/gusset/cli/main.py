"""Parses the command line. `./gusset` runs this file, with the build root as its first argument."""

import argparse
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from gusset.adoption import release
from gusset.cli import (
    baseline,
    bisect,
    bump,
    cache,
    cache_server,
    doctor,
    first_contact,
    init,
    lanes,
    report,
    why,
)
from gusset.errors import exit_status


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        "gusset", description="What Gusset does beside ./pants test, package and the other goals."
    )
    top.add_argument("--version", action="version", version=release.VERSION)
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    for name, declare in {
        "init": init.declare,
        "doctor": doctor.declare,
        "first-contact": first_contact.declare,
        "why": why.declare,
        "bump": bump.declare,
        "bisect": bisect.declare,
        "baseline": baseline.declare,
        "matrix": lanes.declare_matrix,
        "lane": lanes.declare_lane,
        "report": report.declare,
    }.items():
        summary = declare.__doc__ or sys.modules[declare.__module__].__doc__
        declare(commands.add_parser(name, help=summary, description=summary))
    caches = commands.add_parser("cache", help="Look after the store, or serve a remote cache.")
    subcommands = caches.add_subparsers(required=True, metavar="COMMAND")
    for name, declare in {**cache.COMMANDS, "serve": cache_server.declare}.items():
        declare(subcommands.add_parser(name, help=declare.__doc__, description=declare.__doc__))
    return top


def main(root: Path, arguments: list[str]) -> int:
    options = parser().parse_args(arguments)
    return exit_status(lambda: options.run(root, options), "gusset: ")


if __name__ == "__main__":
    status = main(Path(sys.argv[1]), sys.argv[2:])
    if "rattler" in sys.modules:  # Its threads can crash an interpreter that shuts down in order.
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)
