"""Parses the command line. `./gusset` runs this file, with the build root as its first argument."""

from __future__ import annotations

import argparse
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
    init,
    lane,
    matrix,
    report,
)
from gusset.errors import GussetError, explained_os_errors


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        "gusset", description="What Gusset does beside ./pants test, package and the other goals."
    )
    top.add_argument("--version", action="version", version=release.VERSION)
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    for name, module in {
        "init": init,
        "doctor": doctor,
        "bump": bump,
        "bisect": bisect,
        "baseline": baseline,
        "matrix": matrix,
        "lane": lane,
        "report": report,
    }.items():
        module.declare(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    caches = commands.add_parser("cache", help="Look after the store, or serve a remote cache.")
    subcommands = caches.add_subparsers(required=True, metavar="COMMAND")
    for name, declare in {**cache.COMMANDS, "serve": cache_server.declare}.items():
        declare(subcommands.add_parser(name, help=declare.__doc__, description=declare.__doc__))
    return top


def main(root: Path, arguments: list[str]) -> int:
    options = parser().parse_args(arguments)
    try:
        with explained_os_errors():
            return int(options.run(root, options))
    except GussetError as error:
        print(f"gusset: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
